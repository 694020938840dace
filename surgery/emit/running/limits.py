"""Tells whether inputs lead generated code to a documented limit, by following it in NumPy."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from surgery.core.graph import Array
from surgery.emit.lowering.statements import Block, Branch, Lowered, Repeat
from surgery.emit.lowering.values import (
    LARGEST_INT,
    Function,
    Scalar,
    Value,
    evaluate,
    is_beyond_32_bits,
)

# 2^31 - 128 is the largest float32 that an int32 can hold.
LARGEST_OPERANDS = {"to_sort_key": 2**24, "to_int": 2**31 - 128}
# ONNX does not say what these make of NaN, and onnxruntime's answer depends on where it stands.
UNDEFINED_FOR_NAN = ("maximum", "minimum", "non_max_suppression", "top_k")


def passes_integer_limit(lowered: Lowered, feeds: Mapping[str, Array]) -> bool:
    """Whether C and C# are right to report an error, and Python if it does."""
    for name, operands, result in _operations(lowered, feeds):
        if name in LARGEST_OPERANDS and not np.all(np.abs(operands[0]) <= LARGEST_OPERANDS[name]):
            return True
        if name == "as_unsigned" and np.any(operands[0] < 0):
            return True
        if _integer_reach(name, operands) > LARGEST_INT:
            return True
        if any(is_beyond_32_bits(value) for value in (*operands, result)):
            return True
    return False


def is_undefined(lowered: Lowered, feeds: Mapping[str, Array]) -> bool:
    """Whether NaN is ranked, or an integer overflows where nothing says that it wraps."""
    for name, operands, _ in _operations(lowered, feeds):
        if name.endswith(UNDEFINED_FOR_NAN) and any(np.isnan(value).any() for value in operands):
            return True
        if _integer_reach(name, operands) > 2**53:  # onnxruntime computes these in float64
            return True
        if name == "to_int" and not np.all(np.abs(operands[0]) <= LARGEST_OPERANDS[name]):
            return True
    return False


def _integer_reach(name: str, operands: list[Array]) -> float:
    """How large an integer power, or a reduction's running total, can get. For other calls, 0."""
    if name not in ("power", "reduce add", "reduce multiply") or operands[0].dtype.kind != "i":
        return 0
    sizes = np.abs(operands[0].astype(np.float64))
    with np.errstate(all="ignore"):
        if name == "power":
            return float(np.max(sizes ** operands[1], initial=0))
        return float(sizes.sum() if name == "reduce add" else sizes[sizes > 0].prod())


def _operations(
    lowered: Lowered, feeds: Mapping[str, Array]
) -> Iterator[tuple[str, list[Array], Array]]:
    """Each call's function or kernel, operands and result, up to one that fails."""
    values: dict[Value, Any] = {value: value.data for value in lowered.constants}
    for name, value in lowered.inputs.items():
        with np.errstate(over="ignore"):
            values[value] = feeds[name].astype(np.float32 if value.kind == "float" else np.int64)
        yield "input", [], feeds[name]
    yield from _run(lowered.body, values)


def _run(block: Block, values: dict[Value, Any]) -> Iterator[tuple[str, list[Array], Array]]:
    def read(argument: Any) -> Any:
        if isinstance(argument, Scalar):
            return values[argument.value].item()
        return values[argument] if isinstance(argument, Value) else argument

    for statement in block:
        if not values.keys() >= set(statement.reads):
            return
        if isinstance(statement, Branch):
            is_true = values[statement.condition].item()
            yield from _run(statement.then if is_true else statement.otherwise, values)
            continue
        if isinstance(statement, Repeat):
            for turn in range(statement.count):
                values[statement.counter] = np.array(turn)
                yield from _run(statement.body, values)
            continue
        first = statement.arguments[0]
        name = first.name if isinstance(first, Function) else statement.kernel
        name = f"reduce {name}" if statement.kernel == "reduce" else name
        with (
            np.errstate(all="ignore"),
            contextlib.suppress(ArithmeticError, IndexError, ValueError),
        ):
            values[statement.result] = evaluate(statement.kernel, [*map(read, statement.arguments)])
        operands = [values[a] for a in statement.arguments if isinstance(a, Value)]
        yield name, operands, values.get(statement.result, np.zeros(0))
