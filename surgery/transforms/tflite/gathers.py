"""Gathers whose indices need no wrapping by the converter, and Pads made from Gathers."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import pad, take
from surgery.rewrite.known import from_front, rank_of, setting, size_of, sizes_of

GATHER_ND_SINCE = 11


@transform("plain_gathers")
class PlainGathers(NodeRewrite):
    """Count a Gather's fixed indices from the front, and use GatherND for computed ones."""

    ops = ("Gather",)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, indices = node.inputs
        axis = from_front(node.attrs.get("axis", 0), x)
        fixed = indices.value
        if fixed is not None:
            if fixed.min(initial=0) >= 0:
                return None
            return b.op("Gather", x, np.asarray(fixed % size_of(x, axis)), axis=axis)
        if b.program.opset < GATHER_ND_SINCE:
            raise Declined("this opset has no GatherND", f"run set_opset: {GATHER_ND_SINCE} first")
        sizes, shape = sizes_of(x), sizes_of(node.outputs[0])
        outer, length, inner = np.prod(sizes[:axis]), sizes[axis], np.prod(sizes[axis + 1 :])
        rows = b.reshape(b.cast(indices, np.int32), [-1, 1])
        negative = b.cast(b.op("Less", rows, 0), np.int32)
        rows = b.cast(b.op("Add", rows, b.op("Mul", negative, length)), np.int64)
        if outer == 1:
            return b.reshape(b.op("GatherND", b.reshape(x, [length, int(inner)]), rows), shape)
        table = b.transpose(b.reshape(x, [int(outer), length, int(inner)]), [1, 0, 2])
        return b.reshape(b.transpose(b.op("GatherND", table, rows), [1, 0, 2]), shape)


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
                if not kept.size and mode != "constant":
                    raise Declined("it repeats the entries of an empty axis")
                x = take(b, x, axis, kept if mode == "constant" else np.pad(kept, widths, mode))
        if mode != "constant":
            return x
        return pad(b, x, added, np.asarray(setting(node, 2, "value", 0.0)).item())
