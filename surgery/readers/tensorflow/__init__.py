"""TensorFlow and Keras models in, by way of tf2onnx.

TensorFlow is imported only in a child process, which runs `child` and the modules that it imports.
"""
