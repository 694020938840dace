"""Nodes and tensors, and what works on a bare graph."""

from surgery.core.graph.nodes import Constant, Dim, Graph, Node, Shape, Tensor, Variable

__all__ = ["Constant", "Dim", "Graph", "Node", "Shape", "Tensor", "Variable"]
