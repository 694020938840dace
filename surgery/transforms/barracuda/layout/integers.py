"""Barracuda holds integers as float32, which has every whole number up to 2^24 and no more.

Moving, negating or adding exact numbers gives at worst the nearest float, which is all that a Cast
to float asks for. So a condition is declared only where a node needs its operand to be exact.
"""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS, PICKS, PRODUCTS
from surgery.core.program import Program
from surgery.core.values.bounds import absolute
from surgery.core.values.conditions import within

LARGEST = 2**24 - 1  # the float for any larger number is larger too
NEVER_GROWING = PICKS | {"Abs", "Cast", "Clip", "Concat", "Max", "Min", "Neg", "Pad", "Where"}
OVERFLOWING = ARITHMETIC | {"Abs", "Neg"}


def is_integer(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind in "iu"


def may_wrap(node: Node, program: Program) -> bool:
    """Whether its result is an integer of 8 or 16 bits that may have overflowed."""
    result = node.outputs[0]
    if result.dtype is None or not is_integer(result) or result.dtype.itemsize > 2:
        return False
    limits = np.iinfo(result.dtype)
    if node.op == "Cast":
        source = program.bounds_of(node.inputs[0])
        return source.low <= limits.min - 1 or source.high >= limits.max + 1
    bounds = program.bounds_of(result)
    return node.op in OVERFLOWING and (bounds.low, bounds.high) == (limits.min, limits.max)


class Integers:
    """Declares in `program` what has to hold for its integers to be right as floats."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._peaks: dict[Tensor, float] = {}  # given the conditions so far
        self._were_floats: set[Tensor] = set()  # exact at any size

    def follow(self, node: Node) -> None:
        operands, result = _operands(node), node.outputs[0]
        if node.op == "Cast" and is_float(node.inputs[0].dtype):
            self._were_floats.add(result)
        if not operands:
            return
        peak = self._limit_operands(node, operands)
        for output in filter(is_integer, node.outputs):
            assert output.dtype is not None
            turns_unsigned = node.op in ("Cast", "Sub") and output.dtype.kind == "u"
            if not turns_unsigned:
                self._peaks[output] = min(peak, self.peak(output))
            elif node.op == "Sub" or self._program.bounds_of(operands[0]).low < 0:
                self.limit(node, output, LARGEST)  # a negative number wraps to a large one
            if node.op in NEVER_GROWING and self._were_floats.issuperset(operands):
                self._were_floats.add(output)

    def peak(self, tensor: Tensor) -> float:
        """The largest magnitude that it can have."""
        return self._peaks.get(tensor, self._program.bounds_of(tensor).magnitude)

    def require_exact(self, node: Node, tensor: Tensor) -> None:
        if tensor not in self._were_floats:
            self.limit(node, tensor, LARGEST)

    def limit(self, node: Node, tensor: Tensor, peak: float) -> None:
        if self.peak(tensor) > peak:
            self._program.assume(node.name, tensor, within(-int(peak), int(peak)))
            self._peaks[tensor] = int(peak)

    def _limit_operands(self, node: Node, operands: list[Tensor]) -> float:
        """Declare what the node needs, and give the largest magnitude of its result."""
        x = operands[0]
        if node.op in NEVER_GROWING:
            if node.op == "Cast":
                self._limit_cast(node)
            return max(map(self.peak, operands))
        if node.op in COMPARISONS:  # rounding never carries a number past a small one
            if min(map(self.peak, operands)) > LARGEST:
                self.require_exact(node, x)
                self.require_exact(node, operands[-1])
        elif node.op in ("Add", "Sub", "Div"):
            for operand in operands:
                self.limit(node, operand, LARGEST)
            if node.op == "Div":
                return self.peak(x) // max(absolute(self._program.bounds_of(operands[1])).low, 1)
            return sum(map(self.peak, operands))
        elif node.op == "Mul" or node.op in PRODUCTS:
            return self._limit_product(node)
        elif node.op.startswith("Reduce"):
            count = max((x.size or 1) // (node.outputs[0].size or 1), 1)
            if node.op == "ReduceProd":
                self.limit(node, x, LARGEST ** (1 / count))
                return LARGEST
            self.limit(node, x, LARGEST / count)
            return self.peak(x) * count
        elif node.op == "Pow":
            self._limit_power(node)
            return LARGEST
        return math.inf

    def _limit_cast(self, node: Node) -> None:
        x, result = node.inputs[0], node.outputs[0]
        if may_wrap(node, self._program):
            self.require_exact(node, x)
        elif result.dtype is not None and is_integer(result):
            limits, bounds = np.iinfo(result.dtype), self._program.bounds_of(x)
            if bounds.high > float(limits.max):  # too wide a type for floats to wrap it
                self.limit(node, x, limits.max)
            elif bounds.low < limits.min < 0:
                self.limit(node, x, -limits.min)

    def _limit_product(self, node: Node) -> float:
        x = node.inputs[0]
        axis = 0 if node.attrs.get("transA") else -1
        terms = 1 if node.op == "Mul" else (x.static_shape or (1,))[axis]
        small, large = sorted(node.inputs[:2], key=self.peak)
        if small.value is None:
            self.limit(node, small, math.sqrt(LARGEST / terms))
        self.limit(node, large, LARGEST / terms / max(self.peak(small), 1))
        if node.op == "Gemm":  # it scales and shifts the product
            self.limit(node, node.outputs[0], LARGEST)
            return LARGEST
        return self.peak(small) * self.peak(large) * terms

    def _limit_power(self, node: Node) -> None:
        base, exponent = node.inputs
        if not is_integer(base):
            self.require_exact(node, exponent)  # for the sign of the result
        elif exponent.value is not None:
            self.limit(node, base, LARGEST ** (1 / max(self.peak(exponent), 1)))
        else:
            self.limit(node, node.outputs[0], LARGEST)


def _operands(node: Node) -> list[Tensor]:
    """The integers that it works on. An index that the original can look up is small."""
    if node.op in PICKS or node.op.startswith("Reduce"):
        inputs = node.inputs[:1]
    else:
        inputs = [t for index, t in enumerate(node.inputs) if node.op != "Pad" or index in (0, 2)]
    return list(filter(is_integer, inputs))
