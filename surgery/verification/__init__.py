"""Compares written files with the untouched original, in onnxruntime."""
