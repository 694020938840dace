"""Softmax on the last axis of a matrix, which every opset and importer reads alike."""

from collections.abc import Sequence

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import SOFTMAXES
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import reshape_like
from surgery.rewrite.known import from_front, rank_of

SINGLE_AXIS_SINCE = 13


@transform("flatten_softmax")
class FlattenSoftmax(NodeRewrite):
    """Run Softmax, LogSoftmax and Hardmax on the rows of a matrix.

    Before opset 13 these ops span every axis from `axis` on, and importers often overlook that.
    """

    ops = SOFTMAXES

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        axes = softmax_axes(node, b.program.opset)
        if axes == [1] and node.inputs[0].rank == 2:
            return None
        return on_rows(node, b, axes)


def softmax_axes(node: Node, opset: int) -> list[int]:
    """The axes that the node normalises over."""
    x = node.inputs[0]
    if opset >= SINGLE_AXIS_SINCE:
        return [from_front(node.attrs.get("axis", -1), x)]
    return list(range(from_front(node.attrs.get("axis", 1), x), rank_of(x)))


def on_rows(node: Node, b: Builder, axes: Sequence[int]) -> Tensor:
    x = node.inputs[0]
    order = [axis for axis in range(rank_of(x)) if axis not in axes] + list(axes)
    moved = b.transpose(x, order)
    first = len(order) - len(axes)
    rows = moved if (first, len(axes)) == (1, 1) else b.op("Flatten", moved, axis=first)
    result = reshape_like(b, b.op(node.op, rows, axis=1), moved)
    return b.transpose(result, np.argsort(order).tolist())
