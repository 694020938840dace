"""Resize, as gathers along one axis at a time. Masks are often enlarged after NMS."""

from surgery.core.base.errors import SurgeryError
from surgery.emit.lowering.elementwise import absolute
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import (
    Value,
    binary,
    call,
    cast,
    clip,
    count_to,
    entry,
    reshape,
    size_along,
    unary,
    where,
)

DEFAULTS = {"antialias": 0, "exclude_outside": 0, "keep_aspect_ratio_policy": "stretch"}


@lowers("Resize", "Upsample")
def _resize(op: Op) -> Value:
    for name, default in DEFAULTS.items():
        if op.attrs.get(name, default) != default:
            raise SurgeryError(f"it sets {name}")
    x = source = op.inputs[0]
    sizes, scales = op.operand(3), op.operand(1 if op.opset < 11 else 2, "scales")
    shape = op.node.outputs[0].shape
    for index, axis in enumerate(op.attrs.get("axes", range(source.rank))):
        old = cast(size_along(source, axis), "float")
        if sizes and sizes.shape != (0,):
            if shape and source.shape and shape[axis] == source.shape[axis]:
                continue
            new = cast(entry(sizes, index), "float")
            scale = new / old
        else:
            assert scales
            scale = entry(scales, index)
            if scale.data == 1:
                continue
            new = unary("round_down", old * scale)
        later_axes = source.rank - 1 - axis % source.rank
        x = _sample(op, x, axis, _coordinates(op, old, new, scale), old - 1, later_axes)
    return cast(x, source.kind)


def _coordinates(op: Op, old: Value, new: Value, scale: Value) -> Value:
    """Where each new entry lies among the old ones."""
    positions = cast(count_to(cast(new, "int")), "float")
    default = "asymmetric" if op.opset < 11 else "half_pixel"
    mode = op.attrs.get("coordinate_transformation_mode", default)
    centred = (positions + 0.5) / scale - 0.5
    formulas = {
        "align_corners": positions * (old - 1) / binary("maximum", new - 1, 1),
        "asymmetric": positions / scale,
        "half_pixel": centred,
        "half_pixel_symmetric": old / 2 * (1 - new / (old * scale)) + centred,
        "pytorch_half_pixel": where(binary("greater", new, 1), centred, 0),
        "tf_half_pixel_for_nn": (positions + 0.5) / scale,
    }
    if mode not in formulas:
        raise SurgeryError(f"its coordinate mode is {mode}")
    return formulas[mode]


def _sample(op: Op, x: Value, axis: int, at: Value, last: Value, later_axes: int) -> Value:
    def take(source: Value, positions: Value) -> Value:
        return call("gather", source, cast(clip(positions, 0, last), "int"), axis)

    mode = op.attrs.get("mode", "nearest")
    if mode == "nearest":
        return take(x, _nearest(op, at, last))
    x, below = cast(x, "float"), unary("round_down", at)
    terms = []
    for offset in (-1, 0, 1, 2) if mode == "cubic" else (0, 1):
        distance = absolute(at - below - offset)
        weight = _cubic(op, distance) if mode == "cubic" else 1 - distance
        terms.append(take(x, below + offset) * reshape(weight, [-1] + [1] * later_axes))
    return sum(terms[1:], terms[0])


def _nearest(op: Op, at: Value, last: Value) -> Value:
    if op.opset < 11:  # onnxruntime rounds up when it shrinks an axis, and down when it enlarges
        shrinks = binary("less_or_equal", cast(size_along(at, 0), "float"), last)
        return where(shrinks, unary("round_up", at), unary("round_down", at))
    return {
        "ceil": unary("round_up", at),
        "floor": unary("round_down", at),
        "round_prefer_ceil": unary("round_down", at + 0.5),
        "round_prefer_floor": unary("round_up", at - 0.5),
    }[op.attrs.get("nearest_mode", "round_prefer_floor")]


def _cubic(op: Op, distance: Value) -> Value:
    a = op.attrs.get("cubic_coeff_a", -0.75)
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(binary("less_or_equal", distance, 1), near, far)
