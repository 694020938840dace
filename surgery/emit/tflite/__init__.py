"""`.tflite` files: onnx2tf converts, and the real interpreter has the last word."""
