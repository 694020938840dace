"""Resize, as gathers along one axis at a time. Masks are often enlarged after NMS."""

from functools import partial
from types import SimpleNamespace

from surgery.core.base.errors import SurgeryError
from surgery.core.graph.ops import RESIZES
from surgery.emit.lowering.elementwise import absolute
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Value, binary, call, count_to, unary, where
from surgery.rewrite.resampling import FULL_RESIZE_SINCE, Resampling

DEFAULTS = {"antialias": 0, "exclude_outside": 0, "keep_aspect_ratio_policy": "stretch"}
# What `Resampling` asks of NumPy, for values that are computed at run time.
HOST_MATH = SimpleNamespace(
    abs=absolute,
    ceil=partial(unary, "round_up"),
    equal=partial(binary, "equal"),
    floor=partial(unary, "round_down"),
    less=partial(binary, "less"),
    maximum=partial(binary, "maximum"),
    where=where,
)


@lowers(*RESIZES)
def _resize(op: Op) -> Value:
    for name, default in DEFAULTS.items():
        if op.attrs.get(name, default) != default:
            raise SurgeryError(f"it sets {name}")
    x = source = op.inputs[0]
    resampling, shape = Resampling.of(op.node, op.opset), op.node.outputs[0].shape
    sizes = op.operand(3) if resampling.sizes else None
    scales = op.operand(1 if op.opset < FULL_RESIZE_SINCE else 2, "scales")
    for index, axis in enumerate(resampling.named_axes):
        before = source.size_along(axis).cast("float")
        if sizes:
            if shape and source.shape and shape[axis] == source.shape[axis]:
                continue
            after = sizes.entry(index).cast("float")
            factor = after / before
        else:
            assert scales
            factor = scales.entry(index)
            if factor.data == 1:
                continue
            after = unary("round_down", before * factor)
        positions = count_to(after.cast("int")).cast("float")
        at = resampling.sources(HOST_MATH, positions, before, after, factor)
        if resampling.mode == "nearest":
            x = _take(x, axis, resampling.nearest(HOST_MATH, at, factor), before)
            continue
        x, along_axis = x.cast("float"), [-1] + [1] * (source.rank - 1 - axis)
        first, *others = (
            _take(x, axis, entries, before) * weights.reshape(along_axis)
            for entries, weights in resampling.neighbours(HOST_MATH, at)
        )
        x = sum(others, first)
    return x.cast(source.kind)


def _take(x: Value, axis: int, entries: Value, size: Value) -> Value:
    return call("gather", x, entries.clip(0, size - 1).cast("int"), axis)
