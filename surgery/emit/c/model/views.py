"""Buffers, and the ways to look at one without copying it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surgery.emit.lowering.values import Value


@dataclass(eq=False)
class Buffer:
    """It lies in the model's scratch, unless it is a constant or a counter, or has a `home`."""

    value: Value  # which gives its name and kind, and a constant's contents
    size: int  # of a counter, its number of turns
    home: str = ""  # a C expression: an input, an output or state
    narrow_type: str = ""  # of an input of integers that are smaller than a cell
    is_counter: bool = False
    is_rewritten: bool = False  # as state is, and what a loop carries

    @property
    def is_scratch(self) -> bool:
        return not self.home and not self.is_counter and self.value.data is None


@dataclass(frozen=True)
class View:
    """An axis of size 1 has the stride 0, so views of the same entries are equal."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    turns: tuple[tuple[Buffer, int], ...] = ()  # each loop counter that moves it, and how far

    @classmethod
    def whole(cls, buffer: Buffer, shape: Sequence[int]) -> "View":
        return cls(buffer, (), ()).with_axes(list(zip(shape, _row_major(shape), strict=True)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def is_dense(self) -> bool:
        return self.strides == View.whole(self.buffer, self.shape).strides

    @property
    def is_whole(self) -> bool:
        return self == View.whole(self.buffer, self.shape) and self.size == self.buffer.size

    def with_axes(self, axes: Sequence[tuple[int, int]]) -> "View":
        strides = tuple(0 if size == 1 else stride for size, stride in axes)
        return replace(self, shape=tuple(size for size, _ in axes), strides=strides)

    def squeezed(self) -> "View":
        return self.with_axes([axis for axis in self.axes if axis[0] != 1])

    def transposed(self, order: Sequence[int]) -> "View":
        return self.with_axes([self.axes[axis] for axis in order])

    def swapped(self, first: int, second: int) -> "View":
        axes = self.axes
        axes[first], axes[second] = axes[second], axes[first]
        return self.with_axes(axes)

    def broadcast(self, shape: Sequence[int]) -> "View":
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return self.with_axes(list(zip(shape, strides, strict=True)))

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        axes, stride = self.axes, self.strides[axis]
        axes[axis] = count, stride * step
        return replace(self.with_axes(axes), offset=self.offset + start * stride)

    def at_turn(self, axis: int, counter: Buffer) -> "View":
        """The axis stays, with the one entry that the counter picks."""
        turns = (*self.turns, (counter, self.strides[axis]))
        return replace(self.sliced(axis, 0, 1), turns=turns)

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """None if it would join axes that do not follow each other in memory."""
        (runs,), axes = merged([self]), []
        waiting, left, stride = runs.axes, 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = waiting.pop()
            if left % size:
                return None
            axes.append((size, stride))
            left, stride = left // size, stride * size
        return self.with_axes(axes[::-1])

    def split(self, shape: Sequence[int]) -> "View":
        """A reshape that joins no axes."""
        result = self.reshaped(shape)
        assert result, (self.shape, shape)
        return result


def merged(views: Sequence[View], count: int | None = None) -> list[View]:
    """With as few as can be of their first `count` axes, whose sizes are the same in all."""
    count = len(views[0].shape) if count is None else count
    runs: list[tuple[int, list[int]]] = []
    for axis in range(count):
        size, strides = views[0].shape[axis], [view.strides[axis] for view in views]
        if runs and runs[-1][1] == [stride * size for stride in strides] and size != 1:
            runs[-1] = runs[-1][0] * size, strides
        elif size != 1:
            runs.append((size, strides))
    return [
        view.with_axes([*((size, strides[index]) for size, strides in runs), *view.axes[count:]])
        for index, view in enumerate(views)
    ]


def _row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
