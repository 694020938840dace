"""A few nodes that many rewrites need, valid in every opset from 9.

Constants go second in sums and products, since Barracuda takes a node's width from its first input.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from surgery.core.graph import Array, DType, Node, Shape, Tensor, Variable, is_float
from surgery.core.values.conditions import NOT_EMPTY
from surgery.rewrite.builder import Builder, Operand
from surgery.rewrite.known import dtype_of, rank_of, shape_of, size_of, sizes_of
from surgery.rewrite.node_rewrite import Declined

NO_DOUBLE_CLIP = range(8, 12)  # the opsets in which onnxruntime has Min and Max alone for float64


def variant(b: Builder, node: Node, *inputs: Operand, **changes: Any) -> list[Variable]:
    """The results of the node's op on other inputs. An attribute changed to None is left out."""
    return b.node(node.op, *inputs, outputs=len(node.outputs), **node.attrs | changes).outputs


def as_type(b: Builder, x: Tensor, dtype: DType | type) -> Tensor:
    """`Builder.cast`, but a known value becomes a constant."""
    return b.cast(x, dtype) if x.value is None else b.constant(x.value, dtype)


def chain(b: Builder, op: str, parts: Iterable[Tensor]) -> Tensor:
    return functools.reduce(lambda total, part: b.op(op, total, part), parts)


