"""Small changes to what a node reads."""

import math

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.known import rank_of

BROADCASTING_OPS = (
    *("Add", "And", "Div", "Equal", "Greater", "Less", "LessOrEqual", "Max", "Mean", "Min"),
    *("Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor"),
)


@transform("align_constants")
class AlignConstants(NodeRewrite):
    """Store broadcast constants as Barracuda reads them: as [K] on rank 2, as rank 4 on rank 4."""

    ops = BROADCASTING_OPS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        rank = rank_of(node.outputs[0])
        if not any(x.rank == rank for x in node.inputs if not isinstance(x, Constant)):
            return None
        operands = [_aligned(x, rank, b) if isinstance(x, Constant) else x for x in node.inputs]
        return None if operands == list(node.inputs) else b.op(node.op, *operands)


@transform("keep_layers_apart")
class KeepLayersApart(NodeRewrite):
    """Put an Identity in front of a layer, so that Barracuda cannot merge it with the one before.

    Options:
        nodes: The layers to keep apart. By default, every Conv that follows an Add or a Mul.
    """

    ops = ("Add", "Conv", "Mul", "Sub", "Sum")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        before = node.inputs[0].producer
        if not self.nodes and not (node.op == "Conv" and before and before.op in ("Add", "Mul")):
            return None
        operands = (b.op("Identity", x) if x.producer else x for x in node.inputs)
        return b.op(node.op, *operands, **node.attrs)


def _aligned(constant: Constant, rank: int, b: Builder) -> Constant:
    shape = constant.shape
    if rank == 2 and math.prod(shape[:-1]) == 1:
        shape = shape[-1:]
    elif rank == 4 and constant.size != 1:
        shape = (1,) * (4 - len(shape)) + shape
    return constant if shape == constant.shape else b.constant(constant.value.reshape(shape))
