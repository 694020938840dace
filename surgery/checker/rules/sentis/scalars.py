"""Arithmetic with single numbers, which Sentis merges and so rounds otherwise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surgery.checker import Finding, Target, rule
from surgery.checker.rules.sentis.fusions import bias_of, kept_apart
from surgery.checker.rules.sentis.neighbours import (
    fixed_operand,
    fusable_source,
    is_compared,
    is_fixed,
    is_scalar_arithmetic,
)
from surgery.core.graph import Node, is_float
from surgery.core.graph.ops import ARITHMETIC, PRODUCTS
from surgery.core.program import Program
from surgery.transforms.sentis.barriers import BlockFusion
from surgery.transforms.sentis.doubles import LARGEST_FLOAT

MOST_CARRIED = 1000  # times an addend. Beside more, float32 loses over a ten-thousandth of it


@rule("sentis-merged-numbers")
def merged_numbers(
    program: Program, target: Target, *, into_dense: bool = False
) -> Iterator[Finding]:
    """A run of arithmetic with single numbers becomes one `a * x + b`, which float32 cannot hold.

    In `(1 - mask) * -1e9 + 2`, the 2 is lost beside the 1e9 that the mask was to cancel. In
    `(pascals - 101325) * 0.3`, the last digits are. In 2.4, a dense layer absorbs an offset too.
    """
    lines: dict[Node, Line] = {}
    for node in program.nodes(*ARITHMETIC):
        own = _line_of(node)
        if own is None:
            continue
        lines[node], first = own, fusable_source(node)
        if first in lines:
            if _holds_both(lines[first], own):
                lines[node] = lines[first].then(own)
            else:
                yield kept_apart(first, node)
    for node in program.nodes(*PRODUCTS):
        first, weights = fusable_source(node), node.inputs[1].value
        if into_dense and first in lines and weights is not None and bias_of(node):
            steepest = float(np.abs(weights).max(initial=0))
            if _cancels_digits(lines[first], steepest):
                yield kept_apart(first, node)


@rule("sentis-merged-scaler", severity="warning")
def merged_scaler(program: Program, target: Target) -> Iterator[Finding]:
    """`(x - mean) * scale` is multiplied out, which moves the last bit of what is then compared.

    A tree's threshold often lies exactly on a value that the scaler gives.
    """
    for node in program.nodes("Mul"):
        first = fusable_source(node) if _line_of(node) else None
        before = first and _line_of(first)
        if before and before.offset and is_compared(node):
            message = f"is merged with {first}, which can tip a comparison behind it"
            yield Finding(node, message, BlockFusion((node.name,)))


class Line(NamedTuple):
    slope: float
    offset: float

    def then(self, other: "Line") -> "Line":
        return Line(self.slope * other.slope, self.offset * other.slope + other.offset)


def _line_of(node: Node) -> Line | None:
    constant = fixed_operand(node) if is_scalar_arithmetic(node) else None
    if constant is None or constant.value is None or not is_float(constant.dtype):
        return None
    if all(map(is_fixed, node.inputs)):
        return None
    number, comes_first = float(constant.value.item()), constant is node.inputs[0]
    match node.op:
        case "Add":
            return Line(1, number)
        case "Sub":
            return Line(-1, number) if comes_first else Line(1, -number)
        case "Mul":
            return Line(number, 0)
    return None if comes_first or not number else Line(1 / number, 0)


def _holds_both(first: Line, second: Line) -> bool:
    if not all(abs(number) <= LARGEST_FLOAT for number in first.then(second)):
        return False
    if not second.offset:
        return not _cancels_digits(first, second.slope)
    return abs(first.offset * second.slope) <= MOST_CARRIED * max(abs(second.offset), 1)


def _cancels_digits(line: Line, factor: float) -> bool:
    """`(1 - mask) * factor` stays exact, so a line counts only if it is zero beyond 1."""
    offset, slope = map(abs, (line.offset, line.slope))
    return offset > slope and (offset > MOST_CARRIED * slope or offset * abs(factor) > MOST_CARRIED)
