"""What `inspect` says of a model's recurrent layers."""

from dataclasses import dataclass

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import show_shape
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.layers import Layer, is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.recurrences import (
    Recurrence,
    Slot,
    find_recurrences,
    value_sources,
)
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from surgery.transforms.recurrent.unroll_recurrent import fold


@dataclass(frozen=True)
class StateOverview:
    name: str
    shape: str
    starts_from: str


@dataclass(frozen=True)
class LayerOverview:
    node: str
    op: str
    steps: int | None  # None if the length is free
    state: tuple[StateOverview, ...]
    can_stream: bool
    obstacle: str  # in this layer, or anywhere else in the model


def describe_layers(original: Program) -> tuple[LayerOverview, ...]:
    if not any(map(is_recurrent, original.nodes())):
        return ()
    program = original.copy()
    fold(program)
    obstacle = ""
    try:
        StepRecurrent().make_cell(program.copy())
    except SurgeryError as error:
        obstacle = error.message
    graphs = program.graph.graphs()
    found = [r for graph in graphs for r in find_recurrences(graph, program.opset)]
    return tuple(_describe(recurrence, program, obstacle) for recurrence in found)


def _describe(recurrence: Recurrence, program: Program, obstacle: str) -> LayerOverview:
    node = recurrence.node
    length = length_of(node, program)
    return LayerOverview(
        node.name,
        node.op,
        length if isinstance(length, int) else None,
        tuple(StateOverview(s.name, _shape(s), _start(s, program)) for s in recurrence.slots),
        not obstacle,
        obstacle,
    )


def _shape(slot: Slot) -> str:
    if slot.node.op in RECURRENT_LAYERS:
        return show_shape(Layer(slot.node).state_shape)
    return show_shape(slot.node.inputs[slot.input].shape)


def _start(slot: Slot, program: Program) -> str:
    if slot.initial is None:
        return "zeros"
    if (value := repeated_value(slot.initial)) is not None:
        return "learned values" if value.any() else "zeros"
    sources = value_sources([slot.initial])
    return ", ".join(t.name for t in program.graph.inputs if t in sources) or "constants"
