"""Barriers against an importer's faulty optimisations."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.program import Program
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import along, variant
from surgery.rewrite.known import rank_of
from surgery.rewrite.node_rewrite import find_nodes

MOST_FORESEEN = 16  # Sentis follows the entries of tensors up to this size
INTEGER_MAX_SINCE = 12


@transform("block_fusion")
class BlockFusion:
    """Keep an importer from fusing nodes with those in front of them, by putting Max(x, x) between.

    Options:
        nodes: The nodes to put the barrier in front of.
    """

    nodes: tuple[str, ...]

    def apply(self, program: Program) -> None:
        named = find_nodes(program, self.nodes)
        for half in program.halves:
            for graph in list(half.graph.graphs()):
                for node in [node for node in graph.nodes if node in named]:
                    _separate(node, Builder(half, node.name, graph))


def _separate(node: Node, b: Builder) -> None:
    for index, x in enumerate(node.inputs):
        if x.producer and x.value is None:
            has_max = is_float(x.dtype) or b.program.opset >= INTEGER_MAX_SINCE
            if has_max and x.dtype != bool:
                node.inputs[index] = b.op("Max", x, x)
            else:
                inverse = "Not" if x.dtype == bool else "Neg"
                node.inputs[index] = b.op(inverse, b.op(inverse, x))


@transform("hide_values")
class HideValues(NodeRewrite):
    """Keep an importer from working out a small node's result by itself.

    Sentis follows values only through vectors and through a few ops. So Div, Max and Min work on
    a matrix of one row, a Cast gets an idle Clip in front, and the shape of a Reshape or an Expand
    is negated twice.
    """

    ops = ("Cast", "Div", "Expand", "Max", "Min", "Reshape")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, y = node.inputs[0], node.outputs[0]
        if node.op in ("Expand", "Reshape"):
            shape = node.input(1)
            if not shape or shape.value is not None:
                return None
            return variant(b, node, x, b.op("Neg", b.op("Neg", shape)))[0]
        if y.size is None or y.size > MOST_FORESEEN:
            return None
        if node.op == "Cast":
            truncates = is_float(x.dtype) and y.dtype is not None and y.dtype.kind in "iu"
            return variant(b, node, b.op("Clip", x))[0] if truncates else None
        if rank_of(y) > 1:
            return None
        rows = (b.unsqueeze(operand, range(2 - rank_of(operand))) for operand in node.inputs)
        return b.squeeze(variant(b, node, *rows)[0], range(2 - rank_of(y)))


@transform("spread_scalars")
class SpreadScalars(NodeRewrite):
    """Repeat a single factor or divisor along one axis.

    Sentis turns a division by one number into a product, and merges such products into the layers
    beside them. It leaves a vector alone, so every rounding stays where it was. Where no axis has a
    fixed size above 1, a divisor gets more axes than its dividend, to the same effect.
    """

    ops = ("Div", "Mul")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, number = node.inputs
        shape = x.shape or ()
        if not (isinstance(number, Constant) and number.size == 1 and is_float(x.dtype)):
            return None
        axis_of = {dim: axis for axis, dim in enumerate(shape) if isinstance(dim, int) and dim > 1}
        if x.shape is None or len(number.shape) > len(shape):
            return None
        if not axis_of:
            return _divided_at_higher_rank(b, x, number) if node.op == "Div" else None
        size = min(axis_of)
        values = np.full(size, number.value.flat[0])
        return b.op(node.op, x, along(values, axis_of[size], len(shape)))


def _divided_at_higher_rank(b: Builder, x: Tensor, number: Constant) -> Tensor:
    rank = max(rank_of(x) + 1, 2)
    quotient = b.op("Div", x, number.value.reshape([1] * rank))
    return b.squeeze(quotient, range(rank - rank_of(x)))
