"""The action mask of a policy from another trainer, whatever its name, type and sense."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from surgery.core.contract.changes import Change, Converted
from surgery.core.graph import Array, Node, Tensor, Variable, upstream
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS, RESHAPES
from surgery.core.program import Program
from surgery.core.shapes.values import KERNELS
from surgery.rewrite import Builder, adapt_input
from surgery.transforms.recurrent.analysis.repeated import repeated_value

KEEPING_VALUES = RESHAPES | {"Expand", "Slice", "Split"}
ON_VALUES = {"Add", "Cast", "Equal", "Greater", "Less", "Max", "Mul", "Neg", "Not", "Sub", "Where"}
SMALLEST_PENALTY = 1e3  # that is meant to rule an action out


class Mask(NamedTuple):
    tensor: Variable
    allows: bool  # whether 1 allows an action, as in ML-Agents, or forbids it


def find_mask(program: Program, heads: Sequence[Tensor], inputs: Iterable[Variable]) -> Mask | None:
    """An input that rules actions out behind the last trained layer, by a Where or a penalty."""
    needed = upstream(heads)[0]
    layers = [node for node in needed if node.op in PRODUCTS | CONVOLUTIONS]
    last = needed - upstream(node.outputs[0] for node in layers)[0]
    nodes = [node for node in program.graph.nodes if node in last]
    for tensor in inputs:
        allows = _sense(tensor, nodes) if tensor.rank == 2 else None
        if allows is not None:
            return Mask(tensor, allows)
    return None


def take_float_mask(program: Program, mask: Mask) -> Change | None:
    """Have the input take what ML-Agents feeds: floats, with 1 for an action that is allowed."""
    name, dtype = mask.tensor.name, np.dtype(mask.tensor.dtype)
    if mask.allows and dtype == np.float32:
        return None

    def build(builder: Builder, allowed: Tensor) -> Tensor:
        if dtype == np.bool_:
            return builder.op("Greater" if mask.allows else "Less", allowed, 0.5)
        return builder.cast(allowed if mask.allows else builder.op("Sub", 1, allowed), dtype)

    def to_new(old: Array) -> Array:
        return old.astype(np.float32) if mask.allows else 1 - old.astype(np.float32)

    def to_old(allowed: Array) -> Array:
        flags = allowed if mask.allows else 1 - allowed
        return flags > 0.5 if dtype == np.bool_ else flags.astype(dtype)

    adapt_input(program, mask.tensor, np.float32, mask.tensor.shape, build)
    return Converted({name: (to_new, to_old)})


def _sense(flags: Tensor, nodes: Sequence[Node]) -> bool | None:
    """Follows a 0 and a 1 to where they meet the scores, and tells whether the 1 fares better."""
    values: dict[Tensor, Array] = {flags: np.array([0, 1]).astype(flags.dtype)}
    for node in nodes:
        if values.keys().isdisjoint(node.inputs):
            continue
        operands = [values[t] if t in values else repeated_value(t) for t in node.inputs]
        known = [operand for operand in operands if operand is not None]
        with np.errstate(all="ignore"):
            if node.op in KEEPING_VALUES and node.inputs[0] in values:
                values.update(dict.fromkeys(node.outputs, known[0]))
            elif len(known) < len(operands):
                gain = _gain(node, operands)
                if abs(gain) >= SMALLEST_PENALTY:
                    return gain > 0
            elif node.op in ON_VALUES:
                values[node.outputs[0]] = KERNELS[node.op](node, *map(np.ravel, known))
            elif node.op == "Log":
                values[node.outputs[0]] = np.log(known[0])
            elif node.op == "Clip":
                low = node.operand(1, "min")
                values[node.outputs[0]] = known[0] if low is None else np.maximum(known[0], low)
    return None


def _gain(node: Node, operands: Sequence[Array | None]) -> float:
    """How much higher the scores, the operand that is None, come out for a 1 than for a 0."""
    filled = [np.zeros(1) if operand is None else np.ravel(operand) for operand in operands]
    if node.op not in ("Add", "Sub", "Where"):
        return 0.0
    scores = KERNELS[node.op](node, *filled)
    return float(scores[-1] - scores[0])
