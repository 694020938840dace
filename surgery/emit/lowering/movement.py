"""Ops that make, reshape or move entries without looking at them."""

import itertools

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.emit.lowering import values
from surgery.emit.lowering.elementwise import absolute
from surgery.emit.lowering.reductions import product
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Value, binary, call, constant, count_to, scalar


@lowers("Shape")
def _shape(op: Op) -> Value:
    shape = op.inputs[0].sizes()
    return shape.slice_axis(0, op.attrs.get("start", 0), op.attrs.get("end", values.LARGEST_INT))


@lowers("Reshape")
def _reshape(op: Op) -> Value:
    shape = op.operand(1, "shape") or op.inputs[1]
    return call("reshape", op.inputs[0], shape, not op.attrs.get("allowzero"))


@lowers("Flatten")
def _flatten(op: Op) -> Value:
    x, axis = op.inputs[0], op.attrs.get("axis", 1)
    shape = x.sizes()
    sides = shape.slice_axis(0, end=axis), shape.slice_axis(0, start=axis)
    return x.reshape(values.concat(0, *map(product, sides)))


@lowers("Squeeze")
def _squeeze(op: Op) -> Value:
    x, axes = op.inputs[0], np.ravel(op.setting(1, "axes", [])).tolist()
    return x.squeeze(axes, like=x) if axes else call("squeeze_all", x)


@lowers("Unsqueeze")
def _unsqueeze(op: Op) -> Value:
    x, axes = op.inputs[0], np.ravel(op.setting(1, "axes")).tolist()
    if len(axes) > 1:
        axes = sorted(axis % (x.rank + len(axes)) for axis in axes)
    for axis in axes:
        x = call("unsqueeze", x, axis)
    return x


@lowers("Transpose")
def _transpose(op: Op) -> Value:
    x = op.inputs[0]
    return x.transpose(op.attrs.get("perm") or range(x.rank)[::-1])


@lowers("Expand")
def _expand(op: Op) -> Value:
    return call("expand", *op.inputs)


@lowers("ConstantOfShape")
def _constant_of_shape(op: Op) -> Value:
    return call("expand", constant(np.ravel(op.attrs.get("value", 0.0))[0]), op.inputs[0])


@lowers("Concat")
def _concat(op: Op) -> Value:
    return values.concat(op.attrs["axis"], *op.inputs)


@lowers("Slice")
def _slice(op: Op) -> Value:
    x, starts, ends = op.inputs[0], op.operand(1, "starts"), op.operand(2, "ends")
    assert starts and ends
    steps, axes = op.operand(4), op.setting(3, "axes")
    for index, axis in enumerate(range(_length(starts)) if axes is None else axes):
        step = _entry(steps, index) if steps else 1
        x = x.slice_axis(axis, _entry(starts, index), _entry(ends, index), step)
    return x


@lowers("Split")
def _split(op: Op) -> list[Value]:
    x, axis, count = op.inputs[0], op.attrs.get("axis", 0), len(op.node.outputs)
    if given := op.operand(1, "split"):
        sizes = [given.entry(index) for index in range(count)]
    else:
        sizes = [(x.size_along(axis) + (count - 1)) / count] * count
    edges = [constant(0), *itertools.accumulate(sizes)]
    return [x.slice_axis(axis, start, end) for start, end in itertools.pairwise(edges)]


@lowers("Tile")
def _tile(op: Op) -> Value:
    x, repeats = op.inputs
    for axis in range(_length(repeats)):
        times, size = repeats.entry(axis), op.inputs[0].size_along(axis)
        if scalar(times) != 1:
            x = call("gather", x, _wrapped(count_to(size * times), size), axis)
    return x


@lowers("Pad")
def _pad(op: Op) -> Value:
    x, pads, mode = op.inputs[0], op.operand(1, "pads"), op.attrs.get("mode", "constant")
    assert pads
    axes = op.setting(3, "axes") or range(x.rank)
    value = op.operand(2, "value") or constant(0, x.kind)
    for index, axis in enumerate(axes):
        before, after = pads.entry(index), pads.entry(index + len(axes))
        if scalar(before) == scalar(after) == 0:
            continue
        if mode == "constant":
            x = call("pad", x, axis, scalar(before), scalar(after), value)
        else:
            size = op.inputs[0].size_along(axis)
            start, end = binary("maximum", -before, 0), binary("minimum", size + after, size)
            positions = count_to(size + before + after) - before - start
            x = call("gather", x, BORDERS[mode](positions, end - start) + start, axis)
    return x


@lowers("Range")
def _range(op: Op) -> Value:
    start, limit, step = (x if x.shape == () else x.reshape([]) for x in op.inputs)
    if start.kind == "float":
        count = values.unary("round_up", (limit - start) / step).cast("int")
    else:
        count = (limit - start + (step - step.clip(-1, 1))) / step
    return count_to(count).cast(start.kind) * step + start


@lowers("Trilu")
def _triangle(op: Op) -> Value:
    x, offset = op.inputs[0], op.operand(1) or constant(0)
    side = "greater_or_equal" if op.attrs.get("upper", 1) else "less_or_equal"
    return values.where(binary(side, _diagonals(x), offset), x, 0)


@lowers("EyeLike")
def _eye(op: Op) -> Value:
    ones = binary("equal", _diagonals(op.inputs[0]), op.attrs.get("k", 0))
    return ones.cast(values.kind_of(op.node.outputs[0].dtype))


def _diagonals(x: Value) -> Value:
    """Column less row, for each entry of the last two axes."""
    return count_to(x.size_along(-1)) - call("unsqueeze", count_to(x.size_along(-2)), 1)


def _wrapped(positions: Value, size: Value) -> Value:
    return binary("remainder", positions, binary("maximum", size, 1))


def _reflected(positions: Value, size: Value) -> Value:
    last = size - 1
    return last - absolute(_wrapped(positions, last * 2) - last)


BORDERS = {
    "edge": lambda positions, size: positions.clip(0, size - 1),
    "reflect": _reflected,
    "wrap": _wrapped,
}


def _length(sizes: Value) -> int:
    if not sizes.shape or not isinstance(sizes.shape[0], int):
        raise SurgeryError(f'the length of "{sizes.name}" is not known')
    return sizes.shape[0]


def _entry(sizes: Value, index: int) -> Value:
    return sizes if sizes.shape == (1,) else sizes.entry(index)
