"""Small valid graphs, drawn from a seed, that take each op through the forms that ONNX allows.

`forms/` knows how to vary each op, `patterns` holds what importers fuse and exporters write, and
`drawing` puts one of them in a setting. Nothing here knows what an importer gets wrong.
"""

from benchmarks.op_graphs.drawing import Drawn, draw, drawable

__all__ = ["Drawn", "draw", "drawable"]
