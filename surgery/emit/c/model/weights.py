"""Weights that were int8 in the model stay int8 in flash."""

import numpy as np

from surgery.core.graph import Array
from surgery.emit.c.model.views import View


def contents(view: View) -> tuple[Array, Array | None] | None:
    """For a view of a constant: its entries, and the step of each if they were int8."""
    value = view.buffer.value
    if value.data is None or view.turns:
        return None

    def through(data: Array) -> Array:
        positions = np.indices(view.shape, sparse=True)
        offsets = sum(at * stride for at, stride in zip(positions, view.strides, strict=True))
        return data.ravel()[np.broadcast_to(offsets + view.offset, view.shape)]

    return through(value.data), None if value.scales is None else through(value.scales)


def as_levels(
    weights: Array, steps: Array | None, summed: tuple[int, ...]
) -> tuple[Array, Array] | None:
    """The int8 levels and a step for each sum, if together they give the very weights."""
    if steps is None:
        return None
    step = np.abs(steps).max(axis=summed, keepdims=True).astype(np.float32)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(np.rint(weights / step)).clip(-128, 127).astype(np.int8)
    return (levels, step) if np.array_equal(levels * step, weights) else None
