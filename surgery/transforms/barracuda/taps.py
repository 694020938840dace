"""A convolution as a sum of smaller ones, each with a part of the kernel.

Every product of the original is still taken once, so the multiply-adds stay the same.
"""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Array, Tensor
from surgery.rewrite import Builder
from surgery.rewrite.blocks import chain, pad, spread, take, take_or_fill
from surgery.rewrite.known import rank_of, shape_of, size_of, sizes_of
from surgery.rewrite.windows import Window


def with_one_stride(b: Builder, window: Window) -> Tensor:
    """Of the window's strides, every axis takes the one that leaves the least to rearrange."""
    stride = min(sorted(set(window.strides)), key=lambda each: _rearranged(window, each))
    rebuild = _convolve_runs if window.node.op == "Conv" else _place_taps
    return rebuild(b, window, stride, _other_axes(window, stride))


def _other_axes(window: Window, stride: int) -> list[int]:
    """The axes that are taken apart. Barracuda has no dilations for a ConvTranspose."""
    axes = [axis for axis, own in enumerate(window.strides) if own != stride]
    if window.node.op == "Conv":
        return axes
    # The stride means nothing to an axis of one entry.
    sizes, extra = shape_of(window.node.inputs[0])[2:], window.output_padding
    dilated = [axis for axis, size in enumerate(window.kernel) if size != window.reach[axis]]
    return sorted({*dilated, *(axis for axis in axes if sizes[axis] != 1 or extra[axis])})


def _rearranged(window: Window, stride: int) -> float:
    """Roughly how many entries are gathered and added for each one of the result."""
    amount = 1.0
    for axis in _other_axes(window, stride):
        size = shape_of(window.node.inputs[0])[axis + 2]
        if isinstance(size, str):
            return math.inf
        if window.node.op == "ConvTranspose":
            amount *= window.kernel[axis] * stride
        elif window.taps(axis).shape[1] > 1:
            amount *= math.ceil(window.kernel[axis] / stride) * (stride + 1)
    return amount


def _convolve_runs(b: Builder, window: Window, stride: int, axes: Sequence[int]) -> Tensor:
    """What `stride` neighbouring taps read is gathered, window after window, for one Conv."""
    node, pads = window.node, window.pads()
    terms = [(padded_input(b, window), node.inputs[1])]
    for axis in axes:
        taps = window.taps(axis) + pads[axis]
        length = stride if taps.shape[1] > 1 else len(taps)
        runs = np.split(np.arange(len(taps)), range(length, len(taps), length))
        # A short run is repeated up to the stride. The kernel does not reach those entries.
        terms = [
            (
                take(b, x, axis + 2, taps[np.resize(run, length)].T.ravel()),
                _part_of(b, weights, axis + 2, run),
            )
            for x, weights in terms
            for run in runs
        ]
    attrs = _with_stride(window, stride, axes) | {"pads": None}
    biases = [node.input(2), *[None] * (len(terms) - 1)]
    parts = zip(terms, biases, strict=True)
    return chain(b, "Add", [_convolve(b, "Conv", *term, bias, attrs) for term, bias in parts])


def _place_taps(b: Builder, window: Window, stride: int, axes: Sequence[int]) -> Tensor:
    """A ConvTranspose for each tap, whose results are gathered into their places."""
    node, count = window.node, len(window.kernel)
    x, extra = node.inputs[0], window.output_padding
    pads = [0 if side % count in axes else size for side, size in enumerate(window.pads())]
    kept = [0 if axis in axes else size for axis, size in enumerate(extra)]
    attrs = _with_stride(window, stride, axes)
    attrs |= {"pads": pads, "output_padding": kept if any(kept) else None}
    if not axes:
        return _convolve(b, node.op, x, node.inputs[1], node.input(2), attrs)

    def summed(weights: Tensor, left: Sequence[int]) -> Tensor:
        if not left:
            return _convolve(b, node.op, x, weights, None, attrs)
        axis, parts = left[0], []
        for tap, sources in enumerate(window.taps(axis)):
            products = summed(_part_of(b, weights, axis + 2, [tap]), left[1:])
            parts.append(take_or_fill(b, products, axis + 2, sources * stride))
        return chain(b, "Add", parts)

    return with_bias(b, summed(node.inputs[1], axes), node.input(2))


def _with_stride(window: Window, stride: int, undilated: Sequence[int]) -> dict[str, object]:
    dilations = [1 if axis in undilated else step for axis, step in enumerate(window.dilations)]
    return window.attrs_with(
        strides=[stride] * len(dilations),
        dilations=dilations if max(dilations) > 1 and window.node.op == "Conv" else None,
        auto_pad=None,
        output_shape=None,
    )


def _convolve(
    b: Builder, op: str, x: Tensor, weights: Tensor, bias: Tensor | None, attrs: dict[str, object]
) -> Tensor:
    return b.op(op, x, weights, bias, **attrs | {"kernel_shape": sizes_of(weights, 2)})


def padded_input(b: Builder, window: Window) -> Tensor:
    pads, count = window.pads(), len(window.kernel)
    return pad(b, window.node.inputs[0], [0, 0, *pads[:count], 0, 0, *pads[count:]])


def _part_of(b: Builder, weights: Tensor, axis: int, indices: Sequence[int] | Array) -> Tensor:
    """`take`, but of a constant it gives a constant."""
    if weights.value is None or len(indices) == size_of(weights, axis):
        return take(b, weights, axis, indices)
    return b.constant(weights.value.take(indices, axis))


def with_bias(b: Builder, y: Tensor, bias: Tensor | None) -> Tensor:
    return b.op("Add", y, spread(b, bias, 1, rank_of(y))) if bias else y
