"""A sequence model becomes a cell."""

import contextlib
import math

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change
from surgery.core.contract.framing import Framed
from surgery.core.contract.state import Streamed, TimeAxis
from surgery.core.contract.steps import transform
from surgery.core.graph import Shape, is_float
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.randomness import draw_key, is_random
from surgery.core.program import Program
from surgery.transforms.interface.fix_shapes import note_free_sizes
from surgery.transforms.recurrent.analysis.layers import is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.recurrences import Recurrence, find_recurrences
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs
from surgery.transforms.recurrent.analysis.timeline import Packing, cannot_stream
from surgery.transforms.recurrent.framing.time_axis import frame, has_free_time
from surgery.transforms.recurrent.stepping.hidden_state import expose, hidden_slots
from surgery.transforms.recurrent.stepping.shorten import shorten
from surgery.transforms.recurrent.stepping.survey import Survey, survey_sequence
from surgery.transforms.recurrent.unroll_recurrent import fold, unroll
from surgery.transforms.recurrent.unrolling.sequences import lists_to_scan_outputs
from surgery.transforms.recurrent.wire_state import BEFORE_THE_SPLIT, HOW_TO_DECLARE, wire

A_CELL_ALREADY = (
    "the model carries state already, so each call is computed as before: "
    "no layer remembers more than that state holds"
)


@transform("step_recurrent")
class StepRecurrent:
    """Turn a sequence model into a cell of plain ops, with its state as inputs and outputs.

    The time axis stays, with a size of `steps`, or that many times the product of the strides.
    State that the model already exposes keeps its names and packing, and an input that gave the
    length is removed. Convolutions, pools and shifts across time get buffers, and those that look
    ahead delay the result. A model that needs the whole sequence is refused, unless it is a
    classifier of a fixed window.

    Options:
        steps: How many steps one call takes.
        fused: Use wide Gemms and a Split: a little faster, but not for Barracuda.
        time_axis: Which axis of the first input is time, where convolutions leave that unclear.
    """

    steps: int = 1
    fused: bool = False
    time_axis: int | None = None

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise SurgeryError(f"steps is {self.steps}", "give 1 or more")

    def apply(self, program: Program) -> Change:
        change = self.make_cell(program)
        unroll(program, fused=self.fused)
        note_free_sizes(program)
        return change

    def make_cell(self, program: Program) -> Change:
        """Everything but turning the recurrent nodes into plain ops."""
        fold(program)
        lists_to_scan_outputs(program)
        wired, copied = wire(program, find_state_pairs(program))
        program.tidy()
        change = self._make_stream(program, wired)
        if change is wired and has_free_time(program):
            program.notes.append(A_CELL_ALREADY)
        program.tidy()
        return Chain([change, copied])

    def _make_stream(self, program: Program, wired: Change | None) -> Change | None:
        """Time is the axis of the recurrent layers, unless other layers look back along one."""
        if program.tail:
            return self._step_layers(program, wired)
        before = program.copy()
        if self.time_axis is not None and (framed := self._frame(before, program)):
            return framed
        try:
            change = self._step_layers(program, wired)
        except SurgeryError:
            if framed := self._frame(before, program):
                return framed
            raise
        if isinstance(change, Streamed) and has_free_time(program):  # they run over frequency
            with contextlib.suppress(SurgeryError):
                return self._frame(before, program) or change
        return change

    def _frame(self, before: Program, program: Program) -> Framed | None:
        cell = frame(before, self.steps, self.time_axis)
        if cell:
            program.restore(cell.program)
            program.notes += _notes_on(cell.change, program)
        return cell.change if cell else None

    def _step_layers(self, program: Program, wired: Change | None) -> Change | None:
        """For a model in which nothing but recurrent layers and loops looks back."""
        recurrences = _recurrences_to_step(program)
        lengths = {length_of(recurrence.node, program) for recurrence in recurrences} or {1}
        is_cell_already = lengths == {self.steps} and not hidden_slots(program, recurrences)
        return wired if is_cell_already else self._stream(program, recurrences)

    def _stream(self, program: Program, recurrences: list[Recurrence]) -> Change:
        if program.tail:
            raise SurgeryError("the model is already split", BEFORE_THE_SPLIT)
        if not recurrences:
            raise SurgeryError("the model is a cell with no time axis", "leave steps at 1")
        survey, slots = survey_sequence(program, recurrences), hidden_slots(program, recurrences)
        if survey.fixed and survey.length % self.steps:
            raise SurgeryError(
                f"the length is fixed at {survey.length}, which is no multiple of {self.steps}",
                "choose steps that divide it, or export the model with a free length",
            )
        shorten(program, survey, recurrences, self.steps)
        program.tidy()
        change = _declare(program, survey, self.steps)
        before = len(program.state)
        expose(program, slots)
        added = [f"{wire.output} feeds {wire.input}" for wire in program.state[before:]]
        if added:
            program.notes.append(f"new state: {listing(added)}")
        return change


