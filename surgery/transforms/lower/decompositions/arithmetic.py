"""Elementwise arithmetic."""

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.values.conditions import FINITE, NOT_NAN, Assumption
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import (
    chain,
    filled_like,
    indicator,
    scale,
    shift,
)
from surgery.rewrite.known import dtype_of, value_of
from surgery.transforms.lower.decompositions.table import decomposition

HIGHEST_UNROLLED_POWER = 16
# Unlike a negative number's, its fractional powers are not NaN.
NOT_MINUS_INFINITY = Assumption(
    "holds minus infinity",
    lambda value: not np.isneginf(value).any(),
    lambda _, bounds: not bounds.allows(-np.inf),
)


@decomposition("Sum", "Mean")
def total(node: Node, b: Builder) -> Tensor:
    summed = chain(b, "Add", node.inputs)
    return scale(b, summed, 1 / len(node.inputs) if node.op == "Mean" else 1)


@decomposition("Neg")
def negate(node: Node, b: Builder) -> Tensor:
    return scale(b, node.inputs[0], -1)


@decomposition("Abs")
def absolute(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return x if dtype_of(x).kind == "u" else b.op("Max", x, b.op("Neg", x))


@decomposition("Reciprocal")
def reciprocal(node: Node, b: Builder) -> Tensor:
    return b.op("Div", 1, node.inputs[0])


@decomposition("Sign")
def sign(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    b.assume(x, NOT_NAN)
    return b.op("Sub", indicator(b, "Greater", x, 0), indicator(b, "Less", x, 0))


@decomposition("Ceil")
def ceil(node: Node, b: Builder) -> Tensor:
    return b.op("Neg", b.op("Floor", b.op("Neg", node.inputs[0])))


@decomposition("Round")
def round_half_to_even(node: Node, b: Builder) -> Tensor:
    """Above an odd number, the threshold for rounding up is the float just below one half."""
    (x,) = node.inputs
    half = dtype_of(x).type(0.5)
    below = b.op("Floor", x)
    odd = b.op("Sub", below, scale(b, b.op("Floor", scale(b, below, 0.5)), 2))
    threshold = shift(b, scale(b, odd, np.nextafter(half, half - half) - half), 0.5)
    return b.op("Add", below, indicator(b, "Greater", b.op("Sub", x, below), threshold))


@decomposition("Pow")
def power(node: Node, b: Builder) -> Tensor:
    base, exponent = node.inputs
    if exponent.value is None and is_float(base.dtype) and np.all(value_of(base) > 0):
        rate = np.log(value_of(base))
        if not rate.all():
            b.assume(exponent, FINITE)  # 1 to any power is 1, and 0 times infinity is NaN
        return b.op("Exp", b.op("Mul", b.cast(exponent, dtype_of(base)), np.asarray(rate)))
    if value_of(exponent).size != 1 or base.shape != node.outputs[0].shape:
        raise Declined("it has several exponents")
    number = value_of(exponent).item()
    whole, fraction = divmod(abs(number), 1)
    if not is_float(base.dtype) and (number < 0 or fraction):
        raise Declined(f"it raises integers to the power {number}")
    if fraction:
        b.assume(base, NOT_MINUS_INFINITY)
    if fraction not in (0, 0.5):
        return b.op("Exp", scale(b, b.op("Log", base), number))
    if whole > HIGHEST_UNROLLED_POWER:
        raise Declined(f"its exponent is beyond {HIGHEST_UNROLLED_POWER}")
    factors = [base] * int(whole)
    if fraction:
        factors.append(b.op("Sqrt", base))
    product = chain(b, "Mul", factors) if factors else filled_like(b, base, 1)
    return b.op("Reciprocal", product) if number < 0 else product


@decomposition("Tan")
def tangent(node: Node, b: Builder) -> Tensor:
    return b.op("Div", b.op("Sin", *node.inputs), b.op("Cos", *node.inputs))


@decomposition("Cosh", "Sinh")
def hyperbolic(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    limit = float(np.log(np.finfo(dtype_of(x)).max)) - 1
    if b.program.bounds_of(x).within(-limit, limit):
        cosh = scale(b, b.op("Add", b.op("Exp", x), b.op("Exp", b.op("Neg", x))), 0.5)
    else:  # exp(x) overflows before half of it does
        half = scale(b, x, 0.5)
        roots = b.op("Exp", half), b.op("Exp", b.op("Neg", half))
        cosh = b.op("Add", *(b.op("Mul", scale(b, root, 0.5), root) for root in roots))
    return cosh if node.op == "Cosh" else b.op("Mul", cosh, b.op("Tanh", x))


@decomposition("CastLike")
def cast_like(node: Node, b: Builder) -> Tensor:
    return b.cast(node.inputs[0], dtype_of(node.inputs[1]))
