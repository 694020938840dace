"""Ordinary made-up values, which suit each input's role."""

import math
from collections.abc import Mapping
from typing import Literal, TypeAlias

import ml_dtypes
import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.graph import Array, DType, Variable, is_float
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.verification.budget import can_make_up
from surgery.verification.roles import Role, role_of
from surgery.verification.sizes import Sizes, bind_sizes, shape_at

Flavour: TypeAlias = Literal["normal", "unit", "gaps", "blocks", "pixels"]

FLAVOURS: tuple[Flavour, ...] = ("normal", "unit", "gaps")
# Tried only when the usual ones leave a detector with nothing to report.
DETECTOR_FLAVOURS: tuple[Flavour, ...] = ("blocks", "pixels")
LARGEST_DRAWN = 2**62
FRACTIONS = {"normal": 0.5, "unit": 0.3, "gaps": 0.05, "blocks": 1e-3, "pixels": 1e-6}


def make_value(
    tensor: Variable, role: Role, sizes: Sizes, flavour: Flavour, rng: np.random.Generator
) -> Array:
    if tensor.dtype is None or tensor.dtype.kind == "O":
        raise NativeError(f'no values can be made up for "{tensor.name}", which is not numeric')
    shape = shape_at(tensor, sizes)
    if not can_make_up([shape]):
        raise NativeError(f'"{tensor.name}" is too large to make up')
    value: Array
    match role.kind:
        case "mask":
            value = _mask(shape, flavour, rng)
        case "fraction":
            value = np.full(shape, FRACTIONS[flavour])
        case "integer":
            value = rng.integers(role.low, role.high, shape, endpoint=True)
        case "choice":
            # The last flavour also tries a value that the model compares with nothing.
            choices = (role.choices[0] // 2,) if flavour == "gaps" else role.choices
            value = np.full(shape, rng.choice(choices))
        case "uniform":
            value = rng.random(shape, np.float32)
        case "signal":
            value = _signal(shape, flavour, rng)
    return np.asarray(value).astype(tensor.dtype, copy=False)


def kept_within(value: Array, bounds: Bounds, rng: np.random.Generator) -> Array:
    """What lies outside a range is drawn again, from the range or from near its one end."""
    outside = (value.astype(float) < bounds.low) | (value.astype(float) > bounds.high)
    if not outside.any():
        return value
    low = bounds.low if math.isfinite(bounds.low) else bounds.high - 2
    high = bounds.high if math.isfinite(bounds.high) else low + 2
    drawn = fitted(np.asarray(rng.uniform(low / 2, high / 2, value.shape) * 2), value.dtype, bounds)
    return np.asarray(np.where(outside, drawn, value))


def fitted(value: Array, dtype: DType, bounds: Bounds) -> Array:
    """The nearest values that the type and the bounds allow."""
    if dtype.kind == "b":
        return np.asarray(np.clip(value, bounds.low, bounds.high) > 0)
    if is_float(dtype):
        most = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
        low, high = max(bounds.low, -most), min(bounds.high, most)
        near = np.asarray(np.rint(value) if bounds.whole else value, float)
        return np.asarray(np.clip(near, low, high)).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    least, largest = int(max(bounds.low, limits.min)), int(min(bounds.high, limits.max))
    if least > LARGEST_DRAWN:
        return np.full(value.shape, least, dtype)
    if is_float(value.dtype):
        value = np.rint(np.clip(value, -LARGEST_DRAWN, LARGEST_DRAWN)).astype(np.int64)
    return np.asarray(np.clip(value, least, min(largest, LARGEST_DRAWN))).astype(dtype)


def complete_feeds(program: Program, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Add values for the inputs that `feeds` lacks, at matching sizes."""
    missing = [tensor for tensor in program.graph.inputs if tensor.name not in feeds]
    if not missing:
        return dict(feeds)
    sizes, rng = bind_sizes(program.graph.inputs, feeds), np.random.default_rng(0)
    return {t.name: make_value(t, role_of(t), sizes, "unit", rng) for t in missing} | dict(feeds)


def _mask(shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator) -> Array:
    """At most one entry of a row is masked, as a row with no choice left means nothing."""
    if not shape or shape[-1] < 2:
        return np.full(shape, flavour != "unit")
    if flavour == "normal":
        return np.ones(shape)
    return np.arange(shape[-1]) != rng.integers(shape[-1], size=(*shape[:-1], 1))


def _signal(shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator) -> Array:
    if flavour == "unit":
        return np.asarray(rng.random(shape, np.float32))
    if flavour in DETECTOR_FLAVOURS:
        value = np.asarray(rng.random([min(dim, 12) for dim in shape], np.float32))
        for axis, dim in enumerate(shape):
            value = value.take(np.arange(dim) * value.shape[axis] // max(dim, 1), axis)
        return value * 255 if flavour == "pixels" else value
    value = np.asarray(rng.standard_normal(shape, np.float32))
    if flavour == "gaps" and len(shape) == 3 and shape[1] > 2:
        # Rows of zeros are how padded time steps and absent entities are marked.
        value[:, rng.integers(1, shape[1])] = 0
    return value
