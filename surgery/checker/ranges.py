"""Bounds on the values that a tensor can hold, by interval arithmetic."""

import math
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CASTS, PICKS
from surgery.core.program import Program

LARGEST_READ = 1 << 20  # elements of a constant


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False  # no value has a fraction

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high


FIXED_BOUNDS = {
    "HardSigmoid": Bounds(0, 1),
    "Hardmax": Bounds(0, 1, whole=True),
    "Sigmoid": Bounds(0, 1),
    "Sign": Bounds(-1, 1, whole=True),
    "Softmax": Bounds(0, 1),
} | dict.fromkeys(("Cos", "Erf", "Sin", "Softsign", "Tanh"), Bounds(-1, 1))


class Ranges:
    """With `modest`, what nothing bounds is taken to be small, as a mask or a feature is.

    What is out of range even then is a sure fault; what is in range without it is surely safe.
    """

    def __init__(self, program: Program, *, modest: bool = False) -> None:
        self._modest = modest
        self._computed: dict[Tensor, Bounds | None] = {}
        for node in program.graph.nodes:
            if node.outputs and not node.domain:
                self._computed[node.outputs[0]] = self._of_result(node)

    def of(self, tensor: Tensor) -> Bounds:
        dtype = tensor.dtype or np.dtype(np.float32)
        if dtype.kind == "b":
            return Bounds(0, 1, whole=True)
        if dtype.kind in "iuf" and 0 < (tensor.size or 0) <= LARGEST_READ:
            values = tensor.value
            if values is not None:
                whole = bool((values == np.trunc(values)).all())
                return Bounds(float(values.min()), float(values.max()), whole)
        if dtype.kind not in "iu":
            return self._computed.get(tensor) or (Bounds(-3, 3) if self._modest else Bounds())
        limits = np.iinfo(dtype)
        bounds = self._computed.get(tensor) or (Bounds(0, 1) if self._modest else Bounds())
        if bounds.within(limits.min, limits.max):
            return Bounds(math.trunc(bounds.low), math.trunc(bounds.high), whole=True)
        return Bounds(limits.min, limits.max, whole=True)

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
