"""Convolutions and pools that Barracuda gets right.

It reads strides, and a pool's kernel, with height and width swapped. Its fast CPU workers mishandle
some of the padding that a window does itself.
"""

import math

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import along, pad, take
from surgery.rewrite.known import dtype_of, rank_of, size_of
from surgery.rewrite.windows import Window, refuse_indices
from surgery.transforms.lower.windows import pool_by_gathering


@transform("pad_beforehand")
class PadBeforehand(NodeRewrite):
    """Move a Conv's padding into a Pad in front of it. A padded pool becomes Gathers.

    Options:
        nodes: The nodes to rewrite. By default, all that pad.
    """

    ops = ("AveragePool", "Conv", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        x, pads, count = node.inputs[0], window.pads(), len(window.kernel)
        if not any(pads):
            return None
        if node.op == "Conv":
            padded = pad(b, x, [0, 0, *pads[:count], 0, 0, *pads[count:]])
            attrs = window.attrs_with(pads=None, auto_pad=None)
            return b.op("Conv", padded, *node.inputs[1:], **attrs)
        _require_plain_pool(node, b.program)
        return pool_by_gathering(b, window, x, pads)


def _require_plain_pool(node: Node, program: Program) -> None:
    refuse_indices(node, program)
    if node.attrs.get("ceil_mode") or node.attrs.get("count_include_pad"):
        raise Declined("it sets ceil_mode or count_include_pad", "run plain_pooling first")


@transform("square_windows")
class SquareWindows(NodeRewrite):
    """Give convolutions and pools the same stride on every axis, and pools a square kernel.

    The rows or columns that a longer stride skips are computed, and then dropped by a Gather.
    """

    ops = (*sorted(CONVOLUTIONS), "AveragePool", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        oblong = node.op not in CONVOLUTIONS and len(set(window.kernel)) > 1
        if not oblong and len(set(window.strides)) == 1:
            return None
        _require_plain_pool(node, b.program)
        x = node.inputs[0]
        if oblong:
            return pool_by_gathering(b, window, x, window.pads())
        common = math.gcd(*window.strides)
        steps = {axis: s // common for axis, s in enumerate(window.strides, 2) if s != common}
        strides, pads = [common] * len(window.strides), window.pads()
        attrs = window.attrs_with(strides=strides, pads=pads, auto_pad=None, output_shape=None)
        if node.op == "ConvTranspose":
            extra = node.attrs.get("output_padding") or [0] * len(strides)
            if any(size >= stride for size, stride in zip(extra, window.strides, strict=True)):
                raise Declined("its output_padding is no less than its stride")
            for axis, step in steps.items():
                x = _spaced(b, x, axis, step, extra[axis - 2] // common)
            if any(extra):
                attrs["output_padding"] = [size % common for size in extra]
            return b.op(node.op, x, *node.inputs[1:], **attrs)
        x = b.op(node.op, *node.inputs, **attrs)
        for axis, step in steps.items():
            x = take(b, x, axis, np.arange(0, size_of(x, axis), step))
        return x


def _spaced(b: Builder, x: Tensor, axis: int, step: int, trailing: int) -> Tensor:
    """With `step - 1` zeros between neighbours, and `trailing` more at the end."""
    size, rank = size_of(x, axis), rank_of(x)
    places = np.arange((size - 1) * step + 1 + trailing)
    if not b.program.bounds_of(x).finite:  # a product with 0 would make NaN of an infinity
        padded = pad(b, x, [int(side == axis + rank) for side in range(2 * rank)])
        return take(b, padded, axis, np.where(places % step, size, places // step))
    kept = (places % step == 0).astype(dtype_of(x))
    return b.op("Mul", take(b, x, axis, places // step), along(kept, axis, rank))
