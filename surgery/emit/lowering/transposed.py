"""ConvTranspose: ordinary convolutions give the phases of its stride, to be interleaved."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array
from surgery.emit.lowering.rules import Op, fixed_shape, lowers_in_models
from surgery.emit.lowering.values import Value, concat, rearranged
from surgery.emit.lowering.windows import Slide, biased, convolve
from surgery.rewrite.windows import Window

# Where the stride does not divide the kernel, the later phases have a tap fewer. They are filled up
# with zeros, unless that takes more flash than the code of convolutions of their own.
MOST_ZEROS = 2048


class Phases(NamedTuple):
    """Those along one axis that one convolution gives, as channels."""

    numbers: range
    slide: Slide


@lowers_in_models("ConvTranspose")
def _conv_transpose(op: Op) -> Value:
    x, weights = op.inputs[:2]
    if weights.data is None:
        raise SurgeryError("its weights are computed at run time")
    window, (batch, channels, *sizes) = Window.of(op.node), fixed_shape(op.node.outputs[0])
    filling = math.prod(1 + -n % s / n for n, s in zip(window.reach, window.strides, strict=True))
    apart = weights.data.size * (filling - 1) > MOST_ZEROS
    axes = [_along(window, axis, size, apart) for axis, size in enumerate(sizes)]

    def interleaved(*chosen: Phases) -> Value:
        """After the channels, it has the places and then the phases of each axis."""
        axis = len(chosen)
        if axis < len(axes):
            return concat(3 + 2 * axis, *(interleaved(*chosen, each) for each in axes[axis][0]))
        own = rearranged(weights, partial(_by_phase, window, op.attrs.get("group", 1), chosen))
        assert own.data is not None
        slides, counts = [each.slide for each in chosen], [len(each.numbers) for each in chosen]
        y = convolve(x, fixed_shape(op.node.inputs[0]), own, own.data.shape, slides)
        y = y.reshape([batch, channels, *counts, *(slide.places for slide in slides)])
        return y.transpose([0, 1, *(2 + side + i for i in range(axis) for side in (axis, 0))])

    places = [parts[0].slide.places for parts, _ in axes]
    y = interleaved().reshape([batch, channels, *np.multiply(places, window.strides)])
    for axis, ((_, start), size) in enumerate(zip(axes, sizes, strict=True)):
        y = y.slice_axis(2 + axis, start, start + size)
    return biased(op, y)


def _along(window: Window, axis: int, size: int, apart: bool) -> tuple[list[Phases], int]:
    """The convolutions along an axis, and where the result starts in what they give."""
    stride, reach, crop = window.strides[axis], window.reach[axis], window.pads()[axis]
    if stride == 1:
        dilation, phases_by_taps = window.dilations[axis], {window.kernel[axis]: range(1)}
    else:
        dilation, (taps, longer) = 1, divmod(reach, stride)
        phases_by_taps = {math.ceil(reach / stride): range(stride)}
        if apart and taps and longer:
            phases_by_taps = {taps + 1: range(longer), taps: range(longer, stride)}
    skipped = min(crop // stride, (min(phases_by_taps) - 1) * dilation)  # by padding less
    start = crop - skipped * stride
    places = math.ceil((start + size) / stride)
    parts = [
        Phases(numbers, Slide(taps, 1, dilation, (taps - 1) * dilation - skipped, places))
        for taps, numbers in phases_by_taps.items()
    ]
    return parts, start


def _by_phase(window: Window, groups: int, chosen: Sequence[Phases], weights: Array) -> Array:
    """ConvTranspose's weights as Conv's, with a row for each output channel and chosen phase."""
    inputs, outputs, *_ = weights.shape
    rows = weights.reshape(groups, inputs // groups, outputs, *window.kernel).swapaxes(1, 2)
    rows = rows.reshape(groups * outputs, inputs // groups, *window.kernel)
    for axis, (numbers, slide) in enumerate(chosen):
        stride, reach = window.strides[axis], window.reach[axis]
        rows = np.moveaxis(rows, 2 + axis, -1)
        if stride > 1:
            spread = np.zeros((*rows.shape[:-1], math.ceil(reach / stride) * stride), rows.dtype)
            spread[..., : reach : window.dilations[axis]] = rows
            phases = spread.reshape(*rows.shape[:-1], -1, stride)[..., : slide.taps, numbers]
            phases = np.moveaxis(phases, -1, 1)
            rows = phases.reshape(-1, *phases.shape[2:])
        rows = np.moveaxis(rows[..., ::-1], -1, 2 + axis)
    return rows
