"""Grouped convolutions as ordinary ones."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import take
from surgery.rewrite.known import size_of, sizes_of


@transform("split_groups")
class SplitGroups(NodeRewrite):
    """Replace a grouped Conv or ConvTranspose by one for each group, and a Concat.

    Options:
        nodes: The nodes to rewrite. By default, all grouped ones but a depthwise Conv.
    """

    ops = CONVOLUTIONS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        groups = node.attrs.get("group", 1)
        if groups == 1:
            return None
        depthwise = node.op == "Conv" and sizes_of(node.inputs[1], 0, 2) == [groups, 1]
        if depthwise and not self.nodes:
            return None
        x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
        width = size_of(weights, 1) if node.op == "Conv" else size_of(weights, 0) // groups
        attrs = node.attrs | {"group": None}
        biases = _shares(b, bias, groups) if bias else [None] * groups
        results = [
            b.op(node.op, b.slice(x, 1, index * width, (index + 1) * width), *own, **attrs)
            for index, own in enumerate(zip(_shares(b, weights, groups), biases, strict=True))
        ]
        return b.concat(results, 1)


def _shares(b: Builder, tensor: Tensor, groups: int) -> list[Tensor | None]:
    value = tensor.value
    if value is not None:
        return [b.constant(share) for share in np.split(value, groups)]
    return [take(b, tensor, 0, rows) for rows in np.split(np.arange(size_of(tensor, 0)), groups)]
