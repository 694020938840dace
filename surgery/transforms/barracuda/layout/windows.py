"""Brings convolutions, pools and resizes to what the layout keeps: two axes, and fixed weights."""

import math

from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.core.program import Program
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import chain, take_or_fill
from surgery.rewrite.known import is_used, sizes_of, value_of
from surgery.rewrite.windows import Window, refuse_indices
from surgery.transforms.barracuda.taps import with_bias
from surgery.transforms.lower.decompositions.pools import max_pool_with_indices
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.windows import LiftTo2d, PlainPooling, pool_by_gathering

DEPTH = 2
SWAP_DEPTH = (0, 2, 1, 3, 4)  # with the channels


def simplify_windows(program: Program) -> None:
    steps = _PoolIndices, _ComputedWeights, PlainPooling, _Volumes, LiftTo2d, ResizeToGathers
    for step in steps:
        step().apply(program)


class _PoolIndices(NodeRewrite):
    ops = ("MaxPool",)

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        return max_pool_with_indices(node, b) if is_used(node, 1, b.program) else None


class _ComputedWeights(NodeRewrite):
    """A computed bias becomes an Add, and a computed kernel a product with the input's patches."""

    ops = CONVOLUTIONS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
        if weights.value is None:
            return with_bias(b, _product_with_patches(b, Window.of(node)), bias)
        if bias and bias.value is None:
            return with_bias(b, b.op(node.op, x, weights, **node.attrs), bias)
        return None


def _product_with_patches(b: Builder, window: Window) -> Tensor:
    (x, weights), count = window.node.inputs[:2], len(window.kernel)
    groups, (channels,) = window.node.attrs.get("group", 1), sizes_of(x, 1, 2)
    taps = [window.taps(axis) for axis in range(count)]
    for axis, table in enumerate(taps):
        x = take_or_fill(b, x, axis + 2, table.ravel())
    x = b.reshape(x, [-1, channels, *(size for table in taps for size in table.shape)])
    x = b.transpose(x, [0, 1, *range(2, 2 * count + 2, 2), *range(3, 2 * count + 2, 2)])
    sizes, inner = [table.shape[1] for table in taps], channels // groups * math.prod(window.kernel)
    filters = sizes_of(weights)[0]
    if window.node.op == "ConvTranspose":
        b.assume(weights, FINITE)  # the zeros between the input's entries are multiplied too
        each = sizes_of(weights)[1]
        weights = b.reshape(weights, [groups, channels // groups, each, -1])
        weights, filters = b.transpose(weights, [0, 2, 1, 3]), groups * each
    patches = b.reshape(x, [-1, groups, inner, math.prod(sizes)])
    product = b.op("MatMul", b.reshape(weights, [groups, -1, inner]), patches)
    return b.reshape(product, [-1, filters, *sizes])


class _Volumes(NodeRewrite):
    """A 3-D convolution becomes a 2-D one for each tap in depth, with the depth in the batch."""

    ops = (*CONVOLUTIONS, "AveragePool", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        if len(window.kernel) != 3:
            return None
        x, parts = node.inputs[0], []
        if node.op not in CONVOLUTIONS:
            refuse_indices(node, b.program)
            return pool_by_gathering(b, window, x, window.pads())
        for tap, sources in enumerate(window.taps(0)):
            weights = value_of(node.inputs[1])[:, :, tap]
            if node.op == "Conv":
                parts.append(_on_planes(b, window, take_or_fill(b, x, DEPTH, sources), weights))
            else:
                parts.append(take_or_fill(b, _on_planes(b, window, x, weights), DEPTH, sources))
        return with_bias(b, chain(b, "Add", parts), node.input(2))


def _on_planes(b: Builder, window: Window, x: Tensor, weights: Array) -> Tensor:
    channels, depth, *plane = sizes_of(x, 1)
    pads, extra = window.pads(), window.output_padding[1:]
    attrs = {
        "kernel_shape": window.kernel[1:],
        "strides": window.strides[1:],
        "dilations": window.dilations[1:],
        "pads": pads[1:3] + pads[4:],
        "output_padding": extra if any(extra) else None,
        "group": window.node.attrs.get("group"),
    }
    planes = b.reshape(b.transpose(x, SWAP_DEPTH), [-1, channels, *plane])
    y = b.op(window.node.op, planes, weights, **attrs)
    return b.transpose(b.reshape(y, [-1, depth, *sizes_of(y, 1)]), SWAP_DEPTH)
