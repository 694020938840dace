"""The numbers in constants and feeds."""

import numpy as np

from tests.robustness.judge import FLOATS

ORDINARY = "ordinary"
FLOAT_STYLES = FLOATS | {
    "halves": lambda rng, shape: rng.integers(-7, 8, shape) / 2,
    "negative": lambda rng, shape: -np.abs(rng.normal(0, 3, shape)),
    "hundreds": lambda rng, shape: rng.normal(0, 100, shape),
}
EXTREME_STYLES = [style for style in FLOAT_STYLES if style != ORDINARY]
LARGEST_INTEGERS = {"zeros": 0, "tens": 50, "hundreds": 300, "thousands": 5000, "any size": 2**30}


def numbers(rng, shape, dtype, style=ORDINARY) -> np.ndarray:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(FLOAT_STYLES[style](rng, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < {"zeros": 0, "equal": 1}.get(style, 0.5))
    largest, limits = LARGEST_INTEGERS.get(style, 5), np.iinfo(dtype)
    low, high = max(-largest, limits.min), min(largest, limits.max)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def unchanged(values):
    return values


def positive(values):
    return np.abs(values) + (values == 0)


def not_zero(values):
    return values + (values == 0)


def with_specials(values):
    """Every other value becomes NaN or an infinity."""
    values = np.array(values)
    values.flat[::2] = [np.inf, np.nan, -np.inf]
    return values
