"""Quantised ops, as float arithmetic that rounds in the same places."""

import math

import ml_dtypes
import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.values.conditions import FINITE, NOT_NAN, within
from surgery.core.values.op_bounds import LONGEST_AXIS
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import as_type, clip, spread, take
from surgery.rewrite.known import dtype_of, from_front, rank_of, shape_of, size_of
from surgery.transforms.lower.decompositions.table import decomposition

UINT8_STEPS = 255


@decomposition("QuantizeLinear")
def quantise(node: Node, b: Builder) -> Tensor:
    dtype = dtype_of(node.outputs[0])
    if "int" not in dtype.name:
        raise Declined(f"it rounds to {dtype}, which is no integer type")
    x, step, zero = node.inputs[0], node.inputs[1], node.input(2)
    b.assume(x, NOT_NAN)
    levels: Tensor = b.op("Round", b.op("Div", b.cast(x, np.float32), _per_entry(node, b, step)))
    if zero and not _is_zero(zero):
        levels = b.op("Add", levels, _per_entry(node, b, zero))
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return b.cast(clip(b, levels, limits.min, limits.max), dtype)


@decomposition("DequantizeLinear")
def dequantise(node: Node, b: Builder) -> Tensor:
    x, step, zero = node.inputs[0], node.inputs[1], node.input(2)
    dtype = dtype_of(node.outputs[0])
    levels = _centred(b, x, zero and _per_entry(node, b, zero))
    steps = _per_entry(node, b, step)
    if levels.value is not None and steps.value is not None:
        return b.constant(levels.value * steps.value, dtype)
    return b.cast(b.op("Mul", levels, steps), dtype)


@decomposition("DynamicQuantizeLinear")
def quantise_dynamically(node: Node, b: Builder) -> Results:
    (x,) = node.inputs
    b.assume(x, FINITE)
    low = b.op("Min", b.op("ReduceMin", x, keepdims=0), 0)
    high = b.op("Max", b.op("ReduceMax", x, keepdims=0), 0)
    span = b.op("Sub", high, low)
    flat = b.cast(b.op("Not", b.op("Greater", span, 0)), np.float32)  # all zeros get a step of 1
    step = b.op("Add", b.op("Div", span, UINT8_STEPS), flat)
    step = b.op("Max", step, float(np.finfo(np.float32).tiny))  # the division may underflow
    zero = b.op("Round", clip(b, b.op("Neg", b.op("Div", low, step)), 0, UINT8_STEPS))
    levels = b.op("Add", b.op("Round", b.op("Div", x, step)), zero)
    return [b.cast(clip(b, levels, 0, UINT8_STEPS), np.uint8), step, b.cast(zero, np.uint8)]


@decomposition("ConvInteger", "MatMulInteger")
def integer_product(node: Node, b: Builder) -> Tensor:
    total = _product(node, b, node.inputs[1], node.input(3))
    if total.producer and not _only_becomes_float(node.outputs[0], b):
        _assume_small_sums(b, total.producer)
    return b.cast(total, np.int32)


def _only_becomes_float(x: Tensor, b: Builder) -> bool:
    """Then the original rounds a large sum as well."""
    return x not in b.program.graph.outputs and all(
        (node.op == "Cast" and is_float(node.outputs[0].dtype))
        or node.op == "DequantizeLinear"
        or (node.op == "Add" and _only_becomes_float(node.outputs[0], b))
        for node in x.consumers
    )


def _assume_small_sums(b: Builder, product: Node) -> None:
    levels, weights = product.inputs[:2]
    rank = rank_of(weights)
    axes = tuple(range(1, rank)) if product.op == "Conv" else (max(rank - 2, 0),)
    if (values := weights.value) is not None:
        gain = np.abs(values).sum(axes, np.float64).max(initial=1)
    else:
        sizes = (shape_of(weights)[axis] for axis in axes)
        count = math.prod(size if isinstance(size, int) else LONGEST_AXIS for size in sizes)
        gain = max(count * b.program.bounds_of(weights).magnitude, 1)
    limit = int(2**24 // gain)
    b.assume(levels, within(-limit, limit))


@decomposition("QLinearConv", "QLinearMatMul")
def requantised_product(node: Node, b: Builder) -> Tensor:
    _, x_step, _, weights, w_step, w_zero, y_step, y_zero = node.inputs[:8]
    total = _product(node, b, weights, w_zero)
    x_step, w_step, y_step = (_floats(b, step) for step in (x_step, w_step, y_step))
    ratio: Tensor = b.op("Div", b.op("Mul", _by_row(b, x_step), w_step), y_step)
    if "Conv" in node.op and ratio.size != 1:
        ratio = spread(b, ratio, 1, rank_of(weights))
    levels = b.op("Add", b.op("Round", b.op("Mul", total, ratio)), _floats(b, y_zero))
    limits = np.iinfo(dtype_of(y_zero))
    return b.cast(clip(b, levels, limits.min, limits.max), dtype_of(y_zero))


def _product(node: Node, b: Builder, weights: Tensor, w_zero: Tensor | None) -> Tensor:
    """Whole numbers multiply and add exactly in float32, until a sum passes 2^24."""
    x, x_zero, bias = node.inputs[0], node.input(2), node.input(8)
    left = _centred(b, x, x_zero and _by_row(b, _floats(b, x_zero)))
    w_zero = w_zero and _floats(b, w_zero)
    if "MatMul" in node.op:
        return b.op("MatMul", left, _centred(b, weights, w_zero))
    kernel = _centred(b, weights, w_zero and spread(b, w_zero, 0, rank_of(weights)))
    return b.op("Conv", left, kernel, bias and _floats(b, bias), **node.attrs)


def _floats(b: Builder, x: Tensor) -> Tensor:
    return as_type(b, x, np.float32)


def _by_row(b: Builder, x: Tensor) -> Tensor:
    return spread(b, x, 0, 2) if x.rank == 1 and x.size != 1 else x


def _is_zero(x: Tensor) -> bool:
    return x.value is not None and not x.value.astype(np.float32).any()


def _centred(b: Builder, x: Tensor, zero: Tensor | None) -> Tensor:
    levels = _floats(b, x)
    if zero is None or _is_zero(zero):
        return levels
    if levels.value is not None and zero.value is not None:
        return b.constant(levels.value - zero.value)
    return b.op("Sub", levels, zero)


def _per_entry(node: Node, b: Builder, parameter: Tensor) -> Tensor:
    """A step or a zero point as floats that broadcast against the node's first input."""
    x, values = node.inputs[0], _floats(b, parameter)
    if parameter.size == 1:
        return values if values.value is None else b.constant(values.value.reshape(()))
    axis = from_front(node.attrs.get("axis", 1), x)
    block = node.attrs.get("block_size")
    if not block:
        return spread(b, values, axis, rank_of(x))
    blocks = np.arange(size_of(x, axis)) // block
    if values.value is None:
        return take(b, values, axis, blocks)
    return b.constant(values.value.take(blocks, axis))
