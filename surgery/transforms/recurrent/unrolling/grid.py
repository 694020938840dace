"""A tensor described as an arrangement of other tensors, which can be moved at no cost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.graph import Array, Shape, Tensor
from surgery.rewrite import Builder
from surgery.transforms.recurrent.unrolling.stacking import reshape, stack


@dataclass(frozen=True)
class Grid:
    """A tensor as equally shaped pieces. Axis k of each piece is the tensor's axis `inner[k]`."""

    pieces: Array  # of tensors; it has the tensor's rank, and size 1 on the inner axes
    inner: tuple[int, ...]

    @classmethod
    def whole(cls, tensor: Tensor) -> "Grid":
        rank = tensor.rank or 0
        return cls(np.full((1,) * rank, tensor, object), tuple(range(rank)))

    @property
    def shape(self) -> Shape:
        own = dict(zip(self.inner, self.pieces.flat[0].shape, strict=True))
        return tuple(own.get(axis, size) for axis, size in enumerate(self.pieces.shape))

    def transposed(self, perm: Sequence[int]) -> "Grid":
        return Grid(self.pieces.transpose(perm), tuple(list(perm).index(a) for a in self.inner))

    def taken(self, axis: int, indices: int | Sequence[int]) -> "Grid":
        """Along an axis that is not inner. A single index removes the axis."""
        pieces = self.pieces.take(np.array(indices, np.int64, ndmin=1), axis)
        if not isinstance(indices, int):
            return Grid(pieces, self.inner)
        return Grid(pieces.squeeze(axis), tuple(a - 1 if a > axis else a for a in self.inner))

    def assemble(self, b: Builder) -> Tensor:
        """Add the nodes that compute the tensor, joining at rank 2 where that is possible."""
        shape, pieces = self.shape, list(self.pieces.flat)
        outer = [axis for axis, size in enumerate(self.pieces.shape) if size > 1]
        joined, order = pieces[0], list(self.inner)
        if outer and len(order) == 2 and isinstance(shape[order[1]], int):
            joined, order = b.concat(pieces, 1), [order[0], *outer, order[1]]
        elif outer:
            joined, order = stack(pieces, 0, b), [*outer, *order]
        moving = [axis for axis in order if shape[axis] != 1]
        if moving != sorted(moving):
            joined = reshape(joined, tuple(shape[axis] for axis in order), b)
            joined = b.transpose(joined, np.argsort(order).tolist())
        return reshape(joined, shape, b)


def matching_axes(old: Shape, new: Shape, preferred: Collection[int]) -> dict[int, int]:
    """Where each old axis goes. Of a run of 1s that gets shorter, the `preferred` ones stay."""
    places: dict[int, int] = {}
    for before, after in zip(_runs(old), _runs(new), strict=True):
        preferred_first = sorted(before, key=lambda axis: axis not in preferred)
        staying = sorted(preferred_first[: len(after)])
        places.update(zip(staying, after[len(after) - len(staying) :], strict=True))
    return places


def _runs(shape: Shape) -> list[list[int]]:
    """Alternately a run of axes of size 1, which may be empty, and one other axis."""
    runs: list[list[int]] = [[]]
    for axis, dim in enumerate(shape):
        if dim == 1:
            runs[-1].append(axis)
        else:
            runs += [[axis], []]
    return runs
