"""NumPy forms of the ops that compute shapes.

A *partial* value is an object array whose entries are numbers, symbols, or None for unknown.
Ops that only move entries around accept partial values as they are.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from surgery.core.graph import Array, Node
from surgery.core.graph.ops import RESHAPES
from surgery.core.graph.symbols import Symbols
from surgery.core.graph.weights import is_native

Kernel: TypeAlias = Callable[..., Any]


def slice_bounds(start: int, end: int, step: int, length: int) -> range:
    """The indices that ONNX's Slice picks. For a negative step it clamps unlike Python."""
    start += length if start < 0 else 0
    end += length if end < 0 else 0
    if step > 0:
        return range(min(max(start, 0), length), min(max(end, 0), length), step)
    return range(min(max(start, 0), length - 1), min(max(end, -1), length - 1), step)


def _slice(node: Node, data: Array, *_: Array) -> Array:
    starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
    axes = node.operand(3, "axes", range(len(starts)))
    steps = node.operand(4, "steps", [1] * len(starts))
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        picked = slice_bounds(start, end, step, data.shape[axis])
        data = data.take(np.array(picked, np.int64), axis)
    return data


def _reshaped(node: Node, data: Array, *_: Array) -> Array:
    return data.reshape(node.outputs[0].static_shape or ())


def _split(node: Node, data: Array, *_: Array) -> list[Array]:
    axis = node.attrs.get("axis", 0)
    sizes = [(output.static_shape or ())[axis] for output in node.outputs]
    return np.split(data, np.cumsum(sizes[:-1], dtype=np.int64), axis)


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # ONNX truncates towards zero


def _reduce_product(node: Node, data: Array, *_: Array) -> Array | None:
    reduces_every_axis = node.outputs[0].size == 1 and data.size > 1
    return _reshaped(node, np.asarray(data.prod())) if reduces_every_axis else None


def _elementwise(function: Kernel) -> Kernel:
    return lambda _, *operands: function(*operands)


def _variadic(function: Kernel) -> Kernel:
    return lambda _, *operands: functools.reduce(function, operands)


MOVING_KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(RESHAPES, _reshaped),
    "Concat": lambda node, *parts: np.concatenate(parts, node.attrs["axis"]),
    "Expand": lambda node, data, _: np.broadcast_to(data, node.outputs[0].shape),
    "Gather": lambda node, data, indices: data.take(indices, node.attrs.get("axis", 0)),
    "Slice": _slice,
    "Split": _split,
    "Tile": lambda _, data, repeats: np.tile(data, repeats),
    "Transpose": lambda node, data: data.transpose(node.attrs.get("perm")),
    "Where": _elementwise(np.where),
}
# Only ops whose result IEEE 754 defines exactly, so that NumPy and a runtime agree.
COMPUTING_KERNELS: dict[str, Kernel] = {
    "Abs": _elementwise(np.abs),
    "Add": _elementwise(np.add),
    "And": _elementwise(np.logical_and),
    "Cast": lambda node, data: data.astype(node.outputs[0].dtype),
    "Ceil": _elementwise(np.ceil),
    "ConstantOfShape": lambda node, shape: np.full(shape, np.ravel(node.attrs.get("value", 0))[0]),
    "Div": _elementwise(_divide),
    "Equal": _elementwise(np.equal),
    "Floor": _elementwise(np.floor),
    "Greater": _elementwise(np.greater),
    "GreaterOrEqual": _elementwise(np.greater_equal),
    "Less": _elementwise(np.less),
    "LessOrEqual": _elementwise(np.less_equal),
    "Max": _variadic(np.maximum),
    "Min": _variadic(np.minimum),
    "Mod": lambda node, a, b: np.fmod(a, b) if node.attrs.get("fmod") else np.mod(a, b),
    "Mul": _elementwise(np.multiply),
    "Neg": _elementwise(np.negative),
    "Not": _elementwise(np.logical_not),
    "Or": _elementwise(np.logical_or),
    "Range": lambda node, start, _, step: start + step * np.arange(node.outputs[0].size),
    "Reciprocal": _elementwise(np.reciprocal),
    "ReduceProd": _reduce_product,
    "Sqrt": _elementwise(np.sqrt),
    "Sub": _elementwise(np.subtract),
}
KERNELS = MOVING_KERNELS | COMPUTING_KERNELS


def evaluate(node: Node, operands: Sequence[Array | None], symbols: Symbols) -> list[Array] | None:
    """The values of a node whose output shapes are known, or None if it has no kernel here."""
    if node.domain or node.op not in KERNELS or "broadcast" in node.attrs:
        return None
    tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.name]
    if not all(is_native(tensor.dtype) for tensor in tensors):
        return None
    partial = any(operand is not None and operand.dtype == object for operand in operands)
    try:
        with np.errstate(all="ignore", divide="raise"):
            if partial and node.op not in MOVING_KERNELS:
                result = _symbolic(node, operands, symbols)
            elif partial and node.op == "Where" and node.inputs[0].value is None:
                return None
            else:
                result = KERNELS[node.op](node, *operands)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None  # an invalid node, or an index that is only partly known
    if result is None:
        return None
    results = result if isinstance(result, list) else [result]
    settled = [settle(r, out.dtype) for r, out in zip(results, node.outputs, strict=True)]
    agrees = all(r.shape == out.shape for r, out in zip(settled, node.outputs, strict=True))
    return settled if agrees else None


def settle(value: Any, dtype: Any) -> Array:
    """An ordinary array where every entry is a number, and a partial one otherwise."""
    array = np.asarray(value, object if value is None or isinstance(value, str) else None)
    if array.dtype == object and any(x is None or isinstance(x, str) for x in array.flat):
        return array
    return array.astype(dtype, copy=False)


def _symbolic(node: Node, operands: Sequence[Any], symbols: Symbols) -> Any:
    source, result = node.inputs[0].dtype, node.outputs[0].dtype
    assert source is not None
    assert result is not None
    if node.op == "Cast" and result.kind in "if" and result.itemsize >= 4:
        return np.frompyfunc(
            lambda x: x if x is None or isinstance(x, str) else result.type(x).item(), 1, 1
        )(operands[0])
    if source.kind != "i":
        return None
    if node.op == "ReduceProd" and node.outputs[0].size == 1:
        entries = operands[0].ravel().tolist()
        if all(_is_size(entry) for entry in entries):
            return _reshaped(node, np.array(symbols.product(entries), object))
    if node.op in ("Add", "Div", "Equal", "Mul", "Sub"):
        return np.frompyfunc(functools.partial(_combine, node.op, symbols), 2, 1)(*operands)
    return None


def _is_size(entry: Any) -> bool:
    return isinstance(entry, str) or (entry is not None and entry >= 0)


def _combine(op: str, symbols: Symbols, a: Any, b: Any) -> Any:
    """One entry of a result. A symbol is a size, so what may be negative is None."""
    if a is None or b is None:
        return None
    if not isinstance(a, str) and not isinstance(b, str):
        return KERNELS[op](None, np.array(a), np.array(b)).item()
    sizes = _is_size(a) and _is_size(b)
    match op:
        case "Equal" if a == b:
            return True
        case "Equal" if not sizes:
            return False
        case "Sub" if a == b:
            return 0
        case "Add" | "Sub" if b == 0:
            return a
        case "Add" if sizes:
            return b if a == 0 else symbols.derived("+", frozenset((a, b)))
        case "Mul" if sizes:
            return symbols.product((a, b))
        case "Div" if sizes:
            exact = symbols.quotient((a,), (b,))
            return symbols.derived("/", a, b) if exact is None else exact
    return None
