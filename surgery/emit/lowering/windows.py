"""Convolutions and pools, through two kernels that slide a window over images.

Both take a window as ten numbers, a pair each (down, then across) for its size, its strides, its
dilations, the padding in front, and the size of the result.
"""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array
from surgery.emit.lowering.elementwise import absolute
from surgery.emit.lowering.reductions import INITIAL
from surgery.emit.lowering.rules import Op, fixed_shape, lowers_in_models
from surgery.emit.lowering.values import Function, Value, binary, call, constant
from surgery.rewrite.windows import Window, refuse_indices


@dataclass(frozen=True)
class Slide:
    """A window along one axis. The default is that of an axis of size 1."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # the padding in front, which is never negative
    places: int = 1

    @property
    def reach(self) -> int:
        """How many entries it reads in all, padding included."""
        return (self.places - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def entries(self) -> Array:
        """The entry that each tap reads, with a row for each place."""
        starts = np.arange(self.places) * self.stride - self.before
        return starts[:, None] + np.arange(self.taps) * self.dilation


def window_of(down: Slide, across: Slide) -> Value:
    return constant(np.transpose([astuple(down), astuple(across)]).ravel(), "int")


def slides_in(window: Value) -> tuple[Slide, Slide]:
    assert window.data is not None
    down, across = window.data.reshape(-1, 2).T.tolist()
    return Slide(*down), Slide(*across)


@lowers_in_models("Conv")
def _conv(op: Op) -> Value:
    x, weights = op.inputs[:2]
    shape, kernel = (fixed_shape(tensor) for tensor in op.node.inputs[:2])
    return biased(op, convolve(x, shape, weights, kernel, _slides(op)))


@lowers_in_models("MaxPool")
def _max_pool(op: Op) -> Value:
    refuse_indices(op.node, op.lowering.program)
    x = op.inputs[0]
    return _pool("maximum", x.cast("float"), op).cast(x.kind)


@lowers_in_models("AveragePool")
def _average_pool(op: Op) -> Value:
    slides, (_, _, *sizes) = _slides(op), fixed_shape(op.node.inputs[0])
    pads = Window.of(op.node).pads() if op.attrs.get("count_include_pad") else [0] * 2 * len(sizes)
    counts = np.ones((), np.float32)
    for slide, size, before, after in zip(slides, sizes, pads, pads[len(sizes) :], strict=False):
        counted = (slide.entries() >= -before) & (slide.entries() < size + after)
        along = counted.sum(axis=1)
        counts = np.multiply.outer(counts, along[:1] if np.all(along == along[0]) else along)
    return _pool("add", op.inputs[0], op) / constant(counts, "float")


@lowers_in_models("LpPool")
def _lp_pool(op: Op) -> Value:
    power = float(op.attrs.get("p", 2))
    total = _pool("add", binary("power", absolute(op.inputs[0]), power), op)
    return binary("power", total, 1 / power)


def _slides(op: Op) -> list[Slide]:
    window, places = Window.of(op.node), fixed_shape(op.node.outputs[0])[2:]
    if 0 in fixed_shape(op.node.inputs[0]) or 0 in places:
        raise SurgeryError("its input or its result is empty")
    columns = window.kernel, window.strides, window.dilations, window.pads(), places
    return [Slide(*numbers) for numbers in zip(*columns, strict=False)]


def biased(op: Op, y: Value) -> Value:
    bias, ones = op.operand(2), [1] * (op.inputs[0].rank - 2)
    return y + bias.reshape([-1, *ones]) if bias else y


def convolve(
    x: Value, shape: tuple[int, ...], weights: Value, kernel: tuple[int, ...], slides: list[Slide]
) -> Value:
    if len(slides) <= 2:
        weights = weights if len(slides) == 2 else call("unsqueeze", weights, 2)
        return _over_images(
            x, slides, lambda x, window: call("convolve_images", x, weights, window)
        )
    # Each tap of the first axis is a convolution over the others, with that axis in the batch.
    first, *others = slides
    batch, channels, size, *rest = shape
    swap = [0, 2, 1, *range(3, len(shape))]
    after = first.reach - first.before - size
    padded = call("pad", x, 2, first.before, after, constant(0.0)).transpose(swap)
    flat, terms = (batch * first.places, channels, *rest), []
    for tap, entries in enumerate(first.entries().T + first.before):
        layers = padded.slice_axis(1, int(entries[0]), int(entries[-1]) + 1, first.stride)
        own = call("gather", weights, constant(tap), 2)
        terms.append(convolve(layers.reshape(list(flat)), flat, own, kernel, others))
    places = [slide.places for slide in others]
    return (
        sum(terms[1:], terms[0]).reshape([batch, first.places, kernel[0], *places]).transpose(swap)
    )


def _pool(name: str, x: Value, op: Op) -> Value:
    def kernel(images: Value, window: Value) -> Value:
        return call(
            "pool_images", Function(name, "float"), images, window, constant(float(INITIAL[name]))
        )

    slides, (batch, channels, *sizes) = _slides(op), fixed_shape(op.node.inputs[0])
    if len(slides) <= 2:
        return _over_images(x, slides, kernel)
    for axis, slide in enumerate(slides):  # an axis at a time, as the rows of images
        inner = math.prod(sizes[axis + 1 :])
        images = x.reshape([batch, -1, sizes[axis], inner])
        x = kernel(images, window_of(slide, replace(Slide(), places=inner)))
    return x.reshape([batch, channels, *(slide.places for slide in slides)])


def _over_images(x: Value, slides: list[Slide], kernel: Callable[[Value, Value], Value]) -> Value:
    if len(slides) == 2:
        return kernel(x, window_of(*slides))
    return call("squeeze", kernel(call("unsqueeze", x, 2), window_of(Slide(), *slides)), 2)
