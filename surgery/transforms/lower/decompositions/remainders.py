"""Mod, without rounding.

`x - floor(x / d) * d` loses the remainder once the product needs more bits than a float has. So
floats go through long division, a few bits of the quotient at a time, with the divisor cut in two
halves whose products are exact.
"""

import math
from collections.abc import Iterator

import numpy as np

from surgery.core.graph import Array, Node, Tensor, is_float
from surgery.core.values.conditions import FINITE, Assumption
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import indicator, scale, widened
from surgery.rewrite.known import dtype_of
from surgery.transforms.lower.decompositions.table import decomposition

MOST_ROUNDS = 16
ROUNDS_WITHOUT_BOUNDS = 3


@decomposition("Mod")
def modulo(node: Node, b: Builder) -> Tensor:
    x, divisor = node.inputs
    if divisor.value is not None and np.isinf(divisor.value).any():
        raise Declined("its divisor is infinite")
    if is_float(x.dtype):
        b.assume(divisor, FINITE)
        wide = widened(b, x)
        size = _remainder_of_sizes(b, b.op("Abs", wide), divisor)
        rest = b.cast(b.op("Mul", size, b.op("Sign", wide)), dtype_of(x))
    else:  # Div truncates
        rest = b.op("Sub", x, b.op("Mul", b.op("Div", x, divisor), divisor))
    if node.attrs.get("fmod") or dtype_of(x).kind == "u":
        return rest
    opposed = indicator(b, "Less", b.op("Mul", rest, b.op("Sign", divisor)), 0)
    return b.op("Add", rest, b.op("Mul", opposed, divisor))


def _remainder_of_sizes(b: Builder, x: Tensor, divisor: Tensor) -> Tensor:
    bits = np.finfo(dtype_of(x)).nmant // 2  # of the quotient, in each round
    fixed = None if divisor.value is None else np.abs(divisor.value).astype(dtype_of(x))
    if fixed is not None and (rounds := _rounds_needed(b, x, fixed, bits)) <= MOST_ROUNDS:
        size: Tensor = b.constant(fixed)
        for multiple in _multiples(fixed, rounds, bits):
            fraction, exponent = np.frexp(multiple)
            high = np.ldexp(np.floor(np.ldexp(fraction, bits + 1)), exponent - bits - 1)
            halves = [b.constant(half) for half in (high, multiple - high) if half.any()]
            x, _ = _divided_once(b, x, b.constant(multiple), halves)
    else:
        size = b.op("Abs", widened(b, divisor))
        x = _divided_by_computed(b, x, size, bits)
    overshot = indicator(b, "Less", x, 0)  # a quotient may have been rounded up to a whole number
    return b.op("Add", x, b.op("Mul", overshot, size))


def _rounds_needed(b: Builder, x: Tensor, divisor: Array, bits: int) -> int:
    if not divisor.size or not divisor.all() or np.all(np.frexp(divisor)[0] == 0.5):
        return 1  # a power of two divides exactly
    largest = min(b.program.bounds_of(x).high, float(np.finfo(divisor.dtype).max))
    quotient_bits = math.log2(max(largest, divisor.min())) - math.log2(divisor.min())
    return int(quotient_bits // bits) + 1


def _multiples(divisor: Array, rounds: int, bits: int) -> Iterator[Array]:
    headroom = np.finfo(divisor.dtype).maxexp - np.frexp(divisor)[1]
    for index in reversed(range(rounds)):
        yield np.ldexp(divisor, np.minimum(index * bits, headroom))


def _divided_by_computed(b: Builder, x: Tensor, divisor: Tensor, bits: int) -> Tensor:
    spread = scale(b, divisor, 2 ** (bits + 1) + 1)  # Veltkamp's split
    high = b.op("Sub", spread, b.op("Sub", spread, divisor))
    parts = (divisor, high, b.op("Sub", divisor, high))
    quotients = []
    for index in reversed(range(ROUNDS_WITHOUT_BOUNDS)):
        multiple, *halves = (scale(b, part, 2.0 ** (index * bits)) for part in parts)
        x, quotient = _divided_once(b, x, multiple, halves)
        quotients.append(quotient)
    few_digits = Assumption(
        f"comes from a quotient above 2^{ROUNDS_WITHOUT_BOUNDS * bits}",
        lambda value: not (value > 2**bits).any(),
        lambda _, bounds: bounds.high <= 2**bits,
    )
    b.assume(quotients[0], few_digits)
    return x


def _divided_once(
    b: Builder, x: Tensor, divisor: Tensor, halves: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """What is left of `x`, and the quotient."""
    quotient = b.op("Floor", b.op("Div", x, divisor))
    for half in halves or [divisor]:
        x = b.op("Sub", x, b.op("Mul", quotient, half))
    return x, quotient
