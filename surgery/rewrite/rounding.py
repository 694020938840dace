"""Conditions for computing in float32 what the original rounds to float16, or holds in float64."""

import numpy as np

from surgery.core.graph import Array, Node, Tensor, is_float
from surgery.core.graph.ops import CASTS, COMPARISONS, ELEMENTWISE, REARRANGEMENTS, SIZE_READERS
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption

PERIODIC_OPS = frozenset({"Cos", "Mod", "Sin", "Tan"})
SENSITIVE_OPS = COMPARISONS | PERIODIC_OPS | {"Round", "Sign"}


def _rounded(value: Array, dtype: type = np.float16) -> Array:
    with np.errstate(over="ignore"):
        return value.astype(dtype)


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
HELD_BY_FLOAT32 = Assumption(
    "holds a value that needs more than float32's 7 digits",
    lambda value: np.array_equal(_rounded(value, np.float32), value, equal_nan=True),
    lambda _, bounds: bounds.whole and bounds.within(-(2**24), 2**24),
)


def reader_of_all_digits(fed: Tensor) -> Node | None:
    """Of a tensor in float64. What float32 loses of two times may be all of their difference."""
    readers = (n for n in fed.consumers if fed.dtype == np.float64 and n.op not in SIZE_READERS)
    return next((n for n in readers if n.op != "Cast" or n.outputs[0].dtype != np.float32), None)


def starts_doubles(node: Node) -> bool:
    """Whether it makes float64 of other values, and more is done with that than to hand it on."""
    is_widening = node.op in CASTS and node.inputs[0].dtype != np.float64
    return is_widening and reader_of_all_digits(node.outputs[0]) is not None


def declare_lost_digits(fed: Tensor, program: Program) -> None:
    if reader := reader_of_all_digits(fed):
        program.assume(reader.name, fed, HELD_BY_FLOAT32)


def declare_skipped_rounding(cast: Node, program: Program) -> None:
    """For a Cast to float16. To skip it is mere rounding, until something is decided by it."""
    readers = list(cast.outputs[0].consumers)
    if decides_something(cast):
        assumption = SAME_WHOLE_PART if all(map(truncates, readers)) else UNROUNDED
        program.assume(cast.name, cast.inputs[0], assumption)


def truncates(node: Node) -> bool:
    result = node.outputs[0].dtype
    is_to_integer = node.op == "Cast" and result is not None and result.kind in "iu"
    return is_to_integer and is_float(node.inputs[0].dtype)


def decides_something(cast: Node) -> bool:
    """Whether a whole number is made of the result, or it is tested before a layer blurs it."""
    waiting, seen = [(cast, True)], {(cast, True)}
    while waiting:
        node, is_sharp = waiting.pop()
        if (
            node.op in ("Ceil", "Floor")
            or truncates(node)
            or (is_sharp and node.op in SENSITIVE_OPS)
        ):
            return True
        is_sharp = is_sharp and node.op in ELEMENTWISE | REARRANGEMENTS
        readers = {(r, is_sharp) for x in node.outputs if is_float(x.dtype) for r in x.consumers}
        waiting.extend(readers - seen)
        seen |= readers
    return False
