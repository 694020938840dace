"""The kernels in NumPy. Floats are float32; integers and booleans are int64."""

import math
from typing import Any

import numpy as np

# begin kernels
Array = Any
add = np.add
subtract = np.subtract
multiply = np.multiply
remainder = np.mod
c_remainder = np.fmod
power = np.power
minimum = np.minimum
maximum = np.maximum
bit_and = np.bitwise_and
bit_or = np.bitwise_or
bit_xor = np.bitwise_xor
absolute = np.abs
round_down = np.floor
round_up = np.ceil
round_even = np.rint
square_root = np.sqrt
exponential = np.exp
logarithm = np.log
sine = np.sin
cosine = np.cos
arctangent = np.arctan
hyperbolic_tangent = np.tanh


def number_in(x: Array) -> Any:
    return np.asarray(x).item()


def divide(a: Array, b: Array) -> Array:
    """Integers are rounded towards zero."""
    if np.result_type(a).kind == "f":
        return a / b
    if not np.all(b):
        raise ZeroDivisionError("an integer is divided by zero")
    return (a - np.fmod(a, b)) // b


def equal(a: Array, b: Array) -> Array:
    return np.equal(a, b).astype(np.int64)


def less(a: Array, b: Array) -> Array:
    return np.less(a, b).astype(np.int64)


def less_or_equal(a: Array, b: Array) -> Array:
    return np.less_equal(a, b).astype(np.int64)


def greater(a: Array, b: Array) -> Array:
    return np.greater(a, b).astype(np.int64)


def greater_or_equal(a: Array, b: Array) -> Array:
    return np.greater_equal(a, b).astype(np.int64)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def error_function(x: Array) -> Array:
    return np.vectorize(math.erf, [np.float32])(x)


def to_int(x: Array) -> Array:
    return np.asarray(x, np.int64)


def to_float(x: Array) -> Array:
    return np.asarray(x, np.float32)


def wrap_int32(x: Array) -> Array:
    return np.asarray(x).astype(np.int32).astype(np.int64)


def wrap_uint32(x: Array) -> Array:
    return np.asarray(x).astype(np.uint32).astype(np.int64)


def as_unsigned(x: Array) -> Array:
    if np.any(x < 0):
        raise OverflowError("an unsigned integer is out of range")
    return x


def as_32_bits(x: Array) -> Array:
    if np.any(wrap_int32(x) != x):
        raise OverflowError("an integer is beyond 32 bits")
    return x


def to_sort_key(x: Array) -> Array:
    if np.any(np.abs(x) > 2**53):
        raise OverflowError("an integer is too large to be sorted")
    return np.asarray(x, np.float64)


def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


def reduce(function: Array, x: Array, axis: int, initial: Array) -> Array:
    if x.shape[axis]:  # for integers, the initial value of a maximum has only 32 bits
        return function.reduce(x, axis, keepdims=True)
    return function.reduce(x, axis, keepdims=True, initial=initial)


def accumulate(function: Array, x: Array, axis: int) -> Array:
    return function.accumulate(x, axis)


def matmul(a: Array, b: Array) -> Array:
    return np.matmul(a, b)


def taps(x: Array, window: Array, padding: float) -> Array:
    """What each tap of a window reads of the images, as a list with a row's taps side by side."""
    size, stride, dilation, before, places = np.reshape(window, (5, 2))
    span = (places - 1) * stride + 1
    after = span + (size - 1) * dilation - before - x.shape[2:]
    for axis in (0, 1):
        x = pad(x, 2 + axis, before[axis], after[axis], padding)
    starts = (np.multiply(tap, dilation) for tap in np.ndindex(*size))
    return [x[:, :, i : i + span[0] : stride[0], j : j + span[1] : stride[1]] for i, j in starts]


