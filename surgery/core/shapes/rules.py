"""Shapes that ONNX's own inference misses, because an operand is only partly known."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from surgery.core.graph import Dim, Node, Tensor, show_shape
from surgery.core.graph.symbols import Symbols

Dims: TypeAlias = Sequence[Dim | None]
Entries: TypeAlias = Callable[[Tensor | None], list[Dim | None] | None]
ShapeRule: TypeAlias = Callable[[Node, Entries, Symbols], Dims | None]

TO_THE_END = 2**31 - 1


class ShapeConflict(Exception):
    """A node cannot run on the shapes that reach it."""


def _reshape(node: Node, entries: Entries, symbols: Symbols) -> Dims | None:
    source, target = node.inputs[0].shape, entries(node.input(1))
    if target is None:
        return None
    dims = list(target)
    if not node.attrs.get("allowzero"):
        for axis in (axis for axis, dim in enumerate(target) if dim == 0):
            dims[axis] = source[axis] if source is not None and axis < len(source) else None
    known = [dim for dim in dims if dim is not None and dim != -1]
    open_count = len(dims) - len(known)
    if source is None or open_count > 1:
        return [None if dim == -1 else dim for dim in dims]
    rest = symbols.quotient(source, known)
    size, wanted = node.inputs[0].size, symbols.product(known)
    fits = rest is not None if open_count else size == wanted
    if size and isinstance(wanted, int) and not fits:
        asked = tuple("?" if dim is None else dim for dim in target)
        raise ShapeConflict(f"{show_shape(source)} cannot be reshaped to {show_shape(asked)}")
    return [rest if dim is None or dim == -1 else dim for dim in dims]


def _expand(node: Node, entries: Entries, _: Symbols) -> Dims | None:
    source, target = node.inputs[0].shape, entries(node.input(1))
    if source is None or target is None:
        return None
    return _broadcast_all(source, target)


def _compare(node: Node, *_: object) -> Dims | None:
    """Before opset 16, ONNX infers only the type of GreaterOrEqual and LessOrEqual."""
    first, second = (tensor.shape for tensor in node.inputs)
    return None if first is None or second is None else _broadcast_all(first, second)


def _broadcast_all(first: Dims, second: Dims) -> Dims:
    return [_broadcast(a, b) for a, b in zip_longest(first[::-1], second[::-1], fillvalue=1)][::-1]


def _broadcast(a: Dim | None, b: Dim | None) -> Dim | None:
    if a == 1 or a == b:
        return b
    if b == 1:
        return a
    return next((dim for dim in (a, b) if isinstance(dim, int)), None)


def _slice(node: Node, entries: Entries, _: Symbols) -> Dims | None:
    source = node.inputs[0].shape
    if source is None:
        return None
    starts = node.attrs.get("starts") or entries(node.input(1))
    ends = node.attrs.get("ends") or entries(node.input(2))
    if starts is None or ends is None:
        return [None] * len(source)
    axes = node.operand(3, "axes", range(len(starts)))
    steps = node.operand(4, "steps", [1] * len(starts))
    if axes is None or steps is None:
        return [None] * len(source)
    dims: list[Dim | None] = list(source)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        to_the_end = end == source[axis] or (isinstance(end, int) and end >= TO_THE_END)
        size = source[axis]
        if isinstance(size, int) and isinstance(start, int) and isinstance(end, int) and step > 0:
            dims[axis] = len(range(size)[start:end:step])  # ONNX gives up on unsorted attributes
        elif not (start == 0 and step == 1 and to_the_end):
            dims[axis] = None
    return dims


def _flatten(node: Node, _: Entries, symbols: Symbols) -> Dims | None:
    source, axis = node.inputs[0].shape, node.attrs.get("axis", 1)
    if source is None:
        return [None, None]
    return [symbols.product(source[:axis]), symbols.product(source[axis:])]


def _tile(node: Node, entries: Entries, symbols: Symbols) -> Dims | None:
    source, repeats = node.inputs[0].shape, entries(node.input(1))
    if source is None or repeats is None:
        return None
    pairs = zip(source, repeats, strict=True)
    return [None if times is None else symbols.product((dim, times)) for dim, times in pairs]


def _range(node: Node, entries: Entries, _: Symbols) -> Dims | None:
    start, limit, step = (entries(tensor) for tensor in node.inputs)
    return limit if start == [0] and step == [1] else [None]


def _resize(node: Node, entries: Entries, _: Symbols) -> Dims | None:
    if "axes" in node.attrs or node.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    if sizes := entries(node.input(3)):
        return sizes
    source, scales = node.inputs[0].shape, node.operand(min(len(node.inputs) - 1, 2), "scales")
    if source is None or not scales:
        return None
    return [dim if scale == 1 else None for dim, scale in zip(source, scales, strict=True)]


def _compress(node: Node, *_: object) -> Dims | None:
    source, axis = node.inputs[0].shape, node.attrs.get("axis")
    if axis is None:
        return [None]
    return source and [None if i == axis % len(source) else dim for i, dim in enumerate(source)]


def _concat(node: Node, *_: object) -> Dims | None:
    """PyTorch writes a negative axis at opset 9, which runtimes accept and ONNX does not infer."""
    axis, shapes = node.attrs.get("axis", 1), [t.shape for t in node.inputs if t.shape]
    if axis >= 0 or len(shapes) < len(node.inputs):
        return None
    dims: list[Dim | None] = list(shapes[0])
    widths = [width for shape in shapes if isinstance(width := shape[axis], int)]
    dims[axis] = sum(widths) if len(widths) == len(shapes) else None
    return dims


def disputed_axes(node: Node, dims: Dims) -> set[int]:
    """Where a pool's last window would start in the padding: ONNX counts it and runtimes do not."""
    source = node.inputs[0].shape or ()
    strides = node.attrs.get("strides") or [1] * len(source)
    pads = node.attrs.get("pads") or [0] * len(source)
    axes = zip(source[2:], dims[2:], strides, pads, strict=False)
    return {
        axis
        for axis, (size, count, stride, pad) in enumerate(axes, 2)
        if isinstance(size, int) and isinstance(count, int) and (count - 1) * stride >= size + pad
    }


def _same_as_input(node: Node, *_: object) -> Dims | None:
    return node.inputs[0].shape


SHAPE_RULES: dict[str, ShapeRule] = {
    "Compress": _compress,
    "Concat": _concat,
    "ConstantOfShape": lambda node, entries, _: entries(node.inputs[0]),
    "Expand": _expand,
    "Flatten": _flatten,
    "GreaterOrEqual": _compare,
    "GroupNormalization": _same_as_input,
    "LessOrEqual": _compare,
    "MeanVarianceNormalization": _same_as_input,
    "NonMaxSuppression": lambda *_: [None, 3],
    "NonZero": lambda node, *_: [node.inputs[0].rank or None, None],
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
    "Upsample": _resize,
}
