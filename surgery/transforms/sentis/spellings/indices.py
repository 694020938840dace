"""Ops that pick by index or position."""

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import as_type, length, variant
from surgery.rewrite.known import dtype_of, rank_of, size_of, sizes_of, value_of

INT32 = np.iinfo(np.int32)


def plain_one_hot(node: Node, b: Builder) -> Results | None:
    if not any(is_float(tensor.dtype) for tensor in node.inputs[:2]):
        return _one_hot_along_last(node, b) if has_inner_axis(node) else None
    indices, depth = (as_type(b, tensor, np.int64) for tensor in node.inputs[:2])
    values = node.inputs[2]
    # With such operands, onnxruntime takes no other integers for the values.
    wide = as_type(b, values, np.int64) if values.dtype == np.int32 else values
    return b.cast(variant(b, node, indices, depth, wide)[0], dtype_of(values))


def has_inner_axis(one_hot: Node) -> bool:
    shape, axis = one_hot.inputs[0].shape or (), one_hot.attrs.get("axis", -1)
    return any(size != 1 for size in shape[axis % (len(shape) + 1) :])


def _one_hot_along_last(node: Node, b: Builder) -> Tensor:
    last = rank_of(node.inputs[0])
    order = list(range(last))
    order.insert(node.attrs["axis"] % (last + 1), last)
    return b.transpose(variant(b, node, *node.inputs, axis=None)[0], order)


def scatter_from_front(node: Node, b: Builder) -> Results | None:
    x, indices, updates = node.inputs
    if not may_count_back(indices, b.program):
        return None
    depth = size_of(indices, -1)
    if indices.value is not None and all(isinstance(dim, int) for dim in (x.shape or "?")[:depth]):
        return variant(b, node, x, indices.value % sizes_of(x, 0, depth), updates)
    sizes = b.slice(b.op("Shape", x), 0, 0, depth)
    wrapped = b.op("Where", b.op("Less", indices, 0), b.op("Add", indices, sizes), indices)
    return variant(b, node, x, wrapped, updates)


def may_count_back(indices: Tensor, program: Program) -> bool:
    return not _is_wrapped(indices) and program.bounds_of(indices).low < 0


def _is_wrapped(indices: Tensor) -> bool:
    """Whether it is `Where(i < 0, i + sizes, i)`."""
    choice = indices.producer
    if not choice or choice.op != "Where":
        return False
    test, moved, plain = choice.inputs[0].producer, choice.inputs[1].producer, choice.inputs[2]
    if not test or not moved or (test.op, moved.op) != ("Less", "Add"):
        return False
    bound = test.inputs[1].value
    is_zero = bound is not None and not bound.any()
    return is_zero and test.inputs[0] is plain and plain in moved.inputs


def slice_fault(node: Node, program: Program) -> str:
    if _omitted_axes(node):
        return "leaves out its axes, and does not slice them all"
    if _steps_back_to_largest(node):
        return "steps backwards with the largest integer as its end"
    if _steps_back_from_first(node):
        return "steps backwards from the first entry of a free axis"
    return "starts at a free size" if _starts_at_free_size(node, program) else ""


def plain_slice(node: Node, b: Builder) -> Results | None:
    if not slice_fault(node, b.program):
        return None
    axes = _omitted_axes(node)
    if "starts" in node.attrs:
        return variant(b, node, *node.inputs, axes=axes)
    x, starts, ends = node.inputs[:3]
    if _steps_back_to_largest(node):
        backwards = (value_of(ends) >= INT32.max) & (value_of(node.inputs[4]) < 0)
        ends = b.constant(np.where(backwards, INT32.min, value_of(ends)), ends.dtype)
    if _starts_at_free_size(node, b.program):
        starts = b.op("Neg", b.op("Neg", starts))  # the importer loses track of a negated size
    elif turning := _steps_back_from_first(node):
        parts = [
            b.op("Neg", b.unsqueeze(length(b, x, turning[place]), [0]))
            if place in turning
            else b.constant([start], np.int64)
            for place, start in enumerate(value_of(starts))
        ]
        starts = b.cast(b.concat(parts, 0), dtype_of(starts))
    stated = b.constant(axes, starts.dtype) if axes else node.input(3)
    return variant(b, node, x, starts, ends, stated, node.input(4))


def _omitted_axes(node: Node) -> list[int]:
    if "axes" in node.attrs or node.input(3):
        return []
    count = len(node.attrs["starts"]) if "starts" in node.attrs else node.inputs[1].size
    return list(range(count)) if count and count != node.inputs[0].rank else []


def _steps_back_to_largest(node: Node) -> bool:
    """onnxruntime takes that for "to the end", whichever way the steps go."""
    pairs = zip(node.operand(2, "ends") or (), node.operand(4, "steps") or (), strict=False)
    return any(end >= INT32.max and step < 0 for end, step in pairs)


def _steps_back_from_first(node: Node) -> dict[int, int]:
    """The free axes on which it does, by their places among the bounds."""
    starts, steps = node.operand(1, "starts") or (), node.operand(4, "steps") or ()
    axes, shape = node.operand(3, "axes", range(len(starts))) or (), node.inputs[0].shape
    return {
        place: axis
        for place, (start, step, axis) in enumerate(zip(starts, steps, axes, strict=False))
        if shape and step < 0 and isinstance(shape[axis], str) and (not start or start <= INT32.min)
    }


def _starts_at_free_size(node: Node, program: Program) -> bool:
    starts, shape = node.input(1), node.inputs[0].shape
    if not starts or not shape or (starts.producer and starts.producer.op == "Neg"):
        return False
    entries = program.inference.entries(starts) or ()
    axes = node.operand(3, "axes", range(len(entries))) or ()
    free = {dim for port in program.graph.inputs for dim in port.shape or ()}
    return any(
        isinstance(start, str) and start in free and isinstance(shape[axis], int)
        for start, axis in zip(entries, axes, strict=False)
    )


def nonzero_of_vector(node: Node, b: Builder) -> Results | None:
    x = node.inputs[0]
    return None if rank_of(x) else b.op("NonZero", b.unsqueeze(x, [0]))


def compress_by_gathering(node: Node, b: Builder) -> Results | None:
    x, condition = node.inputs
    axis = node.attrs.get("axis")
    if axis is None:
        x, axis = b.reshape(x, [-1]), 0
    if may_overrun(node):
        if b.has_attribute("Slice", "starts"):
            raise Declined("this opset's Slice takes no computed bounds")
        condition = b.op("Slice", condition, [0], b.unsqueeze(length(b, x, axis), [0]))
    return b.op("Gather", x, b.squeeze(b.op("NonZero", condition), [0]), axis=axis)


def may_overrun(compress: Node) -> bool:
    """Whether its condition may be longer than the axis. ONNX ignores the rest."""
    (x, condition), axis = compress.inputs, compress.attrs.get("axis")
    if x.shape is None or not condition.shape:
        return False
    size, count = x.size if axis is None else x.shape[axis], condition.shape[0]
    return count > size if isinstance(size, int) and isinstance(count, int) else count != size
