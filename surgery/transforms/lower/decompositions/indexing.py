"""Ops that pick entries by index or by position."""

import math

import numpy as np

from surgery.core.builder import Builder
from surgery.core.graph import Node, Tensor
from surgery.core.weights import Array
from surgery.transforms.lower.blocks import (
    along,
    chain,
    indicator,
    positions,
    reshape_to,
    scale,
    spread,
    take,
)
from surgery.transforms.lower.decompositions.table import decomposition
from surgery.transforms.lower.known import (
    dtype_of,
    from_front,
    rank_of,
    shape_of,
    size_of,
    sizes_of,
    value_of,
)
from surgery.transforms.lower.scatter_to_slices import ScatterToSlices


@decomposition("GatherElements")
def gather_elements(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    sizes, axis = sizes_of(x), from_front(node.attrs.get("axis", 0), x)
    grid = np.indices(sizes_of(indices))
    grid[axis] = 0
    base = np.ravel_multi_index(tuple(grid), sizes).astype(np.int64)
    stride = math.prod(sizes[axis + 1 :])
    rows = b.reshape(x, [math.prod(sizes)])
    if indices.value is not None:
        picked = take(b, rows, 0, (base + indices.value % sizes[axis] * stride).ravel())
        return b.reshape(picked, base.shape)
    offsets = scale(b, _wrapped(b, indices, np.array(sizes[axis])), stride)
    return b.op("Gather", rows, b.op("Add", offsets, base))


@decomposition("GatherND")
def gather_nd(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    batch, depth, rank = node.attrs.get("batch_dims", 0), size_of(indices, -1), rank_of(indices)
    if depth == 1 and not batch:
        return b.op("Gather", x, b.squeeze(indices, [rank - 1]))
    indexed = np.array(sizes_of(x, batch, batch + depth))
    strides = np.cumprod([1, *indexed[:0:-1]])[::-1].astype(np.int64)
    leading = sizes_of(x, 0, batch)
    base = np.arange(math.prod(leading), dtype=np.int64) * indexed.prod()
    base = base.reshape(*leading, *[1] * (rank - 1 - batch)) if batch else base.reshape(())
    rows = b.reshape(x, [-1, *sizes_of(x, batch + depth)])
    if indices.value is not None:
        picked = take(b, rows, 0, np.ravel(base + (indices.value % indexed) @ strides))
        return reshape_to(b, picked, shape_of(node.outputs[0]))
    # onnxruntime's ReduceSum mishandles an empty tensor, which is what NonZero may give.
    steps = b.op("Mul", _wrapped(b, indices, indexed), strides)
    columns = [b.op("Gather", steps, np.array(i, np.int64), axis=rank - 1) for i in range(depth)]
    return b.op("Gather", rows, chain(b, "Add", [*columns, *[b.constant(base)][:batch]]))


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
    rows = np.arange(size_of(x, 1 - time), dtype=np.int64)
    stride, row_stride = (rows.size, 1) if time == 0 else (1, steps.size)
    flat = b.op("Add", scale(b, source, stride), along(rows * row_stride, 1 - time, 2))
    return b.op("Gather", b.reshape(x, [-1, *sizes_of(x, 2)]), flat)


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
    dtype = dtype_of(node.outputs[0])
    return b.cast(mask, dtype) if mask.value is None else b.constant(mask.value, dtype)


def _compare_diagonals(b: Builder, x: Tensor, op: str, k: Tensor) -> Tensor:
    """Compare each entry's diagonal, which is its column less its row, with `k`."""
    rows, columns = positions(b, x, -2), positions(b, x, -1)
    if rows.value is None or columns.value is None or k.value is None:
        return b.op(op, b.op("Sub", columns, rows), k)
    return b.constant(getattr(np, op.lower())(columns.value - rows.value, k.value))


def _wrapped(b: Builder, indices: Tensor, sizes: Array) -> Tensor:
    wide = b.cast(indices, np.int64)
    return b.op("Add", wide, b.op("Mul", indicator(b, "Less", wide, 0), sizes.astype(np.int64)))
