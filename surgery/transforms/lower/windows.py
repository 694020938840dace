"""Convolutions and pools without the attributes and ranks that importers get wrong."""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, POOLS
from surgery.core.values.conditions import FINITE, NOT_NAN
from surgery.rewrite import Builder, Declined, NodeRewrite, Results
from surgery.rewrite.blocks import along, chain, pad, take, variant
from surgery.rewrite.known import dtype_of, size_of, sizes_of, value_of
from surgery.rewrite.windows import Window, refuse_indices

HEIGHT = 2


@transform("lift_to_2d")
class LiftTo2d(NodeRewrite):
    """Run a 1-D convolution or pool as a 2-D one over an image of height 1.

    The stride and the dilation are the same on both axes, since Barracuda mixes the two up.
    """

    ops = CONVOLUTIONS | POOLS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        if len(window.kernel) != 1:
            return None
        refuse_indices(node, b.program)
        start, end = window.pads()
        extra = node.attrs.get("output_padding")
        attrs = window.attrs_with(
            kernel_shape=[1, *window.kernel],
            strides=window.strides * 2,
            dilations=window.dilations * 2 if "dilations" in node.attrs else None,
            pads=[0, start, 0, end],
            output_padding=extra and [0, *extra],
            auto_pad=None,
            output_shape=None,
        )
        images = [_as_image(b, tensor) for tensor in node.inputs[:2]]
        return b.squeeze(b.op(node.op, *images, node.input(2), **attrs), [HEIGHT])


def _as_image(b: Builder, x: Tensor) -> Tensor:
    value = x.value
    return b.unsqueeze(x, [HEIGHT]) if value is None else b.constant(np.expand_dims(value, HEIGHT))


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


@transform("dilate_kernels")
class DilateKernels(NodeRewrite):
    """Replace the `dilations` of a Conv or ConvTranspose by zeros between the kernel's entries."""

    ops = CONVOLUTIONS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if set(node.attrs.get("dilations", ())) <= {1}:
            return None
        window, weights = Window.of(node), value_of(node.inputs[1])
        b.assume(node.inputs[0], FINITE)  # it is multiplied by the zeros too
        spaced = np.zeros((*weights.shape[:2], *window.reach), weights.dtype)
        spaced[:, :, *(slice(None, None, step) for step in window.dilations)] = weights
        attrs = window.attrs_with(kernel_shape=window.reach, dilations=None)
        return b.op(node.op, node.inputs[0], spaced, node.input(2), **attrs)


@transform("explicit_pads")
class ExplicitPads(NodeRewrite):
    """Replace `auto_pad`, and ConvTranspose's `output_shape`, by the pads that they stand for."""

    ops = CONVOLUTIONS | POOLS

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if node.attrs.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in node.attrs:
            return None
        pads = Window.of(node).pads()
        return variant(b, node, *node.inputs, pads=pads, auto_pad=None, output_shape=None)


@transform("plain_pooling")
class PlainPooling(NodeRewrite):
    """Rewrite pools so that they need no `ceil_mode`, `count_include_pad` or `dilations`."""

    ops = ("AveragePool", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        dilated, counted = window.reach != window.kernel, node.attrs.get("count_include_pad")
        if not (max(window.dilations) > 1 or counted or node.attrs.get("ceil_mode")):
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
    b.assume(window.node.inputs[0], NOT_NAN if window.node.op == "MaxPool" else FINITE)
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
