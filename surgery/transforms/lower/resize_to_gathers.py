"""Resize as the weighted sum of rows that it is."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import RESIZES
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import along, chain, take
from surgery.rewrite.known import dtype_of, rank_of
from surgery.rewrite.resampling import Resampling


@transform("resize_to_gathers")
class ResizeToGathers(NodeRewrite):
    """Replace Resize or Upsample by Gathers with fixed indices and weights, axis by axis.

    The resized axes need fixed sizes.
    """

    ops = RESIZES

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        return gather_resized(node, b, b.program.opset)


def gather_resized(node: Node, b: Builder, opset: int) -> Tensor:
    x, resampling = node.inputs[0], Resampling.of(node, opset)
    if resampling.mode != "nearest" and not is_float(x.dtype):
        raise Declined("it interpolates integers")
    for axis, scaling in resampling.axes().items():
        indices, weights = resampling.taps(scaling)
        parts = []
        for index, weight in zip(indices, weights.astype(dtype_of(x)), strict=True):
            if weight.any():
                part = take(b, x, axis, index)
                whole = np.all(weight == 1)
                parts.append(part if whole else b.op("Mul", part, along(weight, axis, rank_of(x))))
        x = chain(b, "Add", parts)
    return x
