"""Barracuda skips a Cast to float16. That is mere rounding, until a whole number is made of it."""

import numpy as np

from surgery.core.graph import Array, Node, is_float
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption


def _rounded(value: Array) -> Array:
    with np.errstate(over="ignore"):
        return value.astype(np.float16)


UNROUNDED = Assumption(
    "holds a value that float16 would round",
    lambda value: np.array_equal(_rounded(value), value, equal_nan=True),
    lambda _, bounds: bounds.whole and bounds.within(-2048, 2048),
)
SAME_WHOLE_PART = Assumption(
    "holds a value whose whole part float16 would change",
    lambda value: np.array_equal(np.trunc(_rounded(value)), np.trunc(value), equal_nan=True),
    UNROUNDED.is_certain,
)


def declare_skipped_rounding(cast: Node, program: Program) -> None:
    readers = list(cast.outputs[0].consumers)
    if reaches_whole_numbers(cast):
        assumption = SAME_WHOLE_PART if all(map(_truncates, readers)) else UNROUNDED
        program.assume(cast.name, cast.inputs[0], assumption)


def _truncates(node: Node) -> bool:
    result = node.outputs[0].dtype
    is_to_integer = node.op == "Cast" and result is not None and result.kind in "iu"
    return is_to_integer and is_float(node.inputs[0].dtype)


def reaches_whole_numbers(start: Node) -> bool:
    waiting, seen = [start], {start}
    while waiting:
        node = waiting.pop()
        if node.op in ("Ceil", "Floor") or _truncates(node):
            return True
        readers = {r for x in node.outputs if is_float(x.dtype) for r in x.consumers} - seen
        waiting.extend(readers)
        seen |= readers
    return False
