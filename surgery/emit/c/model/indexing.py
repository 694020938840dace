"""The entries that indices pick, as a view, where the indices follow a pattern."""

from dataclasses import replace
from typing import Any

import numpy as np

from surgery.core.graph import Array
from surgery.emit.c.model.views import View
from surgery.emit.c.model.weights import contents


def along(x: View, indices: View, axis: Any) -> View | None:
    """What a gather gives, if its indices are a loop's counter or evenly spaced constants."""
    axis %= len(x.shape)
    if indices.buffer.is_counter and indices.size == 1:
        # A Loop's body may use its counter on any tensor.
        return x.at_turn(axis, indices.buffer) if indices.buffer.size <= x.shape[axis] else None
    entries = _in_range(indices, x.shape[axis])
    return None if entries is None else _spaced(x, axis, axis + 1, entries * x.strides[axis])


def at_coordinates(x: View, indices: View) -> View | None:
    """The last axis of the indices goes over the first axes of `x`. No entry is picked twice."""
    count = indices.shape[-1]
    entries = _in_range(indices, x.shape[:count])
    if entries is None:
        return None
    offsets = np.asarray(entries @ x.strides[:count])
    return _spaced(x, 0, count, offsets) if np.unique(offsets).size == offsets.size else None


def _in_range(indices: View, sizes: int | tuple[int, ...]) -> Array | None:
    """Constant indices, with none negative."""
    known = contents(indices)
    if known is None or np.any((known[0] < np.negative(sizes)) | (known[0] >= sizes)):
        return None
    return np.asarray(known[0].astype(np.int64) % sizes)


def _spaced(x: View, start: int, end: int, offsets: Array) -> View | None:
    """With the axes of `offsets` for those from `start` to `end`, if each has one stride."""
    axes = []
    for axis, size in enumerate(offsets.shape):
        stride, *others = np.unique(np.diff(offsets, axis=axis)).tolist() or [0]
        if others:
            return None
        axes.append((size, stride))
    view = x.with_axes([*x.axes[:start], *axes, *x.axes[end:]])
    return replace(view, offset=x.offset + int(offsets.flat[0]))
