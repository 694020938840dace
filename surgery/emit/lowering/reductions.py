"""Ops that combine the entries along an axis."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.emit.lowering.elementwise import absolute
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Function, Value, binary, call, constant, unary

INITIAL = {"add": 0, "multiply": 1, "maximum": -math.inf, "minimum": math.inf}


def reduce(name: str, x: Value, axes: list[int]) -> Value:
    """The axes stay, with size 1."""
    for axis in axes:
        x = call("reduce", Function(name, x.kind), x, axis, constant(INITIAL[name], x.kind))
    return x


def product(sizes: Value) -> Value:
    return reduce("multiply", sizes, [0])


def _mean(x: Value, axes: list[int]) -> Value:
    count = math.prod((x.size_along(axis) for axis in axes[1:]), start=x.size_along(axes[0]))
    return reduce("add", x, axes) / binary("maximum", count, 1).cast(x.kind)


def _log_sum_exp(x: Value, axes: list[int]) -> Value:
    top = reduce("maximum", x, axes)
    return unary("logarithm", reduce("add", unary("exponential", x - top), axes)) + top


def _length(x: Value, axes: list[int]) -> Value:
    return unary("square_root", reduce("add", x * x, axes).cast("float")).cast(x.kind)


REDUCTION_FORMULAS: dict[str, Callable[[Value, list[int]], Value]] = {
    "ReduceL1": lambda x, axes: reduce("add", absolute(x), axes),
    "ReduceL2": _length,
    "ReduceLogSum": lambda x, axes: unary("logarithm", reduce("add", x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(reduce, "maximum"),
    "ReduceMean": _mean,
    "ReduceMin": partial(reduce, "minimum"),
    "ReduceProd": partial(reduce, "multiply"),
    "ReduceSum": partial(reduce, "add"),
    "ReduceSumSquare": lambda x, axes: reduce("add", x * x, axes),
}


@lowers(*REDUCTION_FORMULAS)
def _reduce(op: Op) -> Value:
    x, reduction = op.inputs[0], REDUCTION_FORMULAS[op.name]
    axes = np.ravel(op.setting(1, "axes", [])).tolist()
    keep = op.attrs.get("keepdims", 1)
    if axes:
        result = reduction(x, axes) if keep else reduction(x, axes).squeeze(axes, like=x)
    elif op.attrs.get("noop_with_empty_axes"):
        result = call("squeeze", reduction(call("unsqueeze", x, 0), [0]), 0)
    else:
        result = reduction(x.reshape([-1]), [0]).reshape([1] * x.rank if keep else [])
    dtype = op.node.inputs[0].dtype
    if dtype == np.bool_:  # an empty axis leaves the largest or smallest integer
        return binary("greater", result, 0)
    if (
        dtype is not None and dtype in (np.int8, np.uint8) and op.name in ("ReduceMax", "ReduceMin")
    ):  # likewise
        return result.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return result


@lowers("Softmax", "LogSoftmax")
def _softmax(op: Op) -> Value:
    x = op.inputs[0]
    axes = [op.attrs.get("axis", -1)]
    if op.opset < 13:
        axes = list(range(op.attrs.get("axis", 1) % x.rank, x.rank))
    shifted = x - reduce("maximum", x, axes)
    powers = unary("exponential", shifted)
    total = reduce("add", powers, axes)
    return powers / total if op.name == "Softmax" else shifted - unary("logarithm", total)


@lowers("CumSum")
def _cumulative_sum(op: Op) -> Value:
    x, axis = op.inputs[0], int(np.ravel(op.setting(1, "axis"))[0])
    x = x.flip(axis) if op.attrs.get("reverse") else x
    if op.attrs.get("exclusive"):
        x = call("pad", x, axis, 1, -1, constant(0, x.kind))
    x = call("accumulate", Function("add", x.kind), x, axis)
    return x.flip(axis) if op.attrs.get("reverse") else x


@lowers("Size")
def _size(op: Op) -> Value:
    return product(op.inputs[0].sizes()).reshape([])


@lowers("MatMul")
def _matmul(op: Op) -> Value:
    a, b = op.inputs
    left = call("unsqueeze", a, 0) if a.rank == 1 else a
    right = call("unsqueeze", b, 1) if b.rank == 1 else b
    if a.kind == "float":
        result = call("matmul", left, right)
    else:
        terms = call("unsqueeze", left, -1) * call("unsqueeze", right, -3)
        result = call("squeeze", reduce("add", terms, [-2]), -2)
    result = call("squeeze", result, -2) if a.rank == 1 else result
    return call("squeeze", result, -1) if b.rank == 1 else result


@lowers("Gemm")
def _gemm(op: Op) -> Value:
    if any(x.shape is not None and x.rank != 2 for x in op.inputs[:2]):
        raise SurgeryError("its operands are not matrices")
    a, b = (
        x.transpose([1, 0]) if op.attrs.get(flag) else x
        for x, flag in zip(op.inputs, ("transA", "transB"), strict=False)
    )
    result = call("matmul", a, b) * op.attrs.get("alpha", 1)
    bias = op.operand(2)
    return result + bias * op.attrs.get("beta", 1) if bias else result
