"""Bounds on the values that a tensor can hold, and arithmetic on them.

Sums and products of finite float32 numbers are taken to stay finite: no real model works near 3e38.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Bounds(NamedTuple):
    """`low`, `high` and `whole` speak of the values that are not NaN."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False  # no value has a fraction
    finite: bool = True  # no value is NaN or infinite, even where there is no bound
    ordered: bool = False  # no value is NaN, even where some may be infinite

    def within(self, low: float, high: float) -> bool:
        return self.finite and low <= self.low and self.high <= high

    def allows(self, number: float) -> bool:
        return self.low <= number <= self.high and not (self.finite and math.isinf(number))

    @property
    def may_be_nan(self) -> bool:
        return not (self.finite or self.ordered)

    @property
    def may_be_infinite(self) -> bool:
        return self.allows(math.inf) or self.allows(-math.inf)

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


ANYTHING = Bounds(finite=False)
NEARLY_ZERO = 1e-20  # an everyday number over a smaller divisor comes near overflowing


def exactly(number: float) -> Bounds:
    is_finite = math.isfinite(number)
    if math.isnan(number):
        return ANYTHING
    return Bounds(number, number, not is_finite or number % 1 == 0, is_finite, not is_finite)


def union(*parts: Bounds) -> Bounds:
    return spanning([end for part in parts for end in (part.low, part.high)], *parts)


def spanning(ends: Iterable[float], *operands: Bounds, makes_nan: bool = False) -> Bounds:
    """From the least end to the greatest: whole, finite or free of NaN if all operands are."""
    ends = list(ends)
    if any(map(math.isnan, ends)):
        ends = [-math.inf, math.inf]
    return Bounds(
        min(ends),
        max(ends),
        whole=all(operand.whole for operand in operands),
        finite=not makes_nan and all(operand.finite for operand in operands),
        ordered=not makes_nan and not any(operand.may_be_nan for operand in operands),
    )


def negated(x: Bounds) -> Bounds:
    return x._replace(low=-x.high, high=-x.low)


def absolute(x: Bounds) -> Bounds:
    return x._replace(low=max(x.low, -x.high, 0), high=x.magnitude)


def larger(*operands: Bounds) -> Bounds:
    """Runtimes disagree on the Max of NaN: some give NaN, and some the other operand."""
    high = max(operand.high for operand in operands)
    lows = [operand.low for operand in operands if not operand.may_be_nan]
    return spanning([max(lows) if lows else min(x.low for x in operands), high], *operands)


def smaller(*operands: Bounds) -> Bounds:
    return negated(larger(*map(negated, operands)))


def added(a: Bounds, b: Bounds) -> Bounds:
    cancels = any(a.allows(end) and b.allows(-end) for end in (math.inf, -math.inf))
    return spanning([a.low + b.low, a.high + b.high], a, b, makes_nan=cancels)


def multiplied(a: Bounds, b: Bounds) -> Bounds:
    ends = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
    makes_nan = (a.allows(0) and b.may_be_infinite) or (b.allows(0) and a.may_be_infinite)
    return spanning(ends, a, b, makes_nan=makes_nan)


def divided(a: Bounds, b: Bounds) -> Bounds:
    if b.allows(0):  # a zero of either sign, so an infinity of either sign
        return ANYTHING
    ends = [x / y if math.isfinite(y) else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
    ends += [x * math.copysign(1, b.low) for x in (a.low, a.high) if math.isinf(x)]
    makes_nan = b.may_be_nan or (a.may_be_infinite and b.may_be_infinite)
    found = spanning(ends, a, makes_nan=makes_nan)._replace(whole=False)
    if math.isinf(found.magnitude) and absolute(b).low < NEARLY_ZERO:
        return found._replace(finite=False, ordered=not found.may_be_nan)
    return found


def widened(x: Bounds, share: float) -> Bounds:
    """With room for an error of this share of each value. The signs stay."""
    low = x.low * (1 - share if x.low > 0 else 1 + share)
    high = x.high * (1 + share if x.high > 0 else 1 - share)
    return x._replace(low=low, high=high)
