"""Generated code has 32-bit numbers. Where a tail has wider ones, this says what comes of it.

An integer beyond 32 bits becomes the nearest that fits. That is exact where it only means "no
limit", as for the end of a Slice.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CASTS, COMPARISONS, PICKS, SIZE_READERS
from surgery.core.program import Program
from surgery.emit.lowering.values import LARGEST_INT

ABOVE, BELOW = "above", "below"
# By position, the inputs for which the nearest 32-bit integer does as well as a larger one.
LIMITS = {"Loop": (0,), "NonMaxSuppression": (2,), "Slice": (1, 2, 4)}
# Over no entries, these give the least or the largest integer of their type.
EMPTY_RESULTS = {"ReduceMax": BELOW, "ReduceMin": ABOVE}
MOVES = PICKS | {"Compress", "Concat", "Where"}
KEEPING_VALUES = MOVES | CASTS | SIZE_READERS | {"Constant", "ConstantOfShape", "If"}


def is_read_as_a_limit(tail: Program, tensor: Tensor) -> bool:
    """Whether an input may hold any integer, and still be read as the nearest of 32 bits."""
    return not any(_misreadings(tail, {tensor: {ABOVE, BELOW}}))


def conditions_of(tail: Program) -> list[str]:
    """A sentence for each way in which the code can compute something else, and report no error."""
    sentences = []
    for tensor in tail.graph.all_tensors():
        sides = sides_beyond_32_bits(tensor)
        if sides and (place := next(_misreadings(tail, {tensor: sides}), "")):
            sentences.append(
                f'the generated code holds "{tensor.name}" as the nearest 32-bit integer, '
                f"so {place} is wrong where that number decides it"
            )
    for node in filter(_may_reduce_nothing, tail.nodes(*EMPTY_RESULTS)):
        if any(_misreadings(tail, {node.outputs[0]: {EMPTY_RESULTS[node.op]}})):
            sentences.append(
                f'the generated code gives node "{node.name}" a 32-bit result where it has '
                f'nothing to reduce, so it is wrong when "{node.inputs[0].name}" is empty'
            )
    computing = (node for node in tail.nodes() if node.op not in KEEPING_VALUES)
    for node in computing:
        has_doubles = any(tensor.dtype == np.float64 for tensor in node.inputs)
        if has_doubles and any(tensor.value is None for tensor in node.outputs):
            sentences.append(
                f'the generated code computes in float32, so node "{node.name}" is wrong '
                "for values that need the digits or the range of its float64"
            )
            break
    return sentences


def sides_beyond_32_bits(tensor: Tensor) -> set[str]:
    """Of a constant."""
    value = tensor.value if tensor.dtype is not None and tensor.dtype.kind in "iu" else None
    if value is None:
        return set()
    beyond = {ABOVE: value > LARGEST_INT, BELOW: value < -LARGEST_INT - 1}
    return {side for side, entries in beyond.items() if np.any(entries)}


def _may_reduce_nothing(node: Node) -> bool:
    x, axes = node.inputs[0], node.operand(1, "axes", [])
    if x.dtype != np.int64 or x.shape is None:
        return x.dtype == np.int64
    reduced = [x.shape[axis] for axis in np.ravel(axes)] if np.size(axes) else x.shape
    return not all(isinstance(size, int) and size for size in reduced)


def _misreadings(tail: Program, start: Mapping[Tensor, set[str]]) -> Iterator[str]:
    """Follows integers that may have been cut short, and names the places that they falsify."""
    sides = dict(start)
    for node in tail.nodes():
        limits = LIMITS.get(node.op, ())
        cut = [sides.get(t, set()) for i, t in enumerate(node.inputs) if i not in limits]
        if not any(cut) or node.op in SIZE_READERS:
            continue
        if all(tensor.value is not None for tensor in node.outputs):
            continue  # it is a constant in its own right
        passed = _passed_on(node, cut)
        if passed is None:
            yield f'node "{node.name}"'
        else:
            sides |= dict.fromkeys(node.outputs, passed)
    graphs = [tail.graph, *(body for node in tail.nodes() for body in node.bodies)]
    yield from (f'"{t.name}"' for graph in graphs for t in graph.outputs if sides.get(t))


def _passed_on(node: Node, cut: list[set[str]]) -> set[str] | None:
    """The sides on which the node's result is cut short in turn, or None if it may be wrong."""
    is_widening_cast = node.op in CASTS and node.outputs[0].dtype == np.int64
    if node.op in MOVES or is_widening_cast:
        return set().union(*cut)
    if node.op in ("Max", "Min"):
        return _extreme(cut, ABOVE if node.op == "Max" else BELOW)
    if node.op == "Clip":
        result = cut[0]
        for bound, own, side in zip(node.inputs[1:], cut[1:], (ABOVE, BELOW), strict=False):
            result = _extreme([result, own], side) if bound.name else result
        return result
    if node.op in COMPARISONS:
        others = [t.value for t, own in zip(node.inputs, cut, strict=True) if not own]
        if others and others[0] is not None and np.all(np.abs(others[0] * 1.0) < LARGEST_INT):
            return set()
    return None


def _extreme(operands: list[set[str]], winning: str) -> set[str]:
    """One operand can take the result past the winning side. For the other, it takes them all."""
    return (set().union(*operands) & {winning}) | set.intersection(*operands)
