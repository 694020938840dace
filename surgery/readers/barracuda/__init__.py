"""Barracuda's `.nn` files, as ML-Agents' TensorFlow trainers wrote them.

`format` reads the bytes, `layers` gives each layer's meaning in ONNX, and `conversion` puts those
behind the interface of an ML-Agents policy of version 2.
"""

from surgery.readers.barracuda.source import BarracudaSource

__all__ = ["BarracudaSource"]
