"""Pools without the attributes that importers ignore."""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import along, chain, pad, take
from surgery.rewrite.known import dtype_of, size_of, sizes_of
from surgery.rewrite.windows import Window, refuse_indices


@transform("plain_pooling")
class PlainPooling(NodeRewrite):
    """Rewrite pools so that they need no `ceil_mode`, `count_include_pad` or `dilations`."""

    ops = ("AveragePool", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        dilated, counted = window.reach != window.kernel, node.attrs.get("count_include_pad")
        if not (dilated or counted or node.attrs.get("ceil_mode")):
            return None
        refuse_indices(node, b.program)
        x, pads, count = node.inputs[0], window.pads(), len(window.kernel)
        extra = [0] * count + [overhang(window, pads, axis) for axis in range(count)]
        if counted:  # the stated padding counts towards the average, and the overhang does not
            x, pads = pad(b, x, [0, 0, *pads[:count], 0, 0, *pads[count:]]), [0] * len(pads)
        pads = [stated + more for stated, more in zip(pads, extra, strict=True)]
        if dilated:
            return pool_by_gathering(b, window, x, pads)
        return b.op(node.op, x, kernel_shape=window.kernel, strides=window.strides, pads=pads)


def overhang(window: Window, pads: Sequence[int], axis: int) -> int:
    """How far the last window passes the padding. It may not start in it.

    `ceil_mode` allows that, and runtimes also keep one window that is longer than the input.
    """
    stride, reach, x = window.strides[axis], window.reach[axis], window.node.inputs[0]
    rounds_up = window.node.attrs.get("ceil_mode")
    if stride == 1 or not (rounds_up or (x.shape and isinstance(x.shape[axis + 2], int))):
        return 0
    filled = size_of(x, axis + 2) + pads[axis]
    padded = filled + pads[axis + len(window.kernel)]
    steps = (padded - reach) / stride
    last_start = stride * (math.ceil(steps) if rounds_up else math.trunc(steps))
    return max(last_start + reach - padded, 0) if last_start < filled else 0


def pool_by_gathering(b: Builder, window: Window, x: Tensor, pads: Sequence[int]) -> Tensor:
    """Axis by axis, gather each tap of every window. A tap in the padding repeats a real one."""
    count = len(window.kernel)
    for index, size in enumerate(sizes_of(x, 2)):
        axis, reach = index + 2, window.reach[index]
        end = size + pads[index + count] - reach + 1
        starts = np.arange(-pads[index], end, window.strides[index])
        taps = starts + np.arange(0, reach, window.dilations[index])[:, None]
        real = (taps >= 0) & (taps < size)
        if not real.any(axis=0).all():
            raise Declined("one of its windows holds only padding")
        taps = np.where(real, taps, np.where(real, taps, 0).max(axis=0))
        parts = [take(b, x, axis, tap) for tap in taps]
        if window.node.op == "MaxPool":
            x = chain(b, "Max", parts)
            continue
        shares = (real / real.sum(axis=0)).astype(dtype_of(x))
        weighted = zip(parts, (along(share, axis, count + 2) for share in shares), strict=True)
        x = chain(b, "Add", [b.op("Mul", part, share) for part, share in weighted])
    return x
