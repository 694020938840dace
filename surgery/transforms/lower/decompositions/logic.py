"""Comparisons, and what is made of them."""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.rewrite import Builder, Declined
from surgery.rewrite.known import dtype_of
from surgery.transforms.lower.decompositions.table import decomposition
from surgery.transforms.lower.opsets.fit import lacks_broadcasting

OPPOSITES = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater"}


@decomposition("GreaterOrEqual", "LessOrEqual")
def strictly_or_equal(node: Node, b: Builder) -> Tensor:
    """Equal takes floats from opset 11."""
    if not is_float(node.inputs[0].dtype) or b.program.opset < 11:
        return not_opposite(node, b)
    strict = b.op(node.op.removesuffix("OrEqual"), *node.inputs)
    return b.op("Or", strict, b.op("Equal", *node.inputs))


@decomposition("GreaterOrEqual", "LessOrEqual")
def not_opposite(node: Node, b: Builder) -> Tensor:
    return _unless_nan(b, b.op("Not", b.op(OPPOSITES[node.op], *node.inputs)), node)


@decomposition("Greater", "Less")
def mirrored(node: Node, b: Builder) -> Tensor:
    return b.op("Less" if node.op == "Greater" else "Greater", *reversed(node.inputs))


@decomposition("Equal")
def equal(node: Node, b: Builder) -> Tensor:
    if dtype_of(node.inputs[0]).kind == "b":
        return b.op("Not", b.op("Xor", *node.inputs))
    unequal = b.op("Or", b.op("Less", *node.inputs), b.op("Greater", *node.inputs))
    return _unless_nan(b, b.op("Not", unequal), node)


@decomposition("Xor")
def xor(node: Node, b: Builder) -> Tensor:
    return b.op("And", b.op("Or", *node.inputs), b.op("Not", b.op("And", *node.inputs)))


@decomposition("BitwiseNot")
def bitwise_not(node: Node, b: Builder) -> Tensor:
    """A subtraction from the number whose bits are all set."""
    (x,) = node.inputs
    return b.op("Sub", np.array(~np.zeros((), dtype_of(x))), x)


@decomposition("IsNaN")
def is_nan(node: Node, b: Builder) -> Tensor:
    return b.op("Not", _is_number(b, node.inputs[0]))


@decomposition("IsInf")
def is_inf(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    if dtype_of(x).kind != "f":
        raise Declined(f"it works on {x.dtype}")
    largest = float(np.finfo(dtype_of(x)).max)
    above = b.op("Greater", x, largest if node.attrs.get("detect_positive", 1) else math.inf)
    below = b.op("Less", x, -largest if node.attrs.get("detect_negative", 1) else -math.inf)
    return b.op("Or", above, below)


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
    """An opset in which Max and Min do not broadcast has no Where either, so it gets a Clip."""
    x, bound = node.inputs[0], node.inputs[-1].value
    is_number = len(node.inputs) == 2 and bound is not None and not bound.ndim
    if bound is None or not is_number or not lacks_broadcasting(node, b.program.opset):
        return _extreme_by_choosing(node, b)
    if node.op == "Max":
        return b.op("Clip", x, min=float(bound), max=math.inf)
    return b.op("Clip", x, min=-math.inf, max=float(bound))


def _extreme_by_choosing(node: Node, b: Builder) -> Tensor:
    best, *others = node.inputs
    if dtype_of(best) not in (np.float32, np.float64, np.int32, np.int64):
        raise Declined(f"onnxruntime has no Where for {best.dtype}")
    for other in others:
        beaten = b.op("Less" if node.op == "Max" else "Greater", best, other)
        if b.program.bounds_of(other).may_be_nan:
            beaten = b.op("Or", beaten, b.op("Not", _is_number(b, other)))
        best = b.op("Where", beaten, other, best)
    return best


def _is_number(b: Builder, x: Tensor) -> Tensor:
    return b.op("Or", b.op("Less", x, 1), b.op("Greater", x, 0))


def _unless_nan(b: Builder, truth: Tensor, node: Node) -> Tensor:
    """Every comparison with NaN is false."""
    for x in dict.fromkeys(node.inputs):
        if b.program.bounds_of(x).may_be_nan:
            truth = b.op("And", truth, _is_number(b, x))
    return truth
