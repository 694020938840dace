"""Works out whether and how a model streams.

A free length is tried at a fixed one, which shows trip counts and picks of the last step.
"""

from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Shape, Tensor, Variable, upstream
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.layers import LENGTHS_INPUT
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.recurrences import Recurrence, value_sources
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import Packing, Timeline, cannot_stream
from surgery.transforms.recurrent.unrolling.loops import set_trip_count

TRIAL_LENGTH = 101  # unlike the sizes that models have


@dataclass(frozen=True)
class Survey:
    timeline: Timeline
    length: int  # that the program's shapes now have
    fixed: bool  # whether it is the only length that the model takes
    counts: list[Variable]  # inputs that tell the model the length, such as `sequence_length`
    shapes: dict[Variable, Shape | None]  # of the inputs, before the trial


def survey_sequence(program: Program, recurrences: list[Recurrence]) -> Survey:
    """Refuses a model that cannot stream. One with a free length is left at the trial length."""
    shapes = {tensor: tensor.shape for tensor in program.graph.inputs}
    counts = _counts(program, recurrences)
    timeline = Timeline(program, recurrences)
    fixed = timeline.length if isinstance(timeline.length, int) else None
    if fixed is None and counts:
        _free_rows(program, counts)
        timeline = Timeline(program, recurrences)
    elif fixed is None:
        fixed = _baked_length(timeline)
    length = fixed or TRIAL_LENGTH
    for tensor in counts:
        tensor.value = np.full(tensor.static_shape or (), length, tensor.dtype)
    if isinstance(timeline.length, str):
        _set_length(program, timeline, length)
    program.inference.run(program.graph)
    for node in (recurrence.node for recurrence in recurrences if recurrence.node.op == "Loop"):
        if length_of(node, program, count_to=length + 1) == length:
            set_trip_count(node, length, program)  # which gives its results a length too
            program.inference.run(program.graph)
    timeline = Timeline(program, recurrences)
    timeline.check()
    for recurrence in recurrences:
        _check_length(program, recurrence, timeline.length)
    assert isinstance(timeline.length, int)
    return Survey(timeline, timeline.length, fixed is not None, counts, shapes)


def _counts(program: Program, recurrences: list[Recurrence]) -> list[Variable]:
    """Whole-number inputs that decide the shape of a sequence, or where its rows end."""
    deciders: list[Tensor] = []
    for recurrence in recurrences:
        node = recurrence.node
        told = node.input(0 if node.op == "Loop" else LENGTHS_INPUT)
        if told and node.op != "Scan":
            deciders.append(told)
        free = [axis.tensor for axis in recurrence.sequences if not isinstance(axis.size, int)]
        deciders += [n.inputs[1] for n in upstream(free)[0] if n.op == "Reshape"]
    sources = value_sources(deciders)
    vectors = [t for t in program.inputs if t.rank in (0, 1) and t.size is not None]
    return [t for t in vectors if t in sources and np.issubdtype(t.dtype, np.integer)]


def _free_rows(program: Program, counts: list[Variable]) -> None:
    """Where an input gives the length, rows may be batch * time, whatever batch was fixed."""
    for tensor in program.inputs:
        if tensor not in counts and tensor.shape and isinstance(tensor.shape[0], int):
            tensor.shape = (f"?{tensor.name}[0]", *tensor.shape[1:])
    program.inference.run(program.graph)


def _baked_length(timeline: Timeline) -> int | None:
    """PyTorch's dynamo exporter can declare a free length, and yet reshape to the example's."""
    reshaped = [node.outputs[0] for node in timeline.nodes if node.op == "Reshape"]
    sizes = [timeline.axes[tensor].size for tensor in reshaped if tensor in timeline.axes]
    return min((size for size in sizes if isinstance(size, int)), default=None)


def _set_length(program: Program, timeline: Timeline, length: int) -> None:
    axes = [timeline.axes[tensor] for tensor in program.graph.inputs if tensor in timeline.axes]
    alone = [a for a in axes if timeline.packing[a] is Packing.ALONE or (a.tensor.rank or 0) > 2]
    symbols = {axis.size for axis in alone if isinstance(axis.size, str)}
    for tensor in program.graph.inputs:
        if tensor.shape is not None:
            tensor.shape = tuple(length if dim in symbols else dim for dim in tensor.shape)


def _check_length(program: Program, recurrence: Recurrence, length: object) -> None:
    node = recurrence.node
    if not isinstance(length, int):
        message = f"the time axis of {node} cannot be followed back to an input"
        raise SurgeryError(message, "give the inputs' shapes with fix_shapes first")
    if length_of(node, program, count_to=length + 1) != length:
        raise cannot_stream(node, "does not take exactly one turn for each step")
    if node.op in RECURRENT_LAYERS and node.input(LENGTHS_INPUT):
        known = repeated_value(node.inputs[LENGTHS_INPUT])
        if known is None or (known < length).any():
            raise cannot_stream(node, "ends each row of the batch at a length of its own")
