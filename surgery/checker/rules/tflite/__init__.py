"""What onnx2tf, LiteRT and TFLite Micro refuse or get wrong."""
