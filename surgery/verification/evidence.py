"""Whether the original's answers could have shown a fault at all."""

from collections.abc import Mapping, Sequence

import numpy as np

from surgery.core.base.errors import listing
from surgery.core.contract.changes import Trace
from surgery.core.graph import Array, Node, downstream, is_float
from surgery.core.graph.ops import FILTERS
from surgery.core.program import Program


def missing_evidence(program: Program, answers: Mapping[str, Sequence[Array]]) -> str:
    """Why these values of each output prove nothing, or an empty string if they do."""
    selected = _selected_outputs(program) & answers.keys()
    if selected and all(_is_padding(value) for name in selected for value in answers[name]):
        return f"the inputs gave no detections: {listing(sorted(selected))} held nothing"
    always_empty = {tensor.name for tensor in program.outputs if tensor.size == 0}
    for name, values in answers.items():
        if name not in selected | always_empty and all(map(_is_void, values)):
            return f'the original gave only NaNs or empty tensors for "{name}"'
    return ""


def undeclared_growth(program: Program, answers: Trace) -> str:
    """Both models would start such a state with an entry that is not there, and so agree."""
    for wire in program.state:
        shapes = [call[wire.output].shape for call in answers if wire.output in call]
        for axis, sizes in enumerate(zip(*shapes, strict=False)):
            if axis != wire.growing and len(set(sizes)) > 1:
                return (
                    f'the state "{wire.input}" changes its size along axis {axis}; if it grows '
                    f"from empty, give wire_state `growing: {{{wire.input}: {axis}}}`"
                )
    return ""


def _selected_outputs(program: Program) -> set[str]:
    """Outputs that follow a node which picks rows by their values."""
    names: set[str] = set()
    for half in program.halves:
        after = downstream(half.graph, filter(_holds_filter, half.graph.nodes))
        names |= {tensor.name for tensor in half.graph.outputs if tensor.producer in after}
    return names


def _holds_filter(node: Node) -> bool:
    return node.op in FILTERS or any(n.op in FILTERS for body in node.bodies for n in body.walk())


def _is_void(value: Array) -> bool:
    if not isinstance(value, np.ndarray):
        return not value
    return value.size == 0 or (is_float(value.dtype) and bool(np.isnan(value).all()))


def _is_padding(value: Array) -> bool:
    if _is_void(value):
        return True
    return isinstance(value, np.ndarray) and bool(np.isin(value, (0, -1)).all())
