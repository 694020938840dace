"""Barracuda holds integers as float32, which has every whole number up to 2^24 and no more.

Moving or negating a number leaves at worst the nearest float, which is all that a Cast to float
asks for. So a condition is declared only where a node needs its operand to be exact.
"""

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS, PICKS
from surgery.core.program import Program
from surgery.core.values.conditions import within
from surgery.rewrite import Builder
from surgery.rewrite.retyping import assume_exact_in, data_inputs

EXACT = within(1 - 2**24, 2**24 - 1)  # the float for any larger number is larger too
NEVER_GROWING = PICKS | {"Abs", "Clip", "Concat", "Max", "Min", "Neg", "Pad", "Sign", "Where"}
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
        self._exact: set[Tensor] = set()  # given the conditions so far

    def follow(self, node: Node) -> None:
        if not any(map(is_integer, (*node.inputs, *node.outputs))):
            return
        data = {i: node.inputs[i] for i in data_inputs(node) if is_integer(node.inputs[i])}
        result = node.outputs[0]
        if node.op == "Cast":
            self._follow_cast(node)
        elif node.op in NEVER_GROWING:
            if data and all(map(self._is_exact, data.values())):
                self._exact.update(node.outputs)
        elif data:
            only_reads = node.op in COMPARISONS and all(map(self._is_exact, data.values()))
            if not only_reads:
                assume_exact_in(Builder(self._program, node.name), node, np.dtype(np.float32), data)
            self._exact.add(result)
        if node.op == "Sub" and _is_unsigned(result):
            self._assume_no_negatives(node)

    def require_exact(self, node: Node, tensor: Tensor) -> None:
        if not self._is_exact(tensor):
            self._program.assume(node.name, tensor, EXACT)
            self._exact.add(tensor)

    def _is_exact(self, tensor: Tensor) -> bool:
        return tensor in self._exact or EXACT.is_certain(tensor, self._program.bounds_of(tensor))

    def _follow_cast(self, node: Node) -> None:
        x, result = node.inputs[0], node.outputs[0]
        if result.dtype is None or not is_integer(result):
            return
        limits = np.iinfo(result.dtype)
        if is_float(x.dtype) and not self._program.bounds_of(x).finite:
            # ONNX leaves the rest undefined. Runtimes reach the narrow types through int32.
            wide = np.iinfo(np.int32) if limits.bits < 32 else limits
            self._program.assume(node.name, x, within(wide.min, wide.max))
        elif is_integer(x) and may_wrap(node, self._program):
            self.require_exact(node, x)
        elif is_integer(x) and not self._is_exact(x):  # too wide a type for floats to wrap it
            self._program.assume(node.name, x, within(limits.min, limits.max))
        elif _is_unsigned(result) and self._program.bounds_of(x).low < 0:
            self._assume_no_negatives(node)
        if not is_integer(x) or self._is_exact(x):
            self._exact.add(result)

    def _assume_no_negatives(self, node: Node) -> None:
        """In an unsigned type they wrap to large numbers."""
        self._program.assume(node.name, node.outputs[0], EXACT)


def _is_unsigned(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "u"
