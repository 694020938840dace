"""Ops that pick entries by their values or by indices."""

import math

from surgery.core.base.errors import SurgeryError
from surgery.emit.lowering import values
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Function, Value, binary, call, count_to, scalar

SCATTER_FUNCTIONS = {
    "none": "replace",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


@lowers("Gather", "GatherElements")
def _gather(op: Op) -> Value:
    kernel = "gather" if op.name == "Gather" else "gather_elements"
    return call(kernel, *op.inputs, op.attrs.get("axis", 0))


@lowers("GatherND")
def _gather_nd(op: Op) -> Value:
    return call("gather_nd", *op.inputs, op.attrs.get("batch_dims", 0))


@lowers("Scatter", "ScatterElements", "ScatterND")
def _scatter(op: Op) -> Value:
    reduction = op.attrs.get("reduction", "none")
    if reduction not in SCATTER_FUNCTIONS:
        raise SurgeryError(f"its reduction is {reduction}")
    combine = Function(SCATTER_FUNCTIONS[reduction], op.inputs[0].kind)
    if op.name == "ScatterND":
        return call("scatter_nd", combine, *op.inputs)
    return call("scatter_elements", combine, *op.inputs, op.attrs.get("axis", 0))


@lowers("NonZero")
def _nonzero(op: Op) -> Value:
    x = op.inputs[0]
    return call("nonzero", x if x.kind == "int" else binary("equal", binary("equal", x, 0), 0))


@lowers("Compress")
def _compress(op: Op) -> Value:
    x, condition = op.inputs
    x = x if "axis" in op.attrs else x.reshape([-1])
    positions = call("squeeze", call("nonzero", condition), 0)
    return call("gather", x, positions, op.attrs.get("axis", 0))


@lowers("OneHot")
def _one_hot(op: Op) -> Value:
    indices, depth, levels = op.inputs
    indices, depth = indices.cast("int"), depth.cast("int").reshape([])
    axis, off, on = op.attrs.get("axis", -1), levels.entry(0), levels.entry(1)
    later_axes = -axis - 1 if axis < 0 else op.inputs[0].rank - axis
    classes = count_to(depth).reshape([-1] + [1] * later_axes)
    indices = values.where(binary("less", indices, 0), indices + depth, indices)
    return values.where(binary("equal", call("unsqueeze", indices, axis), classes), on, off)


@lowers("TopK")
def _top_k(op: Op) -> list[Value]:
    x, axis, k = op.inputs[0], op.attrs.get("axis", -1), op.operand(1, "k")
    assert k
    keys = _sort_keys(x, op.attrs.get("largest", 1))
    positions = call("top_k", keys, axis, scalar(k), kind="int")
    return [call("gather_elements", x, positions, axis), positions]


@lowers("ArgMax", "ArgMin")
def _arg_best(op: Op) -> Value:
    x, axis = op.inputs[0], op.attrs.get("axis", 0)
    keys = _sort_keys(x, op.name == "ArgMax")
    if op.attrs.get("select_last_index"):
        best = x.size_along(axis) - 1 - call("top_k", keys.flip(axis), axis, 1, kind="int")
    else:
        best = call("top_k", keys, axis, 1, kind="int")
    return best if op.attrs.get("keepdims", 1) else call("squeeze", best, axis)


@lowers("NonMaxSuppression")
def _non_max_suppression(op: Op) -> Value:
    defaults = {2: 0, 3: 0.0, 4: math.nan}
    limits = (scalar(op.operand(index) or default) for index, default in defaults.items())
    centred = bool(op.attrs.get("center_point_box"))
    return call("non_max_suppression", *op.inputs[:2], *limits, centred, kind="int")


def _sort_keys(x: Value, largest: bool) -> Value:
    keys = x if x.kind == "float" else values.unary("to_sort_key", x)
    return keys if largest else -keys
