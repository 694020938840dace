"""Nodes and tensors, and what works on a bare graph."""

from surgery.core.graph.nodes import (
    Constant,
    Dim,
    Graph,
    Node,
    Shape,
    Tensor,
    Variable,
    redirect,
    take_over,
)
from surgery.core.graph.symbols import is_named, show_shape
from surgery.core.graph.traversal import downstream, upstream
from surgery.core.graph.weights import Array, DType, is_float

__all__ = [
    "Array",
    "Constant",
    "DType",
    "Dim",
    "Graph",
    "Node",
    "Shape",
    "Tensor",
    "Variable",
    "downstream",
    "is_float",
    "is_named",
    "redirect",
    "show_shape",
    "take_over",
    "upstream",
]
