"""Ops that pick entries by index or by position."""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder
from surgery.rewrite.blocks import (
    along,
    as_type,
    indicator,
    length,
    positions,
    reshape_to,
    spread,
    take,
)
from surgery.rewrite.known import (
    dtype_of,
    from_front,
    rank_of,
    shape_of,
    size_of,
    sizes_of,
    value_of,
)
from surgery.transforms.lower.decompositions.table import decomposition
from surgery.transforms.lower.fixed_indices import ScatterToSlices


@decomposition("GatherElements")
def gather_elements_fixed(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs[0], value_of(node.inputs[1])
    coordinates = np.indices(indices.shape)
    coordinates[node.attrs.get("axis", 0)] = indices
    flat = np.ravel_multi_index(tuple(coordinates), sizes_of(x), mode="wrap")
    picked = take(b, b.reshape(x, [math.prod(sizes_of(x))]), 0, np.ravel(flat))
    return b.reshape(picked, indices.shape)


@decomposition("GatherElements")
def gather_elements(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    axis = from_front(node.attrs.get("axis", 0), x)
    coordinates = [positions(b, indices, other) for other in range(rank_of(x))]
    coordinates[axis] = _wrapped(b, indices, length(b, x, axis))
    return _gather_at(b, x, coordinates)


@decomposition("GatherND")
def gather_nd_fixed(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs[0], value_of(node.inputs[1])
    batch = node.attrs.get("batch_dims", 0)
    sizes = sizes_of(x, 0, batch + indices.shape[-1])
    coordinates = [*np.indices(indices.shape[:-1])[:batch], *np.moveaxis(indices, -1, 0)]
    flat = np.ravel_multi_index(coordinates, sizes, mode="wrap")
    rows = reshape_to(b, x, (math.prod(sizes), *shape_of(x)[len(sizes) :]))
    return reshape_to(b, take(b, rows, 0, np.ravel(flat)), shape_of(node.outputs[0]))


@decomposition("GatherND")
def gather_nd(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    batch, depth, last = node.attrs.get("batch_dims", 0), size_of(indices, -1), rank_of(indices) - 1
    columns = [b.op("Gather", indices, np.array(i, np.int64), axis=last) for i in range(depth)]
    if depth == 1 and not batch:
        return b.op("Gather", x, columns[0])
    coordinates = [positions(b, columns[0], axis) for axis in range(batch)]
    coordinates += [_wrapped(b, c, length(b, x, axis)) for axis, c in enumerate(columns, batch)]
    return _gather_at(b, x, coordinates)


@decomposition("ScatterND")
def scatter_nd(node: Node, b: Builder) -> Tensor:
    return ScatterToSlices().rewrite(node, b)


@decomposition("ReverseSequence")
def reverse_sequence(node: Node, b: Builder) -> Tensor:
    x, lengths = node.inputs
    time = node.attrs.get("time_axis", 0)
    steps = np.arange(size_of(x, time))
    if lengths.value is not None and len(set(lengths.value.tolist())) == 1:
        count = lengths.value[0]
        return take(b, x, time, np.where(steps < count, count - 1 - steps, steps))
    at = b.constant(along(steps, time, 2), np.int64)
    counts = spread(b, lengths, 1 - time, 2)
    mirrored = b.op("Sub", counts, b.constant(along(steps + 1, time, 2), np.int64))
    source = b.op("Where", b.op("Greater", counts, at), mirrored, at)
    rows = positions(b, source, 1 - time)
    return _gather_at(b, x, [rows, source] if time else [source, rows])


@decomposition("OneHot")
def one_hot(node: Node, b: Builder) -> Tensor:
    indices, depth, values = node.inputs[0], int(value_of(node.inputs[1]).item()), node.inputs[2]
    rank = rank_of(indices) + 1
    axis = node.attrs.get("axis", -1) % rank
    if dtype_of(indices) not in (np.int32, np.int64):
        indices = b.cast(indices, np.int32)
    column = b.unsqueeze(indices, [axis])
    classes = along(np.arange(depth, dtype=indices.dtype), axis, rank)
    hot = b.op("Or", b.op("Equal", column, classes), b.op("Equal", column, classes - depth))
    if values.value is not None and values.value.tolist() == [0, 1]:
        return b.cast(hot, dtype_of(values))
    return b.op("Where", hot, take(b, values, 0, [1]), take(b, values, 0, [0]))


@decomposition("Trilu")
def triangle(node: Node, b: Builder) -> Tensor:
    x = node.inputs[0]
    outside = "Less" if node.attrs.get("upper", 1) else "Greater"
    mask = _compare_diagonals(b, x, outside, node.input(1) or b.constant(0, np.int64))
    return b.op("Where", mask, np.zeros((), dtype_of(x)), x)


@decomposition("EyeLike")
def eye_like(node: Node, b: Builder) -> Tensor:
    mask = _compare_diagonals(b, node.inputs[0], "Equal", b.constant(node.attrs.get("k", 0)))
    return as_type(b, mask, dtype_of(node.outputs[0]))


def _compare_diagonals(b: Builder, x: Tensor, op: str, k: Tensor) -> Tensor:
    """Compare each entry's diagonal, which is its column less its row, with `k`."""
    rows, columns = positions(b, x, -2), positions(b, x, -1)
    if rows.value is None or columns.value is None or k.value is None:
        return b.op(op, b.op("Sub", columns, rows), k)
    return b.constant(getattr(np, op.lower())(columns.value - rows.value, k.value))


def _wrapped(b: Builder, indices: Tensor, size: Tensor) -> Tensor:
    wide = b.cast(indices, np.int64)
    return b.op("Add", wide, b.op("Mul", indicator(b, "Less", wide, 0), size))


def _gather_at(b: Builder, x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Index the leading axes of `x`, with one tensor of coordinates for each."""
    flat, *later = coordinates
    for axis, coordinate in enumerate(later, 1):
        flat = b.op("Add", b.op("Mul", flat, length(b, x, axis)), coordinate)
    rest = b.slice(b.op("Shape", x), 0, len(coordinates), rank_of(x))
    return b.op("Gather", b.op("Reshape", x, b.op("Concat", [-1], rest, axis=0)), flat)
