"""The least and the most that a tensor's entries can be. Sizes are computed from these."""

import contextlib
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array
from surgery.emit.lowering.values import COMPARING_FUNCTIONS


class Range(NamedTuple):
    """Each end is one number for all entries, or an array with a number for each."""

    low: Array
    high: Array

    @classmethod
    def of(cls, low: object, high: object) -> "Range":
        return cls(np.asarray(low, np.float64), np.asarray(high, np.float64))

    @property
    def is_exact(self) -> bool:
        return bool(np.all(self.low == self.high))


ANYTHING = Range.of(-math.inf, math.inf)
# Each rises or falls steadily with each operand, so its extremes lie at the corners.
MONOTONE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "as_unsigned": np.positive,
    "divide": np.divide,
    "greater": np.greater,
    "greater_or_equal": np.greater_equal,
    "less": np.less,
    "less_or_equal": np.less_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "round_down": np.floor,
    "round_even": np.rint,
    "round_up": np.ceil,
    "subtract": np.subtract,
    "to_float": np.positive,
    "to_int": np.trunc,
}


def hull(*ranges: Range) -> Range:
    low = min(each.low.min(initial=math.inf) for each in ranges)
    high = max(each.high.max(initial=-math.inf) for each in ranges)
    return Range.of(low, high) if low <= high else ANYTHING


def apply(function: str, *operands: Range, whole: bool) -> Range:
    """The range of an elementwise function's results, which with `whole` are integers."""
    a, b = operands[0], operands[-1]
    with np.errstate(all="ignore"), contextlib.suppress(ValueError):
        if function == "equal":
            return Range.of(
                (a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high)
            )
        if function in MONOTONE and not (function == "divide" and np.any(b.low * b.high <= 0)):
            corners: Array = np.array(
                [MONOTONE[function](*c) for c in itertools.product(*operands)], np.float64
            )
            if function == "divide":  # a float32 quotient may round to the next whole number
                corners = np.trunc(corners) if whole else corners.astype(np.float32)
            elif function == "multiply" and not whole:
                corners = corners.astype(np.float32)
            if not np.isnan(corners).any():
                return Range.of(corners.min(axis=0), corners.max(axis=0))
    if function in COMPARING_FUNCTIONS:
        return Range.of(0, 1)
    both = hull(a, b)
    if function.startswith("bit_") and both.low >= 0:
        return Range.of(0, 1 if both.high <= 1 else 2 * both.high)
    if function in ("absolute", "remainder", "c_remainder"):
        largest = max(-hull(b).low, hull(b).high)
        return Range.of(0 if function == "absolute" or both.low >= 0 else -largest, largest)
    return ANYTHING


def choose(condition: Range, a: Range, b: Range) -> Range:
    always, never = condition.low > 0, condition.high == 0
    either = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
    ends = (
        np.where(always, x, np.where(never, y, z)) for x, y, z in zip(a, b, either, strict=True)
    )
    return Range.of(*ends)
