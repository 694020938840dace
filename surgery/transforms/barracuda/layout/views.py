"""Sheets, and views of them. Only NumPy is at work here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Tensor

# A free batch is followed at this size, which is enough to see that no op mixes its samples.
SAMPLES = 2
# A view takes 4 bytes an element, and reordering one takes several times that.
MOST_ELEMENTS = 2**26

NhwcShape: TypeAlias = tuple[int, ...]  # one sample's rows, height, width and channels


class Unfit(Exception):
    """A node cannot be laid out. The text reads on from the node's name."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """A float32 tensor, [N, C] or [N, C, H, W], that Barracuda holds in the order N, H, W, C."""

    tensor: Tensor
    nhwc: NhwcShape
    batched: bool

    @property
    def size(self) -> int:
        """The number of elements in one sample."""
        return math.prod(self.nhwc)

    @property
    def samples(self) -> int:
        return SAMPLES if self.batched else 1

    def places(self) -> Array:
        """Each element's place in memory, as [N, H, W, C]."""
        return count_to(self.samples * self.size).reshape(-1, *self.nhwc[1:])

    def with_tensor(self, tensor: Tensor, nhwc: Sequence[int] | None = None) -> "Sheet":
        return Sheet(tensor, tuple(nhwc or self.nhwc), self.batched)

    def map_shape(self, positions: int, channels: int) -> NhwcShape:
        """A shape with that many positions, with this sheet's height and width if they fit."""
        _, height, width, _ = self.nhwc
        fits = height * width == positions
        return (1, height, width, channels) if fits else (1, 1, positions, channels)


@dataclass(frozen=True, eq=False)
class View:
    """A tensor of the original. `places` has its shape, and points into the sheet's memory."""

    sheet: Sheet
    places: Array

    def at(self, places: Array) -> "View":
        return View(self.sheet, places)

    def reshaped(self, *shape: int) -> "View":
        return self.at(self.places.reshape(shape))


Lowered: TypeAlias = View | Array  # what stands for a tensor of the original; an array if constant


def contents(value: Lowered) -> Array:
    """A view's places, or a constant's values."""
    return value.places if isinstance(value, View) else value


def require_room(shape: Sequence[int]) -> None:
    if (size := math.prod(shape)) > MOST_ELEMENTS:
        raise Unfit(f"needs a tensor of {size:,} elements, and the limit is {MOST_ELEMENTS:,}")


def count_to(size: int) -> Array:
    return np.arange(size, dtype=np.int32)


def one_sample(array: Array, step: int = 0) -> Array:
    """The first sample of [N, ...]. The second has to equal it, plus `step`."""
    if len(array) % SAMPLES == 0:
        first, second = np.split(array, SAMPLES)
        if np.array_equal(first + step, second, equal_nan=True):
            return first
    raise Unfit("does not treat the samples of a free batch alike")


def shrunk(array: Array) -> Array:
    """The least array that broadcasts to this one."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        if array.shape[axis] > 1 and (array == first).all():
            array = first
    return array


def axes_by_stride(view: View) -> list[int]:
    """The view's axes as they lie in memory, slowest first."""
    places, strides = view.places, {}
    inner = 0.0
    for axis in reversed(range(places.ndim)):
        line = places[tuple(slice(None) if a == axis else 0 for a in range(places.ndim))]
        steps = np.diff(line)  # an enlarged axis starts with repeats
        stride = abs(int(steps[steps != 0][0])) if steps.any() else 0
        # An axis with no stride of its own goes just outside those that follow it.
        strides[axis] = stride or inner + 0.5
        if stride < view.sheet.size:
            inner = max(inner, strides[axis])
    return sorted(strides, key=lambda axis: -strides[axis])


def used_lines(sheet: Sheet, places: Array) -> list[Array] | None:
    """The indices per axis of the sheet, if `places` fills the block that they span."""
    used = np.zeros(sheet.size, bool)
    used[places] = True
    block = used.reshape(sheet.nhwc)
    others = (tuple(a for a in range(4) if a != axis) for axis in range(4))
    lines = [np.flatnonzero(block.any(axes)) for axes in others]
    return lines if math.prod(map(len, lines)) == used.sum() else None


def ranks_of(places: Array) -> Array:
    """Each place's rank among the places that occur."""
    used = np.zeros(places.max() + 1, bool)
    used[places] = True
    return (used.cumsum(dtype=np.int32) - 1)[places]


def as_transposition(places: Array) -> tuple[list[int], list[int]] | None:
    """The shape and permutation that turn a count into these places, if there are any."""
    flat, runs = places.ravel(), []
    while flat.size > 1:
        steps = np.diff(flat)
        changes = np.flatnonzero(steps != steps[0])
        length = int(changes[0]) + 1 if changes.size else flat.size
        if flat.size % length:
            return None
        runs.append((int(steps[0]), length))
        flat = flat[::length]
    stored = sorted(runs, reverse=True)
    shape, order = [length for _, length in stored], [stored.index(run) for run in runs[::-1]]
    if len(set(order)) < len(order):
        return None
    counted = count_to(places.size).reshape(shape).transpose(order)
    return (shape, order) if np.array_equal(counted.ravel(), places.ravel()) else None


def as_selection(places: Array, size: int) -> tuple[NhwcShape, list[Array]] | None:
    """A shape of `size` elements and the indices per axis that pick `places` from it, if any do."""
    edges = [places[tuple(slice(None) if a == axis else 0 for a in range(4))] for axis in range(4)]
    nhwc = tuple(len(np.unique(edge)) for edge in edges)
    if math.prod(nhwc) != size:
        return None
    lines = [np.unravel_index(edge, nhwc)[axis] for axis, edge in enumerate(edges)]
    picked = count_to(size).reshape(nhwc)[np.ix_(*lines)]
    return (nhwc, lines) if np.array_equal(picked, places) else None


def as_one_line(places: Array, size: int) -> tuple[NhwcShape, list[Array]]:
    """The same for any places, with the fewest indices on the one axis that is reordered.

    Runs that stay together become the channels, and blocks that are reordered alike the height.
    """
    flat = places.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=flat[0]) != 1)
    run = int(np.gcd.reduce(np.concatenate([[size, flat.size], starts, flat[starts]])))
    line, length = flat[::run] // run, size // run
    common = math.gcd(line.size, length)
    divisors = (count for count in range(common, 0, -1) if common % count == 0)
    blocks = next(count for count in divisors if _repeats(line, count, length // count))
    only, picked = count_to(1), line[: line.size // blocks]
    if blocks == run == 1:  # a flat tensor needs the fewest Reshapes
        return (1, 1, 1, size), [only, only, only, picked]
    return (1, blocks, length // blocks, run), [only, count_to(blocks), picked, count_to(run)]


def _repeats(line: Array, count: int, length: int) -> bool:
    """Whether it picks the same from each of `count` blocks of that length, in turn."""
    within = line.reshape(count, -1) - length * count_to(count)[:, None]
    return bool(within[0].max() < length and (within == within[0]).all())
