"""How Barracuda holds a tensor: six named dimensions, and an order of the elements in memory."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from surgery.checker.rules.barracuda.model.slots import SLOTS, N

StridedRun: TypeAlias = tuple[int, int]  # a count of elements, and their stride in ONNX's order
Axes: TypeAlias = list[int | None]  # the ONNX axis on each of the six dimensions
SlotOrder: TypeAlias = Callable[[int], list[int]]  # for a rank, the dimension of each axis


@dataclass(frozen=True)
class Placement:
    shape: tuple[int, ...]  # as ONNX has it
    dims: tuple[int, ...]
    runs: tuple[StridedRun, ...] | None  # the memory, slowest first; None if it follows no pattern

    @classmethod
    def of(cls, shape: Sequence[int], order: SlotOrder) -> "Placement":
        return cls.on_slots(shape, order(len(shape)))

    @classmethod
    def on_slots(cls, shape: Sequence[int], slots: Sequence[int]) -> "Placement":
        """Each axis on the dimension that `slots` gives it."""
        on = dict(zip(slots, range(len(shape)), strict=False))
        return cls.on_axes(shape, [on.get(slot) for slot in SLOTS])

    @classmethod
    def on_axes(cls, shape: Sequence[int], axes: Axes) -> "Placement":
        dims = tuple(1 if axis is None else shape[axis] for axis in axes)
        runs = ((shape[axis], _stride(shape, axis)) for axis in axes if axis is not None)
        return cls(tuple(shape), dims, joined(runs))

    @property
    def axes(self) -> Axes | None:
        """None unless each dimension holds one whole axis. Those of size 1 hold none."""
        if self.runs is None:
            return None
        known = {(size, _stride(self.shape, axis)): axis for axis, size in enumerate(self.shape)}
        axes: Axes = [None for _ in SLOTS]
        runs = list(self.runs)
        for slot in reversed([slot for slot in SLOTS if self.dims[slot] > 1]):
            size = self.dims[slot]
            count, stride = runs.pop() if runs else (1, 0)
            if count % size or (size, stride) not in known:
                return None
            axes[slot] = known[size, stride]
            if count > size:
                runs.append((count // size, stride * size))
        return axes

    @property
    def is_contiguous(self) -> bool:
        """Whether memory has the elements in ONNX's order."""
        return self.runs == joined([(math.prod(self.shape), 1)])

    def at_rank(self, rank: int) -> "Placement":
        """With the leading axes that broadcasting adds."""
        return self.reshaped((1,) * (rank - len(self.shape)) + self.shape)

    def reshaped(self, shape: Sequence[int]) -> "Placement":
        """The same tensor in Barracuda, which ONNX gives another shape."""
        return replace(self, shape=tuple(shape))

    def flattened(self) -> "Placement":
        return replace(self, dims=(self.dims[N], 1, 1, 1, 1, math.prod(self.dims[1:])))

    def transposed(self, perm: Sequence[int]) -> "Placement":
        """The same tensor in Barracuda, which ONNX has transposed."""
        shape = tuple(self.shape[axis] for axis in perm)
        pieces = [self._by_axis(run) for run in self.runs or ()]
        if self.runs is None or None in pieces:
            return Placement(shape, self.dims, None)
        runs = (
            (count, step * _stride(shape, list(perm).index(axis)))
            for piece in pieces
            for axis, count, step in piece or ()
        )
        return Placement(shape, self.dims, joined(runs))

    def _by_axis(self, run: StridedRun) -> list[tuple[int, int, int]] | None:
        """The run cut at the ends of axes, as (axis, count, step along it), slowest first."""
        count, stride = run
        pieces = []
        for axis in reversed(range(len(self.shape))):
            unit = _stride(self.shape, axis)
            end = unit * self.shape[axis]
            if count > 1 and stride < end:
                length = min(count, end // stride)
                if stride % unit or end % stride or count % length:
                    return None
                pieces.append((axis, length, stride // unit))
                count, stride = count // length, stride * length
        return pieces[::-1]


def joined(runs: Iterable[StridedRun]) -> tuple[StridedRun, ...]:
    """In the one form that equal orders share."""
    result: list[StridedRun] = []
    for count, stride in runs:
        if count > 1 and result and result[-1][1] == count * stride:
            result[-1] = result[-1][0] * count, stride
        elif count > 1:
            result.append((count, stride))
    return tuple(result)


def _stride(shape: Sequence[int], axis: int) -> int:
    return math.prod(shape[axis + 1 :])
