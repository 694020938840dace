"""Convolutions and pools that Barracuda gets right.

It reads strides, and a pool's kernel, with height and width swapped. Its fast CPU workers mishandle
some of the padding that a window does itself, and a ConvTranspose has to pad both ends alike.
"""

import math

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import take
from surgery.rewrite.known import size_of
from surgery.rewrite.windows import Window, refuse_indices
from surgery.transforms.barracuda.layout.movement import OPEN_END
from surgery.transforms.barracuda.taps import padded_input, with_one_stride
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
        pads = window.pads()
        if not any(pads):
            return None
        if node.op == "Conv":
            attrs = window.attrs_with(pads=None, auto_pad=None)
            return b.op("Conv", padded_input(b, window), *node.inputs[1:], **attrs)
        _require_plain_pool(node, b.program)
        return pool_by_gathering(b, window, node.inputs[0], pads)


def _require_plain_pool(node: Node, program: Program) -> None:
    refuse_indices(node, program)
    if node.attrs.get("ceil_mode") or node.attrs.get("count_include_pad"):
        raise Declined("it sets ceil_mode or count_include_pad", "run plain_pooling first")


@transform("square_windows")
class SquareWindows(NodeRewrite):
    """Give convolutions the same stride on every axis, with no more multiply-adds.

    A convolution becomes a sum of ones with parts of its kernel, each with a Gather. That also
    rids a ConvTranspose of its dilations. A pool whose kernel is not square becomes Gathers.
    """

    ops = (*sorted(CONVOLUTIONS), "AveragePool", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        oblong = node.op not in CONVOLUTIONS and len(set(window.kernel)) > 1
        dilated = node.op == "ConvTranspose" and window.reach != window.kernel
        if not oblong and not dilated and len(set(window.strides)) == 1:
            return None
        if node.op in CONVOLUTIONS:
            return with_one_stride(b, window)
        _require_plain_pool(node, b.program)
        if oblong:
            return pool_by_gathering(b, window, node.inputs[0], window.pads())
        return _pool_and_drop(b, window)


def _pool_and_drop(b: Builder, window: Window) -> Tensor:
    """The rows or columns that a longer stride skips are pooled too, which multiplies nothing."""
    common = math.gcd(*window.strides)
    strides = [common] * len(window.strides)
    attrs = window.attrs_with(strides=strides, pads=window.pads(), auto_pad=None)
    y: Tensor = b.op(window.node.op, window.node.inputs[0], **attrs)
    for axis, stride in enumerate(window.strides, 2):
        if stride != common:
            y = take(b, y, axis, np.arange(0, size_of(y, axis), stride // common))
    return y


@transform("crop_afterwards")
class CropAfterwards(NodeRewrite):
    """Give a ConvTranspose equal pads at both ends and one `output_padding`, and Slice the result.

    Options:
        nodes: The nodes to rewrite. By default, all that have uneven ones.
    """

    ops = ("ConvTranspose",)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        pads, count = window.pads(), len(window.kernel)
        starts, ends, extra = pads[:count], pads[count:], max(window.output_padding)
        if starts == ends and set(window.output_padding) == {extra}:
            return None
        if extra >= min(window.strides):
            raise Declined(
                "its output_padding is no less than a stride", "run square_windows first"
            )
        even = list(map(min, starts, ends))
        attrs = window.attrs_with(pads=even * 2, auto_pad=None, output_shape=None)
        attrs["output_padding"] = [extra] * count if extra else None
        y: Tensor = b.op(node.op, *node.inputs, **attrs)
        for axis, own_extra in enumerate(window.output_padding):
            first, surplus = starts[axis] - even[axis], ends[axis] - even[axis] + extra - own_extra
            if first or surplus:
                y = b.slice(y, axis + 2, first, -surplus or OPEN_END)
        return y
