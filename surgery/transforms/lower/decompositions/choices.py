"""Where, by arithmetic. The trouble is the side that is not chosen: 0 times infinity is NaN."""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import CASTS, DRAWS, ELEMENTWISE, PICKS
from surgery.core.values.bounds import NEARLY_ZERO, absolute
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import as_type, clip, shift, subtract_from, variant
from surgery.rewrite.known import dtype_of
from surgery.transforms.lower.decompositions.table import decomposition

# Which operand can make an op's result NaN or infinite, and a value of it that does not.
HARMLESS_OPERANDS = {
    **dict.fromkeys(("Acos", "Asin", "Atanh", "Cosh", "Exp", "Sinh"), (0, 0)),
    **dict.fromkeys(("Acosh", "Log", "Pow", "Reciprocal", "Sqrt"), (0, 1)),
    **dict.fromkeys(("Div", "Mod"), (1, 1)),
}
REPEATABLE_OPS = ELEMENTWISE - CASTS - DRAWS - {"Dropout", "Where"}
MOST_NODES_REPEATED = 24


@decomposition("Where")
def where_by_masking(node: Node, b: Builder) -> Tensor:
    condition, x, y = node.inputs
    dtype = dtype_of(x)
    if dtype.kind == "b":
        return b.op("Or", b.op("And", condition, x), b.op("And", b.op("Not", condition), y))
    if dtype.kind not in "fi":
        raise Declined(f"it chooses between values of type {dtype}")
    fixed, mask = condition.value, as_type(b, condition, dtype)
    rest = subtract_from(b, 1, mask) if fixed is None else b.constant(~fixed, dtype)
    x, y = _Side(b, mask, rest).made_safe(x), _Side(b, rest, mask).made_safe(y)
    return b.op("Add", _product(b, x, mask), _product(b, y, rest))


@decomposition("Where")
def where_by_limiting(node: Node, b: Builder) -> Tensor:
    """The side that is not chosen is pushed down to minus infinity."""
    condition, x, y = node.inputs
    if dtype_of(x).kind != "f":
        raise Declined(f"it chooses between values of type {x.dtype}")
    for side in (x, y):
        b.assume(side, NOT_NAN)
    ceiling = b.op("Mul", shift(b, as_type(b, condition, dtype_of(x)), -0.5), math.inf)
    return b.op("Max", b.op("Min", ceiling, x), b.op("Min", b.op("Neg", ceiling), y))


class _Side:
    """Computes one side of a Where again, with harmless operands wherever it is not chosen."""

    def __init__(self, b: Builder, chosen: Tensor, unchosen: Tensor) -> None:
        self._b, self._chosen, self._unchosen = b, chosen, unchosen
        self._repeated: dict[Tensor, Tensor] = {}
        self._count = 0

    def made_safe(self, x: Tensor) -> Tensor:
        """Even a product overflows where it is not meant to be used, as of 3.4e38 for "no hit"."""
        bounds = self._b.program.bounds_of(x)
        if bounds.finite and math.isinf(bounds.magnitude) and _is_computed(x):
            largest = float(np.finfo(dtype_of(x)).max)
            return clip(self._b, x, -largest, largest)
        return self.made_finite(x)

    def made_finite(self, x: Tensor) -> Tensor:
        """`x` where the side is chosen, and some finite number elsewhere."""
        if self._b.program.bounds_of(x).finite:
            return x
        if x not in self._repeated:
            self._repeated[x] = self._repeat(x)
        return self._repeated[x]

    def _repeat(self, x: Tensor) -> Tensor:
        b, node = self._b, x.producer
        self._count += 1
        # In float16 even a sum overflows.
        is_wide = is_float(x.dtype) and dtype_of(x).itemsize >= 4
        is_repeatable = node and not node.domain and node.op in REPEATABLE_OPS and is_wide
        if not node or not is_repeatable or self._count > MOST_NODES_REPEATED:
            raise Declined(f'"{x.name}" may be NaN or infinite')
        operands = [self.made_finite(tensor) if tensor.name else tensor for tensor in node.inputs]
        if node.op in HARMLESS_OPERANDS:
            index, harmless = HARMLESS_OPERANDS[node.op]
            if not _is_safe_divisor(b, node):
                kept = _product(b, operands[index], self._chosen)
                operands[index] = b.op("Add", kept, self._unchosen) if harmless else kept
        return variant(b, node, *operands)[0]


def _is_safe_divisor(b: Builder, node: Node) -> bool:
    if node.op != "Div":
        return False
    divisor = b.program.bounds_of(node.inputs[1])
    return divisor.finite and absolute(divisor).low >= NEARLY_ZERO


def _is_computed(x: Tensor) -> bool:
    """Whether it can be larger than every input and weight."""
    while x.producer and x.producer.op in PICKS | {"Abs", "Neg", "Relu"}:
        x = x.producer.inputs[0]
    return x.producer is not None


def _product(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.op("Mul", x, y) if x.value is None else b.op("Mul", y, x)
