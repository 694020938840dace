"""Ops that pick entries by index or by position."""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, Declined, blocks, known
from surgery.transforms.lower.decompositions.table import decomposition
from surgery.transforms.lower.fixed_indices import ScatterToSlices


@decomposition("GatherElements")
def gather_elements_fixed(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs[0], known.value_of(node.inputs[1])
    _refuse_empty(x)
    coordinates = np.indices(indices.shape)
    coordinates[node.attrs.get("axis", 0)] = indices
    flat = np.ravel_multi_index(tuple(coordinates), known.sizes_of(x), mode="wrap")
    picked = blocks.take(b, b.reshape(x, [math.prod(known.sizes_of(x))]), 0, np.ravel(flat))
    return b.reshape(picked, indices.shape)


@decomposition("GatherElements")
def gather_elements(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    axis = known.from_front(node.attrs.get("axis", 0), x)
    coordinates = [blocks.positions(b, indices, other) for other in range(known.rank_of(x))]
    coordinates[axis] = _wrapped(b, indices, blocks.length(b, x, axis))
    return _gather_at(b, x, coordinates)


@decomposition("GatherND")
def gather_nd_fixed(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs[0], known.value_of(node.inputs[1])
    batch = node.attrs.get("batch_dims", 0)
    _refuse_empty(x)
    sizes = known.sizes_of(x, 0, batch + indices.shape[-1])
    coordinates = [*np.indices(indices.shape[:-1])[:batch], *np.moveaxis(indices, -1, 0)]
    flat = np.ravel_multi_index(coordinates, sizes, mode="wrap")
    rows = blocks.reshape_to(b, x, (math.prod(sizes), *known.shape_of(x)[len(sizes) :]))
    picked = blocks.take(b, rows, 0, np.ravel(flat))
    return blocks.reshape_to(b, picked, known.shape_of(node.outputs[0]))


@decomposition("GatherND")
def gather_nd(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    batch = node.attrs.get("batch_dims", 0)
    depth, last = known.size_of(indices, -1), known.rank_of(indices) - 1
    columns = [b.op("Gather", indices, np.array(i, np.int64), axis=last) for i in range(depth)]
    if depth == 1 and not batch:
        return b.op("Gather", x, columns[0])
    coordinates = [blocks.positions(b, columns[0], axis) for axis in range(batch)]
    for axis, column in enumerate(columns, batch):
        coordinates.append(_wrapped(b, column, blocks.length(b, x, axis)))
    return _gather_at(b, x, coordinates)


@decomposition("ScatterND")
def scatter_nd(node: Node, b: Builder) -> Tensor:
    return ScatterToSlices().rewrite(node, b)


@decomposition("ReverseSequence")
def reverse_sequence(node: Node, b: Builder) -> Tensor:
    x, lengths = node.inputs
    time = node.attrs.get("time_axis", 0)
    steps = np.arange(known.size_of(x, time))
    if lengths.value is not None and len(set(lengths.value.tolist())) == 1:
        count = lengths.value[0]
        return blocks.take(b, x, time, np.where(steps < count, count - 1 - steps, steps))
    at = b.constant(blocks.along(steps, time, 2), np.int64)
    counts = blocks.spread(b, lengths, 1 - time, 2)
    mirrored = b.op("Sub", counts, b.constant(blocks.along(steps + 1, time, 2), np.int64))
    source = b.op("Where", b.op("Greater", counts, at), mirrored, at)
    rows = blocks.positions(b, source, 1 - time)
    return _gather_at(b, x, [rows, source] if time else [source, rows])


@decomposition("OneHot")
def one_hot(node: Node, b: Builder) -> Tensor:
    indices, count, values = node.inputs
    depth, rank = int(known.value_of(count).item()), known.rank_of(indices) + 1
    axis = node.attrs.get("axis", -1) % rank
    if known.dtype_of(indices) not in (np.int32, np.int64):
        indices = b.cast(indices, np.int32)
    column = b.unsqueeze(indices, [axis])
    classes = blocks.along(np.arange(depth, dtype=indices.dtype), axis, rank)
    hot = b.op("Or", b.op("Equal", column, classes), b.op("Equal", column, classes - depth))
    if values.value is not None and values.value.tolist() == [0, 1]:
        return b.cast(hot, known.dtype_of(values))
    return b.op("Where", hot, blocks.take(b, values, 0, [1]), blocks.take(b, values, 0, [0]))


@decomposition("Trilu")
def triangle(node: Node, b: Builder) -> Tensor:
    x = node.inputs[0]
    outside = "Less" if node.attrs.get("upper", 1) else "Greater"
    mask = _compare_diagonals(b, x, outside, node.input(1) or b.constant(0, np.int64))
    return b.op("Where", mask, np.zeros((), known.dtype_of(x)), x)


@decomposition("EyeLike")
def eye_like(node: Node, b: Builder) -> Tensor:
    mask = _compare_diagonals(b, node.inputs[0], "Equal", b.constant(node.attrs.get("k", 0)))
    return blocks.as_type(b, mask, known.dtype_of(node.outputs[0]))


def _refuse_empty(x: Tensor) -> None:
    if 0 in known.shape_of(x):
        raise Declined("it picks from an empty tensor")


def _compare_diagonals(b: Builder, x: Tensor, op: str, k: Tensor) -> Tensor:
    """Compare each entry's diagonal, which is its column less its row, with `k`."""
    rows, columns = blocks.positions(b, x, -2), blocks.positions(b, x, -1)
    if rows.value is None or columns.value is None or k.value is None:
        return b.op(op, b.op("Sub", columns, rows), k)
    return b.constant(getattr(np, op.lower())(columns.value - rows.value, k.value))


def _wrapped(b: Builder, indices: Tensor, size: Tensor) -> Tensor:
    wide = b.cast(indices, np.int64)
    if b.program.bounds_of(indices).low >= 0:
        return wide
    return b.op("Add", wide, b.op("Mul", blocks.indicator(b, "Less", wide, 0), size))


def _gather_at(b: Builder, x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Index the leading axes of `x`, with one tensor of coordinates for each."""
    flat, *later = coordinates
    for axis, coordinate in enumerate(later, 1):
        flat = b.op("Add", b.op("Mul", flat, blocks.length(b, x, axis)), coordinate)
    rest = b.slice(b.op("Shape", x), 0, len(coordinates), known.rank_of(x))
    return b.op("Gather", b.op("Reshape", x, b.op("Concat", [-1], rest, axis=0)), flat)
