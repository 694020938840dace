"""Bounds on the values that a tensor can hold, by interval arithmetic.

An input that nobody has given a range holds any finite number. Sums and products of finite float32
numbers are taken to stay finite: no real model works near 3e38.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CASTS, PICKS

LARGEST_READ = 1 << 20  # elements of a constant
# These can make NaN or an infinity of finite operands.
SINGULAR_OPS = {
    *("Acos", "Acosh", "Asin", "Atanh", "Cosh", "Div", "Exp", "Log", "Mod", "Pow", "Reciprocal"),
    *("ReduceLogSum", "ReduceProd", "Sinh", "Sqrt", "Tan"),
}


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False  # no value has a fraction
    finite: bool = True  # no value is NaN or infinite, even where there is no bound

    def within(self, low: float, high: float) -> bool:
        return self.finite and low <= self.low and self.high <= high


ANYTHING = Bounds(finite=False)
FIXED_BOUNDS = {
    "HardSigmoid": Bounds(0, 1),
    "Hardmax": Bounds(0, 1, whole=True),
    "Sigmoid": Bounds(0, 1),
    "Sign": Bounds(-1, 1, whole=True),
    "Softmax": Bounds(0, 1),
} | dict.fromkeys(("Cos", "Erf", "Sin", "Softsign", "Tanh"), Bounds(-1, 1))


class Intervals:
    """Works out each tensor's bounds when it is first asked. `given` are those of inputs, by name.

    With `modest`, what nothing bounds is taken to be small, as a mask or a feature is. What is out
    of range even then is a sure fault; what is in range without it is surely safe.
    """

    def __init__(self, given: Mapping[str, Bounds], *, modest: bool = False) -> None:
        self._given, self._modest = given, modest
        self._known: dict[Tensor, Bounds] = {}

    def of(self, tensor: Tensor) -> Bounds:
        stack = [tensor]
        while tensor not in self._known:
            node = stack[-1].producer
            missing = [t for t in node.inputs if t.name and t not in self._known] if node else []
            if missing:
                stack += missing
            elif (ready := stack.pop()) not in self._known:
                self._known[ready] = self._work_out(ready)
        return self._known[tensor]

    def _work_out(self, tensor: Tensor) -> Bounds:
        dtype = tensor.dtype or np.dtype(np.float32)
        if dtype.kind == "b":
            return Bounds(0, 1, whole=True)
        is_read = dtype.kind in "iuf" and 0 < (tensor.size or 0) <= LARGEST_READ
        if is_read and (values := tensor.value) is not None:
            whole, finite = (
                bool((values == np.trunc(values)).all()),
                bool(np.isfinite(values).all()),
            )
            return Bounds(float(values.min()), float(values.max()), whole, finite)
        node = tensor.producer
        if node is None:
            found, finite = self._given.get(tensor.name), True
        else:
            is_known_op = not node.domain and tensor is node.outputs[0]
            found = self._of_result(node) if is_known_op else None
            finite = self._stays_finite(node)
        if dtype.kind not in "iu":
            found = found or (Bounds(-3, 3) if self._modest else Bounds())
            return found._replace(finite=found.finite and finite)
        limits = np.iinfo(dtype)
        found = found or (Bounds(0, 1) if self._modest else Bounds())
        if found.within(limits.min, limits.max):
            return Bounds(math.trunc(found.low), math.trunc(found.high), whole=True)
        return Bounds(limits.min, limits.max, whole=True)

    def _stays_finite(self, node: Node) -> bool:
        if node.op in SINGULAR_OPS or node.domain or node.bodies:
            return False
        return all(self.of(tensor).finite for tensor in node.inputs if tensor.name)

    def _of_result(self, node: Node) -> Bounds | None:
        op = node.op
        if op in FIXED_BOUNDS:
            return FIXED_BOUNDS[op]
        if op in PICKS | CASTS:
            return self.of(node.inputs[0])
        if op in ("ArgMax", "ArgMin") and (shape := node.inputs[0].shape):
            size = shape[node.attrs.get("axis", 0) % len(shape)]
            return Bounds(0, size - 1, whole=True) if isinstance(size, int) else None
        if op == "Clip":
            x = self.of(node.inputs[0])
            low, high = node.operand(1, "min", -math.inf), node.operand(2, "max", math.inf)
            if low is None or high is None:
                return None
            low, high = float(np.min(low)), float(np.max(high))
            whole = x.whole and low == np.trunc(low) and high == np.trunc(high)
            return Bounds(min(max(x.low, low), high), min(max(x.high, low), high), whole)
        if op in ("Abs", "Ceil", "Floor", "Neg", "Relu", "Round"):
            return _unary(op, self.of(node.inputs[0]))
        if op in ("Add", "Concat", "Max", "Min", "Mod", "Mul", "Sub", "Where"):
            operands = node.inputs[1:] if op == "Where" else node.inputs
            return _combined(node, [self.of(tensor) for tensor in operands])
        return None


def _unary(op: str, x: Bounds) -> Bounds:
    if op == "Abs":
        return Bounds(0, max(-x.low, x.high), x.whole)
    if op == "Neg":
        return Bounds(-x.high, -x.low, x.whole)
    if op == "Relu":
        return Bounds(max(x.low, 0), max(x.high, 0), x.whole)
    return Bounds(float(np.floor(x.low)), float(np.ceil(x.high)), whole=True)


def _combined(node: Node, operands: list[Bounds]) -> Bounds | None:
    lows, highs, wholes = zip(*operands, strict=True)
    a, b = operands[0], operands[-1]
    match node.op:
        case "Add":
            ends = [a.low + b.low, a.high + b.high]
        case "Sub":
            ends = [a.low - b.high, a.high - b.low]
        case "Mul":
            ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        case "Max":
            ends = [max(lows), max(highs)]
        case "Min":
            ends = [min(lows), min(highs)]
        case "Mod" if b.low > 0 and not node.attrs.get("fmod"):
            ends = [0, b.high - 1 if all(wholes) else b.high]
        case "Concat" | "Where":
            ends = [*lows, *highs]
        case _:
            return None
    return None if any(map(math.isnan, ends)) else Bounds(min(ends), max(ends), all(wholes))
