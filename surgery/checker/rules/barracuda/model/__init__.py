"""How Barracuda's importers read a graph. The rules report where that departs from ONNX."""
