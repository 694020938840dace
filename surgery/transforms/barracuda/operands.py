"""Small changes to what a node reads."""

import math

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import indicator
from surgery.rewrite.known import from_front, rank_of, setting, size_of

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


@transform("plain_operands")
class PlainOperands(NodeRewrite):
    """Give a node the only operands that Barracuda gets right.

    A Where gets a mask of its result's shape, a Concat loses its empty parts, a Gather's computed
    indices count from the front, and an Asinh sees no negative number.
    """

    ops = ("Asinh", "Concat", "Gather", "Where")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, *others = node.inputs
        if node.op == "Where":
            mask = spread_mask(b, x, *others)
            return None if mask is x else b.op("Where", mask, *others)
        if node.op == "Concat":
            parts = [part for part in node.inputs if 0 not in (part.shape or ())]
            if len(parts) in (0, len(node.inputs)):
                return None
            return b.concat(parts, node.attrs["axis"])
        signed = others[0] if node.op == "Gather" else x
        if signed.value is not None or b.program.bounds_of(signed).low >= 0:
            return None
        if node.op == "Asinh":
            above, below = (b.op("Asinh", b.op("Relu", side)) for side in (x, b.op("Neg", x)))
            return b.op("Sub", above, below)
        offset = b.op("Mul", indicator(b, "Less", signed, 0), size_of(x, node.attrs.get("axis", 0)))
        # Abs changes no valid index, and shows that none is negative.
        return b.op("Gather", x, b.op("Abs", b.op("Add", signed, offset)), **node.attrs)


@transform("axes_from_front")
class AxesFromFront(NodeRewrite):
    """Count the axes of a Concat, a Gather, a Squeeze or an Unsqueeze from the front."""

    ops = ("Concat", "Gather", "Squeeze", "Unsqueeze")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x = node.inputs[0]
        has_one = node.op in ("Concat", "Gather")
        axes = [node.attrs.get("axis", 0)] if has_one else setting(node, 1, "axes", [])
        if min(axes, default=0) >= 0:
            return None
        if has_one:
            return b.op(node.op, *node.inputs, axis=from_front(axes[0], x))
        if node.op == "Squeeze":
            return b.squeeze(x, sorted(from_front(axis, x) for axis in axes))
        return b.unsqueeze(x, sorted(from_front(axis, node.outputs[0]) for axis in axes))


def spread_mask(b: Builder, mask: Tensor, *branches: Tensor) -> Tensor:
    """The mask, repeated along every axis of the branches."""
    for branch in branches:
        if _covers(mask, branch):
            continue
        if branch.value is not None:
            nowhere: Tensor = b.constant(np.zeros(branch.value.shape, bool))
        elif branch.dtype == np.bool_:
            raise Declined("it chooses between truth values")
        else:
            nowhere = b.op("Less", branch, branch)
        mask = b.op("Or", mask, nowhere)
        mask = mask if mask.value is None else b.constant(mask.value)
    return mask


def _covers(mask: Tensor, branch: Tensor) -> bool:
    if mask.shape is None or branch.shape is None or len(mask.shape) < len(branch.shape):
        return False
    pairs = zip(reversed(mask.shape), reversed(branch.shape), strict=False)
    return all(own != 1 or other == 1 for own, other in pairs)


def _aligned(constant: Constant, rank: int, b: Builder) -> Constant:
    shape = constant.shape
    if rank == 2 and math.prod(shape[:-1]) == 1:
        shape = shape[-1:]
    elif rank == 4 and constant.size != 1:
        shape = (1,) * (4 - len(shape)) + shape
    return constant if shape == constant.shape else b.constant(constant.value.reshape(shape))
