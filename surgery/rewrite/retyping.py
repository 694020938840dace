"""A node on integers or booleans, computed in another type between casts."""

import bisect
from collections.abc import Mapping

import numpy as np
from onnx.defs import get_schema

from surgery.core.graph import DType, Node, Tensor, is_float
from surgery.core.graph.ops import COMPARISONS
from surgery.core.values.bounds import Bounds
from surgery.core.values.conditions import within
from surgery.core.values.op_bounds import RULES
from surgery.rewrite.blocks import as_type, variant
from surgery.rewrite.builder import Builder
from surgery.rewrite.node_rewrite import Declined

# Every whole number up to this size has a value of its own in the type.
LARGEST_EXACT = {"float32": 2**24, "float64": 2**53, "int32": 2**31 - 1}
# By op, the op whose result is the largest number met on the way.
LARGEST_ON_THE_WAY = {
    **{op: op for op in ("Abs", "Add", "CumSum", "Gemm", "MatMul", "Mul", "Neg", "PRelu", "Pow")},
    **{op: op for op in ("ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Sub", "Sum")},
    "ReduceL2": "ReduceSumSquare",
    "ReduceMean": "ReduceSum",
}


def data_inputs(node: Node) -> list[int]:
    """The positions of the values that a node works on, and not of its sizes, axes or indices."""
    types = [parameter.type_str for parameter in get_schema(node.op).inputs]
    if len(types) == 1 or node.op == "Pow":  # an exponent has a type of its own
        return list(range(len(node.inputs)))
    data_type = types[1] if node.op == "Where" else types[0]
    return [index for index, name in enumerate(types) if name == data_type and node.input(index)]


def compute_in(
    b: Builder, node: Node, dtype: DType, data: Mapping[int, Tensor] | None = None
) -> list[Tensor]:
    """The node's results, in their own types. `data` gives the inputs to convert, by position."""
    data = data or {index: node.inputs[index] for index in data_inputs(node)}
    inputs = [_converted(b, data[i], dtype) if i in data else x for i, x in enumerate(node.inputs)]
    results = variant(b, node, *inputs)
    assume_exact_in(b, node, dtype, data)
    if node.op in ("Einsum", "ReduceLogSum"):  # no integer stands for the logarithm of 0
        b.assume(results[0], within(1 - LARGEST_EXACT[dtype.name], LARGEST_EXACT[dtype.name] - 1))
    if node.op == "Pow" and dtype == np.float32 and not is_float(node.inputs[1].dtype):
        results = [b.op("Round", *results)]  # a GPU's 3 ** 2 may be 8.999999
    if node.op == "ReduceMax" and node.inputs[0].dtype == bool and not node.inputs[0].size:
        results = [b.op("Relu", *results)]  # of no entries it is -inf, which would cast to True
    pairs = zip(results, node.outputs, strict=True)
    return [new if old.dtype is None else _restored(b, new, old.dtype) for new, old in pairs]


def assume_exact_in(b: Builder, node: Node, dtype: DType, data: Mapping[int, Tensor]) -> None:
    """Declare how large the node's integers may be, if `dtype` is to hold them and its result."""
    integers = {i: x for i, x in data.items() if not is_float(node.inputs[i].dtype)}
    most = LARGEST_EXACT[dtype.name]
    if node.op in LARGEST_ON_THE_WAY and node.outputs[0].dtype in (np.int32, np.uint32):
        most = min(most, LARGEST_EXACT["int32"])  # a cast from float64 would not wrap around
    wraps_alike = dtype.kind == "i" and all(
        np.can_cast(node.inputs[index].dtype or np.int64, dtype) for index in integers
    )
    if wraps_alike or (is_float(dtype) and _survives_rounding(b, node, most)):
        return
    bounds = [b.program.bounds_of(data.get(i, x)) for i, x in enumerate(node.inputs)]
    computed = [index for index, x in integers.items() if x.value is None]

    def overflows(limit: int) -> bool:
        held = [_limited(x, limit) if index in computed else x for index, x in enumerate(bounds)]
        with np.errstate(all="ignore"):
            result = RULES[LARGEST_ON_THE_WAY[node.op]](node, *held)
        return result is None or not result.within(-most, most)

    limit = most
    if node.op in LARGEST_ON_THE_WAY and overflows(most):
        limit = max(bisect.bisect_left(range(most), True, key=overflows) - 1, 0)
    lowest = -limit - 1 if limit == most and dtype.kind == "i" else -limit
    for index in computed:
        b.assume(integers[index], within(lowest, limit))


def _limited(x: Bounds, limit: int) -> Bounds:
    return x._replace(low=min(max(x.low, -limit), limit), high=max(min(x.high, limit), -limit))


def _survives_rounding(b: Builder, node: Node, most: int) -> bool:
    """Rounding keeps a large number on its side of a small one."""
    small = node.inputs if node.op in COMPARISONS else []
    if node.op in ("Clip", "Max", "Min"):
        small = [*node.outputs]
    return any(b.program.bounds_of(x).within(1 - most, most - 1) for x in small)


def _restored(b: Builder, x: Tensor, dtype: DType) -> Tensor:
    """A cast from a float need not wrap around, but one from an integer does."""
    if is_float(x.dtype) and dtype.kind in "iu" and dtype.itemsize < 4:
        limits = np.iinfo(dtype)
        if not b.program.bounds_of(x).within(limits.min, limits.max):
            x = b.cast(x, np.int32)
    return b.cast(x, dtype)


def _converted(b: Builder, x: Tensor, dtype: DType) -> Tensor:
    new = as_type(b, x, dtype)
    # Nothing is wider than float64, and exporters write "no limit" as the largest int64.
    if x.value is None or new.value is None or is_float(x.dtype) or dtype == np.float64:
        return new
    with np.errstate(invalid="ignore"):
        restored = new.value.astype(x.value.dtype)
    if np.any(restored != x.value) or np.any((new.value < 0) != (x.value < 0)):
        raise Declined(f'"{x.name}" holds numbers that are too large for {dtype}')
    return new
