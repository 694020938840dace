"""What an input can hold, and what it usually holds.

The first comes from the nodes that read it, and from nothing else. For the second its name is a
hint too, which makes ordinary inputs more lifelike and never keeps an edge from being tried.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from surgery.core.graph import Node, Tensor, Variable, is_float, upstream
from surgery.core.graph.ops import COMPARISONS, REARRANGEMENTS, SIZE_READERS
from surgery.core.values.bounds import Bounds

# The readers of these ops' results show what their input means.
PASS_ALONG = (REARRANGEMENTS - {"Gather"}) | {"Cast", "Concat"}
NMS_THRESHOLDS = (3, 4)  # positions among the inputs of NonMaxSuppression
# The first operand that sets how much an op allocates, or how long it runs.
FIRST_SIZING_OPERAND = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), 0),
    **dict.fromkeys(("MelWeightMatrix", "Range"), 0),
    **dict.fromkeys(("DFT", "Expand", "OneHot", "Pad", "Resize", "Tile", "Upsample"), 1),
}
# What these give stays small, however large their operands are.
TAMING_OPS = (SIZE_READERS | COMPARISONS).union(
    ("ArgMax", "ArgMin", "Sigmoid", "Sign", "Softmax", "Tanh")
)
FREE_AXIS_INDICES = 4  # the shortest ordinary length
SMALL_COUNTS = Bounds(0, 40)
# Counts for several axes multiply: 40 repeats along five axes are a hundred million copies.
MANY_AXES, COUNTS_OF_MANY_AXES = range(4, 9), Bounds(0, 6)


@dataclass(frozen=True)
class Role:
    kind: Literal["signal", "uniform", "mask", "fraction", "integer", "choice"]
    low: int = 0  # for an integer, both ends included
    high: int = 1
    choices: tuple[float, ...] = ()


SIGNAL = Role("signal")


def role_of(tensor: Variable) -> Role:
    name, uses = tensor.name.lower(), list(_uses(tensor))
    if "mask" in name or tensor.dtype == bool:
        return Role("mask")
    if is_counted(tensor):
        return _whole_number_role(tensor, uses)
    if "uniform" in name:
        return Role("uniform")
    if tensor.size == 1 and re.search("thr|iou|conf|score|ratio|prob", name):
        return Role("fraction")
    if any(node.op == "NonMaxSuppression" and index in NMS_THRESHOLDS for _, node, index in uses):
        return Role("fraction")
    return SIGNAL


def limits_of(tensor: Variable, *, has_range: bool = False) -> Bounds:
    """What the input's readers allow. Past that the original fails, or takes all memory."""
    uses = list(_uses(tensor))
    allowed = [bounds for _, node, index in uses if (bounds := _allowed(node, index))]
    if not allowed and not has_range and _sets_a_size(tensor):
        allowed = [COUNTS_OF_MANY_AXES if _sizes_many_axes(tensor) else SMALL_COUNTS]
    low = max((bounds.low for bounds in allowed), default=-math.inf)
    high = min((bounds.high for bounds in allowed), default=math.inf)
    return Bounds(low, high, whole=not is_float(tensor.dtype))


def is_partly_limited(tensor: Variable) -> bool:
    """Whether its readers limit it, although some of them get only a part of it."""
    nodes, _ = upstream((use for use, _, _ in _uses(tensor)), stop=[tensor])
    is_cut_up = any(node.op in ("Slice", "Split") for node in nodes)
    return is_cut_up and math.isfinite(limits_of(tensor).magnitude)


def is_counted(tensor: Variable) -> bool:
    """Whether it is read as whole numbers, as a float that is cast to them is."""
    return not is_float(tensor.dtype) or any(not is_float(t.dtype) for t, _, _ in _uses(tensor))