def convolve_images(x: Array, weights: Array, window: Array) -> Array:
    images, depth = len(x), weights.shape[1]
    groups = x.shape[1] // depth
    by_tap = weights.reshape(groups, len(weights) // groups, depth, -1)
    total = sum(
        np.ascontiguousarray(by_tap[..., tap]) @ read.reshape(images, groups, depth, -1)
        for tap, read in enumerate(taps(x, window, 0))
    )
    return np.reshape(total, (images, len(weights), *window[-2:]))


def pool_images(function: Array, x: Array, window: Array, initial: Array) -> Array:
    return function.reduce(taps(x, window, initial))


def put_row(whole: Array, row: Array, index: int) -> Array:
    """The first turn of a loop takes a copy, and the others write to that."""
    whole = whole if index else whole.copy()
    whole[index] = row
    return whole


def shape_of(x: Array) -> Array:
    return np.array(np.shape(x), np.int64)


def count_to(count: int) -> Array:
    return np.arange(count, dtype=np.int64)


def reshape(x: Array, shape: Array, zero_keeps_size: bool) -> Array:
    dims = [np.shape(x)[i] if dim == 0 and zero_keeps_size else dim for i, dim in enumerate(shape)]
    if -1 in dims and 0 in dims:
        # An empty tensor does not settle the -1, so the empty axes are set aside.
        sizes = (math.prod(dim for dim in each if dim > 0) for each in (np.shape(x), dims))
        dims[dims.index(-1)] = next(sizes) // next(sizes)
    return np.reshape(x, dims)


def squeeze(x: Array, axis: int) -> Array:
    return np.squeeze(x, axis)


def squeeze_all(x: Array) -> Array:
    return np.squeeze(x)


def unsqueeze(x: Array, axis: int) -> Array:
    return np.expand_dims(x, axis)


def copy(x: Array) -> Array:
    return x


def transpose(x: Array, order: Array) -> Array:
    return np.transpose(x, order)


def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(np.shape(x), tuple(shape)))


def slice_axis(x: Array, axis: int, start: int, end: int, step: int) -> Array:
    if step < 0:
        start = max(start, -x.shape[axis])  # ONNX clamps to the first entry; Python goes past it
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]


def pad(x: Array, axis: int, before: int, after: int, value: Array) -> Array:
    """A negative amount removes entries."""
    widths = [(0, 0)] * x.ndim
    widths[axis] = (max(before, 0), max(after, 0))
    padded = np.pad(x, widths, constant_values=np.ravel(value)[0])
    return slice_axis(padded, axis, max(-before, 0), padded.shape[axis] + min(after, 0), 1)


def concat(axis: int, *parts: Array) -> Array:
    """Beside a part with values, an empty one may have any shape."""
    return np.concatenate([part for part in parts if part.size] or parts, axis)


def gather(x: Array, indices: Array, axis: int) -> Array:
    return np.take(x, indices, axis)


def element_positions(indices: Array, axis: int) -> tuple[Array, ...]:
    positions = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


def gather_elements(x: Array, indices: Array, axis: int) -> Array:
    return x[element_positions(indices, axis)]


def gather_nd(x: Array, indices: Array, batch_axes: int) -> Array:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_axes]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


def replace(_: Array, new: Array) -> Array:
    return new


def scatter(function: Array, x: Array, positions: tuple[Array, ...], updates: Array) -> Array:
    result = x.copy()
    if isinstance(function, np.ufunc):
        function.at(result, positions, updates)
    else:
        result[positions] = updates
    return result


def scatter_elements(function: Array, x: Array, indices: Array, updates: Array, axis: int) -> Array:
    return scatter(function, x, element_positions(indices, axis), updates)


def scatter_nd(function: Array, x: Array, indices: Array, updates: Array) -> Array:
    return scatter(function, x, tuple(np.moveaxis(indices, -1, 0)), updates)


def nonzero(x: Array) -> Array:
    return np.array(np.nonzero(np.atleast_1d(x)), np.int64)


def top_k(x: Array, axis: int, k: int) -> Array:
    """The positions of the k largest values. Of equals the earlier comes first, and NaN last."""
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"cannot pick {k} of {x.shape[axis]} values")
    return np.argsort(-x, axis, kind="stable").take(np.arange(k), axis).astype(np.int64)


def box_corners(boxes: Array, centred: bool) -> tuple[Array, Array]:
    first, second = boxes[:, :2], boxes[:, 2:]
    if centred:
        return first - second / 2, first + second / 2
    return np.minimum(first, second), np.maximum(first, second)


def non_max_suppression(
    boxes: Array, scores: Array, limit: int, most_overlap: float, least_score: float, centred: bool
) -> Array:
    """Rows of (image, class, box), best first within a class. A NaN `least_score` admits all."""
    if not 0 <= most_overlap <= 1:
        raise ValueError("the IoU threshold must be between 0 and 1")
    rows = []
    for image, label in np.ndindex(scores.shape[:2]):
        low, high = box_corners(boxes[image], centred)
        area = np.prod(high - low, axis=1)
        score = scores[image, label]
        waiting = np.flatnonzero((score > least_score) | math.isnan(least_score))
        waiting = waiting[np.argsort(-score[waiting], kind="stable")]
        for _ in range(min(limit, waiting.size)):
            if not waiting.size:
                break
            best, waiting = waiting[0], waiting[1:]
            rows.append((image, label, best))
            sides = np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])
            shared = np.prod(np.maximum(sides, 0), axis=1)
            waiting = waiting[~(shared / (area[best] + area[waiting] - shared) > most_overlap)]
    return np.array(rows, np.int64).reshape(-1, 3)


# end kernels
