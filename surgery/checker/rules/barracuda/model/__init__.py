"""How Barracuda's importers read a graph. The rules report where that departs from ONNX.

All rules share one `Reading`, which follows the importer's own bookkeeping: the rank and width that
it tracks, and the sections that it takes for NHWC. `Memory` adds the order of the elements.
"""
