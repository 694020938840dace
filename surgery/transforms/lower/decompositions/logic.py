"""Comparisons and choices."""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import as_type, shift, subtract_from
from surgery.rewrite.known import dtype_of
from surgery.transforms.lower.decompositions.table import decomposition

OPPOSITES = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater"}


@decomposition("GreaterOrEqual", "LessOrEqual")
def strictly_or_equal(node: Node, b: Builder) -> Tensor:
    """Unlike the next route, this is false for NaN. Equal takes floats from opset 11."""
    if not is_float(node.inputs[0].dtype) or b.program.opset < 11:
        return not_opposite(node, b)
    strict = b.op(node.op.removesuffix("OrEqual"), *node.inputs)
    return b.op("Or", strict, b.op("Equal", *node.inputs))


@decomposition("GreaterOrEqual", "LessOrEqual")
def not_opposite(node: Node, b: Builder) -> Tensor:
    return b.op("Not", b.op(OPPOSITES[node.op], *node.inputs))


@decomposition("Greater", "Less")
def mirrored(node: Node, b: Builder) -> Tensor:
    return b.op("Less" if node.op == "Greater" else "Greater", *reversed(node.inputs))


@decomposition("Equal")
def equal(node: Node, b: Builder) -> Tensor:
    if dtype_of(node.inputs[0]).kind == "b":
        return b.op("Not", b.op("Xor", *node.inputs))
    return b.op("Not", b.op("Or", b.op("Less", *node.inputs), b.op("Greater", *node.inputs)))


@decomposition("Xor")
def xor(node: Node, b: Builder) -> Tensor:
    return b.op("And", b.op("Or", *node.inputs), b.op("Not", b.op("And", *node.inputs)))


@decomposition("IsNaN")
def is_nan(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Not", b.op("Or", b.op("Less", x, 1), b.op("Greater", x, 0)))


@decomposition("IsInf")
def is_inf(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    if dtype_of(x).kind != "f":
        raise Declined(f"it works on {x.dtype}")
    largest = float(np.finfo(dtype_of(x)).max)
    above = b.op("Greater", x, largest if node.attrs.get("detect_positive", 1) else math.inf)
    below = b.op("Less", x, -largest if node.attrs.get("detect_negative", 1) else -math.inf)
    return b.op("Or", above, below)


@decomposition("Where")
def where(node: Node, b: Builder) -> Tensor:
    condition, x, y = node.inputs
    dtype = dtype_of(x)
    if dtype.kind == "b":
        return b.op("Or", b.op("And", condition, x), b.op("And", b.op("Not", condition), y))
    if dtype.kind not in "fi":
        raise Declined(f"it chooses between values of type {dtype}")
    fixed, mask = condition.value, as_type(b, condition, dtype)
    if any(t.value is not None and np.isinf(t.value).any() for t in (x, y)):
        # Infinity times 0 is NaN, so the other value is pushed down to minus infinity.
        ceiling = b.op("Mul", shift(b, mask, -0.5), math.inf)
        return b.op("Max", b.op("Min", ceiling, x), b.op("Min", b.op("Neg", ceiling), y))
    rest = subtract_from(b, 1, mask) if fixed is None else b.constant(~fixed, dtype)
    return b.op("Add", _product(b, x, mask), _product(b, y, rest))


@decomposition("Bernoulli")
def bernoulli(node: Node, b: Builder) -> Tensor:
    """ONNX's own function body compares the wrong way round."""
    (chance,) = node.inputs
    draw = b.node("RandomUniformLike", chance, seed=node.attrs.get("seed"))
    draw.name = node.name
    return b.cast(b.op("Less", draw.outputs[0], chance), dtype_of(node.outputs[0]))


@decomposition("Clip")
def clip_as_min_and_max(node: Node, b: Builder) -> Tensor:
    """Min comes first where that is the same, because onnx2tf fuses Max then Min back."""
    x = node.inputs[0]
    low, high = node.input(1) or node.attrs.get("min"), node.input(2) or node.attrs.get("max")
    lowest, highest = node.operand(1, "min"), node.operand(2, "max")
    ordered = lowest is not None and highest is not None and lowest <= highest
    steps = [("Min", high), ("Max", low)] if ordered else [("Max", low), ("Min", high)]
    for op, bound in steps:
        if bound is not None:
            x = b.op(op, x, bound)
    return x


@decomposition("Max", "Min")
def extreme(node: Node, b: Builder) -> Tensor:
    best, *others = node.inputs
    if dtype_of(best) not in (np.float32, np.float64, np.int32, np.int64):
        raise Declined(f"onnxruntime has no Where for {best.dtype}")
    for other in others:
        beaten = b.op("Less" if node.op == "Max" else "Greater", best, other)
        best = b.op("Where", beaten, other, best)
    return best


def _product(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.op("Mul", x, y) if x.value is None else b.op("Mul", y, x)