def _notes_on(change: Framed, program: Program) -> list[str]:
    (name, frames), *_ = change.inputs.items()
    new = [f"{wire.output} feeds {wire.input}" for wire in program.state if not wire.exposed]
    notes = [f"a call takes {frames.per_call} along axis {frames.axis} of {name}"]
    notes += [f"new state: {listing(new)}"] if new else []
    notes += [
        f"{name} has a delay: leave out its first {frames.delay} along axis {frames.axis}"
        for name, frames in change.outputs.items()
        if frames.delay
    ]
    if change.window:
        first = math.ceil(change.window / frames.per_call)
        notes.append(f"from call {first} on, the answer is that for a window of {change.window}")
    return notes


def _recurrences_to_step(program: Program) -> list[Recurrence]:
    recurrences = find_recurrences(program.graph, program.opset)
    for recurrence in recurrences:
        if recurrence.obstacle:
            raise cannot_stream(recurrence.node, recurrence.obstacle)
    if program.tail and any(program.tail.nodes(*RECURRENT_LAYERS, "Scan")):
        if not program.state:
            raise SurgeryError("a recurrent layer is in the tail", BEFORE_THE_SPLIT)
        program.notes.append(f"the tail's recurrent layers are not stepped: {BEFORE_THE_SPLIT}")
    branches = (body for node in program.graph.nodes if node.op == "If" for body in node.bodies)
    nested = [n for body in branches for n in body.walk() if n.op in RECURRENT_LAYERS]
    if nested and (recurrences or not program.state):
        message = f"{nested[0]} is in a branch that an input chooses"
        raise SurgeryError(message, "choose the branch with pin_inputs or fix_shapes first")
    if not recurrences and not program.state:
        loops = [node for node in program.nodes() if is_recurrent(node)]
        if loops:
            raise cannot_stream(loops[0], "does not read a sequence one step after another")
        raise SurgeryError(
            "the model has no recurrent layer or loop, no window across time, and no evident state",
            "if the exporter unrolled the steps, export one step with its state as inputs and "
            f"outputs; if it has those, {HOW_TO_DECLARE}",
        )
    return recurrences


def _declare(program: Program, survey: Survey, steps: int) -> Streamed:
    timeline = survey.timeline
    axes = {
        axis.tensor.name: TimeAxis(axis.position, packing is Packing.MINOR)
        for axis, packing in timeline.packing.items()
    }
    sequences = [tensor for tensor in program.inputs if tensor.name in axes]
    shapes: dict[str, Shape] = {tensor.name: tensor.shape or () for tensor in sequences}
    draws = {draw_key(node): node.outputs[0] for node in program.nodes() if is_random(node)}
    for key, tensor in draws.items():
        if tensor in timeline.axes:
            axes[key], shapes[key] = axes[tensor.name], tensor.shape or ()
    plain_rows = all((t.rank or 0) <= 2 and is_float(t.dtype) for t in sequences)
    if survey.length == 1 and plain_rows:
        axes, shapes = {}, {}  # the model adds the time axis itself, so no input has one
    names = {*(tensor.name for tensor in program.inputs), *draws}
    return Streamed(
        steps,
        survey.length if survey.fixed else None,
        axes,
        shapes,
        held=frozenset(names - axes.keys()),
        first_only=frozenset(wire.input for wire in program.state),
        counts={t.name: np.full(t.static_shape or (), steps, t.dtype) for t in survey.counts},
    )