def _allowed(node: Node, index: int) -> Bounds | None:
    role = _demand(node, index)
    match node.op, index:
        case ("Gather" | "GatherElements", 1) if role:
            count = role.high + 1 if role.high or node.inputs[0].size else FREE_AXIS_INDICES
            return Bounds(-count, count - 1)
        case ("LSTM" | "GRU" | "RNN", 4) if role:
            return Bounds(0, role.high)
        case "NonMaxSuppression", 3:
            return Bounds(0, 1)
    return None


def _sets_a_size(tensor: Tensor) -> bool:
    seen, stack = {tensor}, [tensor]
    while stack:
        current = stack.pop()
        for node in current.consumers:
            index = max(i for i, operand in enumerate(node.inputs) if operand is current)
            is_fill = node.op in ("OneHot", "Pad") and index == 2
            if index >= FIRST_SIZING_OPERAND.get(node.op, math.inf) and not is_fill:
                return True
            if node.op == "Loop" and (index < 2 or not (node.input(0) or is_float(tensor.dtype))):
                return True
            if node.op not in TAMING_OPS and not _caps(node):
                stack += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)
    return False


def _sizes_many_axes(tensor: Variable) -> bool:
    """A Pad is left out, as it only adds to each axis."""
    readers = {node.op for _, node, _ in _uses(tensor)}
    return tensor.rank == 1 and tensor.size in MANY_AXES and readers != {"Pad"}


def _caps(node: Node) -> bool:
    caps = {"Min": node.inputs, "Clip": node.inputs[2:]}.get(node.op, ())
    return any(t.value is not None and (t.value <= SMALL_COUNTS.high).all() for t in caps)


def _whole_number_role(tensor: Variable, uses: list[tuple[Tensor, Node, int]]) -> Role:
    roles = [role for _, node, index in uses if (role := _demand(node, index))]
    ranges = [role for role in roles if role.kind == "integer"]
    if ranges:
        return min(ranges, key=lambda role: role.high)
    if roles and tensor.size == 1:
        return Role("choice", choices=tuple(c for role in roles for c in role.choices))
    if is_float(tensor.dtype):
        return SIGNAL
    if re.search("len|size|count|num|steps", tensor.name.lower()):
        return Role("integer", 1, 1)
    if tensor.dtype is not None and tensor.dtype.itemsize == 1:
        return Role("integer", 0, 255) if tensor.dtype.kind == "u" else Role("integer", -128, 127)
    return Role("integer", 1, 3) if tensor.size == 1 else Role("integer", 0, 3)


def _demand(node: Node, index: int) -> Role | None:
    """What this input of this node has to hold."""
    first = node.inputs[0]
    match node.op, index:
        case "Gather" | "GatherElements", 1:
            count = first.shape[node.attrs.get("axis", 0)] if first.shape else 1
            return Role("integer", 0, count - 1 if isinstance(count, int) else 0)
        case "OneHot", 0 if (depth := node.inputs[1].value) is not None:
            return Role("integer", 0, int(depth.max()) - 1)
        case ("LSTM" | "GRU" | "RNN", 4):
            steps = first.shape[node.attrs.get("layout", 0)] if first.shape else 1
            return Role("integer", 1, steps if isinstance(steps, int) else 3)
        case "NonMaxSuppression", 2:
            return Role("integer", 10, 30)
        case "Equal", _ if (other := node.inputs[1 - index].value) is not None and other.size:
            if other.size == 1:
                return Role("choice", choices=(other.item(),))
            return Role("integer", int(other.min()), int(other.max()))
    return None


def _uses(tensor: Tensor) -> Iterator[tuple[Tensor, Node, int]]:
    """Where the input's values arrive unchanged: the tensor, its reader and the position."""
    seen, stack = {tensor}, [tensor]
    while stack:
        current = stack.pop()
        for node in current.consumers:
            index = node.inputs.index(current)
            if node.op in PASS_ALONG and (index == 0 or node.op == "Concat"):
                stack += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)
            else:
                yield current, node, index