def scale(b: Builder, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else b.op("Mul", x, factor)


def shift(b: Builder, x: Tensor, offset: float) -> Tensor:
    return x if offset == 0 else b.op("Add", x, offset)


def subtract_from(b: Builder, number: float, x: Tensor) -> Tensor:
    return b.op("Add", b.op("Mul", x, -1), number)


def in_reverse_order(b: Builder, x: Tensor) -> Tensor:
    """Values that sort the other way round. Doing it twice gives `x` back."""
    if is_float(dtype_of(x)):
        return b.op("Neg", x)
    if dtype_of(x).kind != "i":
        raise Declined("its values cannot be negated")
    return subtract_from(b, -1, x)  # the lowest integer is its own negative


def widened(b: Builder, x: Tensor) -> Tensor:
    """Squares and sums overflow float16, so runtimes take them in float32."""
    return b.cast(x, np.float32) if is_float(x.dtype) and dtype_of(x).itemsize < 4 else x


def filled_like(b: Builder, x: Tensor, number: float) -> Tensor:
    if b.program.bounds_of(x).finite:
        return shift(b, scale(b, x, 0), number)
    if x.static_shape is not None:
        return b.constant(np.full(x.static_shape, number), dtype_of(x))
    return b.op("Expand", b.constant(number, dtype_of(x)), b.op("Shape", x))


def indicator(b: Builder, op: str, x: Tensor, y: Operand, dtype: DType | None = None) -> Tensor:
    """1 where the comparison holds and 0 elsewhere, in the type of `x` by default."""
    return b.cast(b.op(op, x, y), dtype_of(x) if dtype is None else dtype)


def clip(b: Builder, x: Tensor, low: float, high: float) -> Tensor:
    if x.dtype is not None and x.dtype == np.float64 and b.program.opset in NO_DOUBLE_CLIP:
        return b.op("Min", b.op("Max", x, low), high)
    if b.has_attribute("Clip", "min"):
        return b.op("Clip", x, min=float(low), max=float(high))
    return b.op("Clip", x, low, high)


def pad(b: Builder, x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    if not any(pads):
        return x
    if b.has_attribute("Pad", "pads"):
        return b.op("Pad", x, pads=list(pads), value=float(value) or None)
    return b.op("Pad", x, list(pads), value or None)


def take(b: Builder, x: Tensor, axis: int, indices: Sequence[int] | Array) -> Tensor:
    """Entries along an axis: a Slice where they are neighbours, and a Gather otherwise."""
    picked = np.asarray(indices, np.int64)
    if not picked.size:
        return b.slice(x, axis, 0, 0)
    if np.any(np.diff(picked) != 1):
        return b.op("Gather", x, picked, axis=axis)
    whole = x.shape is not None and x.shape[axis] == picked.size
    return x if whole else b.slice(x, axis, int(picked[0]), int(picked[-1]) + 1)


def take_or_fill(b: Builder, x: Tensor, axis: int, indices: Array, fill: float = 0) -> Tensor:
    """`take`, with `fill` for the indices that lie outside the axis."""
    size, rank = size_of(x, axis), rank_of(x)
    inside = (indices >= 0) & (indices < size)
    if not inside.all():
        x = pad(b, x, [int(side == axis + rank) for side in range(2 * rank)], fill)
    return take(b, x, axis, np.where(inside, indices, size))


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis."""
    return values.reshape(-1, *[1] * (rank - axis - 1))


def spread(b: Builder, vector: Tensor, axis: int, rank: int) -> Tensor:
    """`along` for a tensor."""
    if vector.value is not None:
        return b.constant(along(vector.value, axis, rank))
    return vector if axis == rank - 1 else b.reshape(vector, [-1, *[1] * (rank - axis - 1)])


def length(b: Builder, x: Tensor, axis: int) -> Tensor:
    """The size of an axis, as an int64 scalar."""
    size = shape_of(x)[axis]
    if isinstance(size, int):
        return b.constant(size, np.int64)
    return b.op("Gather", b.op("Shape", x), np.array(axis % rank_of(x), np.int64))


def positions(b: Builder, x: Tensor, axis: int) -> Tensor:
    """0, 1, 2... along an axis of `x`, shaped to broadcast against it."""
    size, rank = shape_of(x)[axis], rank_of(x)
    if isinstance(size, int):
        return b.constant(along(np.arange(size), axis % rank, rank), np.int64)
    return spread(b, b.op("Range", 0, length(b, x, axis), 1), axis % rank, rank)


def reshape_like(b: Builder, x: Tensor, model: Tensor) -> Tensor:
    shape = model.shape
    if shape is not None and x.shape == shape:
        return x
    if shape is not None and sum(isinstance(dim, str) for dim in shape) <= 1:
        return reshape_to(b, x, shape)
    if shape is not None and b.program.may_be_empty(model):
        return reshape_exactly(b, x, b.op("Shape", model))
    return b.op("Reshape", x, b.op("Shape", model))


def reshape_exactly(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    """A Reshape in which a size of 0 is 0.

    Reshape copies such a size from its input, so the input is given a 0 in the same place first.
    """
    if not (rank := size_of(shape, 0)):
        return b.op("Reshape", x, shape)
    row = b.op("Reshape", x, [*[1] * (rank - 1), -1])
    nonzero = b.cast(b.op("Not", b.op("Equal", shape, 0)), np.int64)
    return b.op("Reshape", b.op("Expand", row, nonzero), shape)


def reshape_to(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """Reshape by a constant, in which 0 keeps a free dimension in place and -1 finds one more."""
    if x.shape == shape:
        return x
    kept = dict(enumerate(x.shape or ()))
    free = [axis for axis, dim in enumerate(shape) if isinstance(dim, str)]
    if 0 in shape and not free:
        return reshape_exactly(b, x, b.constant(shape, np.int64))
    if 0 in shape:
        raise Declined("it is empty, and has a free axis too")
    inferred = [axis for axis in free if kept.get(axis) != shape[axis]]
    if len(free) > 1 and b.program.may_be_empty(x):  # -1 finds nothing beside an empty axis
        if inferred:
            b.assume(x, NOT_EMPTY)
    else:
        inferred = inferred or free[:1]
    if len(inferred) > 1:
        sizes_of(x)  # if `x` has a free axis, this declines with its name
        raise Declined("more than one of its dimensions is free")
    target = np.array([0 if isinstance(dim, str) else dim for dim in shape], np.int64)
    target[inferred] = -1
    return b.op("Reshape", x, target)
