"""Any Pad, from Slices, Gathers and the plainest Pad."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import pad, take
from surgery.rewrite.known import from_front, rank_of, setting, size_of


@transform("pad_by_gathering")
class PadByGathering(NodeRewrite):
    """Replace cropping by Slices, and padding that repeats the data by Gathers.

    What remains is at most a constant Pad with an entry for every axis.

    Options:
        nodes: The nodes to rewrite. By default, every Pad.
    """

    ops = ("Pad",)

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        x, pads, mode = node.inputs[0], setting(node, 1, "pads"), node.attrs.get("mode", "constant")
        rank = rank_of(x)
        axes = [from_front(axis, x) for axis in setting(node, 3, "axes", range(rank))]
        added = [0] * (2 * rank)
        for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
            added[axis], added[rank + axis] = widths = max(before, 0), max(after, 0)
            if min(before, after) < 0 or (any(widths) and mode != "constant"):
                kept = np.arange(max(-before, 0), size_of(x, axis) + min(after, 0))
                x = take(b, x, axis, kept if mode == "constant" else np.pad(kept, widths, mode))
        if mode != "constant":
            return x
        return pad(b, x, added, np.asarray(setting(node, 2, "value", 0.0)).item())
