"""How large each kernel's result can get, given the same of its arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from surgery.core.shapes.values import slice_bounds
from surgery.emit.c import ranges
from surgery.emit.c.ranges import ANYTHING, Range, hull
from surgery.emit.lowering.values import Function


class Span(NamedTuple):
    """The least and the most that a size or a number can be."""

    low: float
    high: float


ONE = Span(1, 1)


@dataclass(frozen=True)
class Bound:
    dims: list[Span]
    entries: Range = ANYTHING
    most: float = math.inf  # a limit on the size that the dims do not show

    @property
    def size(self) -> float:
        highs = [dim.high for dim in self.dims]
        return 0 if 0 in highs else min(math.prod(highs), self.most)

    @property
    def exact_shape(self) -> tuple[int, ...] | None:
        exact = all(dim.low == dim.high for dim in self.dims)
        return tuple(int(dim.high) for dim in self.dims) if exact else None

    def as_sizes(self) -> list[Span]:
        """The entries of a tensor that holds a shape."""
        ends = (np.resize(end, int(self.size)).tolist() for end in self.entries)
        return [Span(*pair) for pair in zip(*ends, strict=True)]

    def moved(self, dims: list[Span], most: float = math.inf) -> "Bound":
        """The same entries in another shape."""
        return Bound(dims, hull(self.entries), most)

    def along(self, axis: int, size: Span) -> "Bound":
        dims = list(self.dims)
        dims[axis] = Span(max(size.low, 0), max(size.high, 0))
        return self.moved(dims)


def either(a: Bound, b: Bound) -> Bound:
    """The result of a branch. If one side has fewer axes, it is taken to be the other squeezed."""
    longer, shorter = sorted((a.dims, b.dims), key=len, reverse=True)
    if len(shorter) < len(longer):
        is_empty = not a.size or not b.size
        shorter = longer if is_empty else [Span(min(dim.low, 1), dim.high) for dim in longer]
    dims = [_widest(sizes) for sizes in zip(longer, shorter, strict=True)]
    return Bound(dims, hull(a.entries, b.entries), max(a.size, b.size))


def _widest(sizes: Sequence[Span]) -> Span:
    return Span(min(size.low for size in sizes), max(size.high for size in sizes))


def _broadcast(*shapes: list[Span]) -> list[Span]:
    dims = []
    for back in range(max(map(len, shapes)), 0, -1):
        sizes = [shape[-back] for shape in shapes if back <= len(shape) and shape[-back] != ONE]
        fixed = [size for size in sizes if size.low == size.high]
        dims.append(_widest(fixed or sizes or [ONE]))
    return dims


def _elementwise(function: Function, *operands: Bound) -> Bound:
    whole = function.kind == "int"
    entries = ranges.apply(function.name, *(x.entries for x in operands), whole=whole)
    large = [x for x in operands if x.size != 1]
    most = large[0].size if len(large) == 1 else math.inf
    return Bound(_broadcast(*(x.dims for x in operands)), entries, most)


def _where(*operands: Bound) -> Bound:
    entries = ranges.choose(*(x.entries for x in operands))
    return Bound(_broadcast(*(x.dims for x in operands)), entries)


def _reduce(function: Function, x: Bound, axis: int, _: Bound) -> Bound:
    result, count, (low, high) = x.along(axis, ONE), x.dims[axis], x.entries
    if low.ndim and low.size:
        entries = Range.of(low.take([0], axis), high.take([0], axis))
        for index in range(1, low.shape[axis]):
            part = Range.of(low.take([index], axis), high.take([index], axis))
            entries = ranges.apply(function.name, entries, part, whole=True)
    elif function.name == "add":
        entries = ranges.apply("multiply", result.entries, Range.of(*count), whole=True)
    else:
        entries = ANYTHING if function.name == "multiply" else result.entries
    return replace(result, entries=entries)


def _accumulate(_: Function, x: Bound, axis: int) -> Bound:
    counts = Range.of(1, x.dims[axis].high)
    return replace(x, entries=ranges.apply("multiply", hull(x.entries), counts, whole=True))


def _reshape(x: Bound, shape: Bound, zero_keeps_size: bool) -> Bound:
    asked = shape.as_sizes()
    dims = [x.dims[i] if zero_keeps_size and dim == (0, 0) else dim for i, dim in enumerate(asked)]
    known = math.prod(max(dim.low, 1) for dim in dims)
    rest = math.floor(x.size / known) if math.isfinite(x.size) else math.inf
    if x.exact_shape is not None and all(dim.low == dim.high for dim in dims):
        dims = [Span(rest, rest) if dim.low < 0 else dim for dim in dims]
    dims = [Span(0, max(rest, dim.high)) if dim.low < 0 else dim for dim in dims]
    return x.moved([Span(dim.low, max(min(dim.high, x.size), dim.low)) for dim in dims], x.size)


def _squeeze(x: Bound, axis: int) -> Bound:
    return x.moved([dim for i, dim in enumerate(x.dims) if i != axis % len(x.dims)], x.size)


def _unsqueeze(x: Bound, axis: int) -> Bound:
    axis %= len(x.dims) + 1
    return x.moved([*x.dims[:axis], ONE, *x.dims[axis:]], x.size)


def _expand(x: Bound, shape: Bound) -> Bound:
    return x.moved(_broadcast(x.dims, [Span(max(low, 0), high) for low, high in shape.as_sizes()]))


def _slice(x: Bound, axis: int, *operands: Span | int) -> Bound:
    size, (start, end, step) = x.dims[axis], map(_span, operands)
    most = size.high
    if all(each.low == each.high for each in (start, end, step)) and math.isfinite(most):
        # The length is piecewise linear in the size, with corners where a bound starts to bite.
        first, last, stride = int(start.low), int(end.low), int(step.low)
        corners = [abs(first) + d for d in (0, 1)] + [abs(last) + d for d in (0, 1)]
        sizes = [int(n) for n in (*size, *corners) if size.low <= n <= size.high]
        lengths = [len(slice_bounds(first, last, stride, n)) if n else 0 for n in sizes]
        return replace(x.along(axis, Span(min(lengths), max(lengths))), most=x.size)
    if step.low > 0 and start.low >= 0 and end.low >= 0:
        most = min(most, end.high - start.low)
    return replace(x.along(axis, Span(0, most)), most=x.size)


def _pad(x: Bound, axis: int, before: Span | int, after: Span | int, value: Bound) -> Bound:
    size = Span(*map(sum, zip(x.dims[axis], _span(before), _span(after), strict=True)))
    return replace(x.along(axis, size), entries=hull(x.entries, value.entries))


def _concat(axis: int, *parts: Bound) -> Bound:
    filled = [part for part in parts if part.size] or list(parts)
    dims = [_widest(sizes) for sizes in zip(*(part.dims for part in filled), strict=True)]
    dims[axis] = Span(*map(sum, zip(*(part.dims[axis] for part in filled), strict=True)))
    return Bound(dims, hull(*(part.entries for part in parts)), sum(part.size for part in parts))


def _gather(x: Bound, indices: Bound, axis: int) -> Bound:
    axis %= len(x.dims)
    return x.moved([*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]])


def _gather_nd(x: Bound, indices: Bound, batch_axes: int) -> Bound:
    return x.moved([*indices.dims[:-1], *x.dims[batch_axes + int(indices.dims[-1].high) :]])


def _scatter(function: Function, x: Bound, _: Bound, updates: Bound, *__: int) -> Bound:
    picks = function.name in ("replace", "minimum", "maximum")
    return replace(x, entries=hull(x.entries, updates.entries) if picks else ANYTHING)


def _shape_of(x: Bound) -> Bound:
    lows, highs = [dim.low for dim in x.dims], [dim.high for dim in x.dims]
    return Bound([_span(len(x.dims))], Range.of(lows, highs))


def _count_to(count: Span | int) -> Bound:
    return Bound([ONE], Range.of(0, max(_span(count).high - 1, 0))).along(0, _span(count))


def _nonzero(x: Bound) -> Bound:
    return Bound([_span(len(x.dims) or 1), Span(0, x.size)], _positions(*x.dims))


def _top_k(x: Bound, axis: int, k: Span | int) -> Bound:
    count = Span(*(min(end, x.dims[axis].high) for end in _span(k)))
    return replace(x.along(axis, count), entries=_positions(x.dims[axis]))


def _non_max_suppression(_: Bound, scores: Bound, limit: Span | int, *__: object) -> Bound:
    images, classes, boxes = (dim.high for dim in scores.dims)
    rows = images * classes * min(boxes, max(_span(limit).high, 0))
    return Bound([Span(0, rows), _span(3)], _positions(*scores.dims))


def _slide(x: Bound, channels: Span, window: Bound) -> Bound:
    return Bound([x.dims[0], channels, *window.as_sizes()[-2:]])


def _positions(*dims: Span) -> Range:
    return Range.of(0, max([1, *(dim.high for dim in dims)]) - 1)


def _span(number: Any) -> Span:
    return number if isinstance(number, Span) else Span(number, number)


KERNEL_BOUNDS: dict[str, Callable[..., Bound]] = {
    "accumulate": _accumulate,
    "binary": _elementwise,
    "concat": _concat,
    "copy": lambda x: x,
    "count_to": _count_to,
    "expand": _expand,
    "gather": _gather,
    "gather_elements": lambda x, indices, _: x.moved(indices.dims, indices.size),
    "gather_nd": _gather_nd,
    "matmul": lambda a, b: Bound([*_broadcast(a.dims[:-2], b.dims[:-2]), a.dims[-2], b.dims[-1]]),
    "non_max_suppression": _non_max_suppression,
    "nonzero": _nonzero,
    "pad": _pad,
    "reduce": _reduce,
    "reshape": _reshape,
    "scatter_elements": _scatter,
    "scatter_nd": _scatter,
    "shape_of": _shape_of,
    "slice_axis": _slice,
    "squeeze": _squeeze,
    "squeeze_all": lambda x: x.moved([dim for dim in x.dims if dim != ONE], x.size),
    "top_k": _top_k,
    "transpose": lambda x, order: x.moved([x.dims[int(i.low)] for i in order.as_sizes()], x.size),
    "unary": _elementwise,
    "unsqueeze": _unsqueeze,
    "where": _where,
}
# Only a whole model has these, and C has loops of their own for them.
LAYER_BOUNDS: dict[str, Callable[..., Bound]] = {
    "convolve_images": lambda x, weights, window: _slide(x, weights.dims[0], window),
    "pool_images": lambda _, x, window, __: _slide(x, x.dims[1], window),
    "put_row": lambda whole, *_: whole,
}
