"""Ops that compute or compare."""

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import REARRANGEMENTS
from surgery.core.program import Program
from surgery.core.values.conditions import NOT_NAN, Assumption, within
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import as_type, in_reverse_order, scale, shift, variant
from surgery.rewrite.known import dtype_of, rank_of, sizes_of
from surgery.transforms.sentis.spellings.indices import INT32

WHERE_SINCE = 9
FLOAT_EQUAL_SINCE = 11
A_PIXEL_WIDE = Assumption(
    "holds a box that is less than a pixel wide or high",
    lambda boxes: (boxes[:, 2:] - boxes[:, :2] >= 1).all(),
)


def zero_bias(node: Node, b: Builder) -> Results | None:
    if node.input(2):
        return None
    x, gain = node.inputs[:2]
    return variant(b, node, x, gain, b.constant(np.zeros(sizes_of(gain), dtype_of(gain))))


def equal_ranks(node: Node, b: Builder) -> Results | None:
    if empty := empty_operand(node):
        (other,) = (tensor for tensor in node.inputs if tensor is not empty)
        return b.op("Expand", other, sizes_of(empty))
    rank = max(map(rank_of, node.inputs))
    if all(rank_of(tensor) == rank for tensor in node.inputs):
        return None
    missing = [(x, range(rank - rank_of(x))) for x in node.inputs]
    lifted = (b.unsqueeze(x, axes) if axes else x for x, axes in missing)
    return variant(b, node, *lifted)


def empty_operand(arithmetic: Node) -> Tensor | None:
    """Its one constant, if that has no entries."""
    fixed = [tensor for tensor in arithmetic.inputs if tensor.value is not None]
    has_result_type = len(fixed) == 1 and len({tensor.dtype for tensor in arithmetic.inputs}) == 1
    return fixed[0] if has_result_type and fixed[0].size == 0 else None


def with_one_zero(node: Node, b: Builder) -> Results | None:
    x = node.inputs[0]
    if not has_both_zeros(x, b.program):
        return None
    if b.program.opset < WHERE_SINCE:
        raise Declined("its opset has no Where", f"put `set_opset: {WHERE_SINCE}` first")
    if b.program.opset < FLOAT_EQUAL_SINCE:
        vanishes = b.op("Less", b.op("Abs", b.op("Sign", x)), 0.5)
    else:
        vanishes = b.op("Equal", x, 0)
    return variant(b, node, b.op("Where", vanishes, np.zeros((), dtype_of(x)), x))


def has_both_zeros(x: Tensor, program: Program) -> bool:
    """Whether it is likely to hold -0 beside +0: it is fed, rounded, or multiplied by a mask."""
    while x.producer and x.producer.op in REARRANGEMENTS | {"Neg", "Pad"}:
        x = x.producer.inputs[0]
    node = x.producer
    if node and node.op == "Concat":
        return any(has_both_zeros(part, program) for part in set(node.inputs))
    if x in program.graph.inputs:
        return is_float(x.dtype) and program.bounds_of(x).allows(0)
    if not node or node.op not in ("Ceil", "Mul", "Round") or not is_float(x.dtype):
        return False
    bounds = [program.bounds_of(operand) for operand in node.inputs]
    masks = [
        each
        for each, operand in zip(bounds, node.inputs, strict=True)
        if each.whole or operand in program.graph.inputs
    ]
    makes_zeros = node.op != "Mul" or any(each.allows(0) for each in masks)
    return makes_zeros and any(each.low < 0 for each in bounds)


def largest_of_negated(node: Node, b: Builder) -> Results | None:
    if node.attrs.get("largest", 1):
        return None
    x, dtype = node.inputs[0], dtype_of(node.inputs[0])
    b.assume(x, NOT_NAN)
    signed = b.cast(x, np.int32) if dtype in (np.uint8, np.uint16) else x
    values, indices = variant(b, node, in_reverse_order(b, signed), *node.inputs[1:], largest=1)
    return [as_type(b, in_reverse_order(b, values), dtype), indices]


def asinh_of_magnitude(node: Node, b: Builder) -> Results | None:
    x = node.inputs[0]
    if b.program.bounds_of(x).low >= 0:
        return None
    return b.op("Mul", b.op("Asinh", b.op("Abs", x)), b.op("Sign", x))


def boxes_less_half_pixel(node: Node, b: Builder) -> Results | None:
    """Without the half pixel, RoiAlign widens each box to one pixel."""
    mode = "coordinate_transformation_mode"
    if not b.has_attribute("RoiAlign", mode) or node.attrs.get(mode) == "output_half_pixel":
        return None
    x, boxes, images = node.inputs
    corners = shift(b, scale(b, boxes, node.attrs.get("spatial_scale", 1.0)), -0.5)
    b.assume(corners, A_PIXEL_WIDE)
    return variant(b, node, x, corners, images, spatial_scale=None, **{mode: "output_half_pixel"})


def is_beyond_int32(tensor: Tensor) -> bool:
    is_integer = tensor.dtype is not None and tensor.dtype.kind in "iu"
    values = tensor.value if is_integer and tensor.size else None
    return values is not None and bool(values.min() < INT32.min or values.max() > INT32.max)


def cast_before_arithmetic(node: Node, b: Builder) -> Results | None:
    """A sum or product with a huge integer, of which only the float is wanted."""
    inner, dtype = node.inputs[0].producer, dtype_of(node.outputs[0])
    if not (inner and inner.op in ("Add", "Mul", "Sub") and is_float(dtype)):
        return None
    if not any(map(is_beyond_int32, inner.inputs)):
        return None
    limit = 2**62 if inner.op != "Mul" else 2**63 // max(map(_magnitude, inner.inputs)) - 1
    for operand in inner.inputs:  # past that, the integers wrap around
        if operand.value is None:
            b.assume(operand, within(-limit, limit))
    return b.cast(b.op(inner.op, *(as_type(b, x, np.float64) for x in inner.inputs)), dtype)


def _magnitude(tensor: Tensor) -> int:
    return 1 if tensor.value is None else max(-int(tensor.value.min()), int(tensor.value.max()))


def keeps_ties(nms: Node, program: Program) -> bool:
    """Scores meet a threshold only at a round number, which a mask or a Sigmoid of 0 gives."""
    scores, threshold = nms.inputs[1], nms.input(4)
    if not threshold or _is_filtered(scores, threshold):
        return False
    if threshold.value is None:
        return True
    limit = threshold.value.item()
    return limit in (0, 0.5, 1) and program.bounds_of(scores).allows(limit)


def _is_filtered(scores: Tensor, threshold: Tensor) -> bool:
    choice = scores.producer
    test = choice.inputs[0].producer if choice and choice.op == "Where" else None
    return bool(test and test.op == "Greater" and test.inputs[1] is threshold)


def without_ties(node: Node, b: Builder) -> Results | None:
    if not keeps_ties(node, b.program):
        return None
    boxes, scores, *limits = node.inputs
    above = b.op("Where", b.op("Greater", scores, limits[2]), scores, np.array(-np.inf, np.float32))
    return variant(b, node, boxes, above, *limits)
