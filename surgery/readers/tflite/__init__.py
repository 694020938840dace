"""`.tflite` files in, by way of tf2onnx, with LiteRT as the judge.

`preparing` and `float_kernels` edit copies in the TFLite process: one for tf2onnx to convert, in
TensorFlow's process, and one for `judge` to run.
"""

from surgery.readers.tflite.source import TfliteSource

__all__ = ["TfliteSource"]
