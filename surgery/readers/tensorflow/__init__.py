"""TensorFlow and Keras models in, by way of tf2onnx.

Only a recipe's first steps steer the conversion, so a saved recipe or a manifest repeats it.
TensorFlow is imported only in a child process, which runs `child` and the modules that it imports.
"""

from surgery.readers.tensorflow.source import TensorFlowSource

__all__ = ["TensorFlowSource"]
