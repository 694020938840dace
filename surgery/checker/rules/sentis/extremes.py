"""Kernels that are right for ordinary values, and wrong at an edge.

The graph seldom shows that the edge is reached, so these are warnings, which `fix` repairs.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.removal import decompose
from surgery.checker.rules.sentis.neighbours import is_fixed, reader_ops, source
from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, ELEMENTWISE, PRODUCTS, REARRANGEMENTS, REDUCE_OPS
from surgery.core.program import Program
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.sentis.doubles import LARGEST_FLOAT
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.values import WHERE_SINCE, has_both_zeros, keeps_ties

LARGEST_EXPONENT = math.log(LARGEST_FLOAT)
# Beyond these, adding 1 in float32 costs more than a ten-thousandth of the result.
LOWEST_FOR_ASINH, LOWEST_FOR_SOFTPLUS = -20, -6
# A Relu ends the trace: one that meets minus infinity is reported itself.
PASSING_INFINITIES = (ELEMENTWISE | REARRANGEMENTS | REDUCE_OPS | {"Concat", "Pad"}) - {"Relu"}
MAGNIFYING_SMALL_VALUES = frozenset({"Div", "Log", "Pow", "Reciprocal", "Sqrt"})
FEW_ENTRIES = (2, 3)  # which are often close together by chance


@rule("sentis-extreme-value", severity="warning")
def extreme_value(program: Program, target: Target) -> Iterator[Finding]:
    """An op is computed by a formula that fails for large, tiny or infinite values.

    Relu is (x + |x|) / 2, which is NaN for the minus infinity of a mask, of Log(0) or of -1 / 0.
    Asinh and Softplus lose their digits far below zero, and Sinh and Cosh overflow early.
    LayerNormalization takes the variance as a difference of squares.
    """
    for node in program.graph.nodes:
        if fault := _fault_at_edge(node, program):
            respelt = node.op == "Asinh"
            fix = Fix(Respell((node.name,))) if respelt else decompose(node, program, target)
            yield Finding(node, fault, fix)


def _fault_at_edge(node: Node, program: Program) -> str:
    if not node.inputs or node.domain:
        return ""
    x = node.inputs[0]
    match node.op:
        case "LayerNormalization" if x.shape and x.shape[-1] in FEW_ENTRIES:
            return "loses the variance of its few entries when they are large and close together"
        case "Asinh" if program.bounds_of(x).low < LOWEST_FOR_ASINH:
            return "is inexact for large negative values"
        case "Cosh" | "Sinh" if program.bounds_of(x).magnitude > LARGEST_EXPONENT:
            return "overflows a little too early"
        case "Softplus" if MAGNIFYING_SMALL_VALUES.intersection(reader_ops(node)):
            if program.bounds_of(x).low < LOWEST_FOR_SOFTPLUS:
                return "rounds its smallest results to 0, and what reads it magnifies that"
        case "LeakyRelu" | "PRelu" | "Relu" if _meets(x, np.isinf, partial(_has_pole, program)):
            if program.bounds_of(x).allows(-math.inf):
                return "gives NaN for minus infinity"
        case "Relu" if _meets(x, _is_near_largest):
            return "overflows for the largest floats"
    return ""


def _is_near_largest(values: Array) -> Array:
    return np.asarray(values.astype(float) > LARGEST_FLOAT / 2)


def _has_pole(program: Program, node: Node) -> bool:
    """A divisor of one sign is a norm or a count, and what it divides is 0 when it is."""
    if node.op in ("Div", "Reciprocal") and not is_fixed(node.inputs[-1]):
        divisor = program.bounds_of(node.inputs[-1])
        return divisor.low < 0 <= divisor.high
    return node.op in ("Log", "ReduceLogSum")


def _meets(
    tensor: Tensor,
    is_edge: Callable[[Array], Array],
    makes_one: Callable[[Node], bool] = lambda _: False,
) -> bool:
    """Whether such a value is put there on purpose. Almost any network may overflow by accident."""
    pending, seen = [tensor], {tensor}
    while pending:
        tensor = pending.pop()
        node, values = source(tensor), tensor.value
        if not node:
            if values is not None and values.dtype.kind == "f" and is_edge(values).any():
                return True
        elif makes_one(node):
            return True
        elif node.op in CONVOLUTIONS | PRODUCTS:
            pending += node.inputs[2:]  # the bias
        elif node.op in PASSING_INFINITIES:
            pending += set(node.inputs) - seen
            seen.update(node.inputs)
    return False


@rule("sentis-signed-zero", severity="warning")
def signed_zero(program: Program, target: Target) -> Iterator[Finding]:
    """ArgMax and its like tell -0 from +0, and so break a tie between them the wrong way."""
    for node in program.nodes("ArgMax", "ArgMin", "Hardmax"):
        if has_both_zeros(node.inputs[0], program):
            newer = [SetOpset(WHERE_SINCE)] if program.opset < WHERE_SINCE else []
            fix = Fix(*newer, Respell((node.name,)))
            yield Finding(node, "may pick a later zero than the first", fix)


@rule("sentis-score-threshold", severity="warning")
def score_threshold(program: Program, target: Target) -> Iterator[Finding]:
    """NonMaxSuppression keeps a box whose score equals the threshold, such as a masked one at 0."""
    for node in program.nodes("NonMaxSuppression"):
        if keeps_ties(node, program):
            message = "keeps the boxes whose score equals its threshold"
            yield Finding(node, message, Respell((node.name,)))
