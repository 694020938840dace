"""Finds which axis of the inputs is time, and makes a cell of a model that looks back along it."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.framing import Framed, Frames
from surgery.core.graph import Tensor, is_named
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.program import Port, Program
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.recurrences import find_recurrences
from surgery.transforms.recurrent.analysis.timeline import cannot_stream
from surgery.transforms.recurrent.framing.flow import Flow, Role
from surgery.transforms.recurrent.framing.framer import Framer
from surgery.transforms.recurrent.unroll_recurrent import fold
from surgery.transforms.recurrent.unrolling.loops import set_trip_count

Seeds: TypeAlias = dict[str, int]  # each input that has time, with its axis

TRIAL_LENGTH = 2**9 * 3**2 * 5  # which the usual strides divide
SPARE_CALLS = 8  # that are compared once the buffers are full
MOST_CALLS = 4096
NAME_THE_AXIS = "name it with time_axis, as in --set time_axis=2"


class Cell(NamedTuple):
    program: Program
    change: Framed


def frame(program: Program, steps: int, time_axis: int | None) -> Cell | None:
    """None if nothing but recurrent layers looks back. `program` stays as it is."""
    cells: dict[int, Cell] = {}
    refusals: dict[int, SurgeryError] = {}
    for seeds in _candidates(program, time_axis):
        axis = next(iter(seeds.values()))
        try:
            if cell := _frame_along(program, seeds, steps):
                cells[axis] = cell
        except SurgeryError as refusal:
            refusals[axis] = refusal
    if len(cells) > 1:  # padding on both sides is usual along frequency, and in front along time
        prompt = {a: c for a, c in cells.items() if not c.change.delay and not c.change.window}
        cells = prompt or cells
    # A classifier has no output with time, so a way along frequency looks as good as any.
    doubted = list(refusals) if any(cell.change.window for cell in cells.values()) else []
    if len(axes := sorted([*cells, *doubted])) > 1:
        raise SurgeryError(f"time could be axis {' or '.join(map(str, axes))}", NAME_THE_AXIS)
    if refusals and not cells:
        raise next(iter(refusals.values()))
    return next(iter(cells.values()), None)


def has_free_time(program: Program) -> bool:
    return any(map(_free_axes, program.inputs))


def _candidates(program: Program, time_axis: int | None) -> Iterator[Seeds]:
    """A free axis if there is one, and else each axis of the first input."""
    inputs = [tensor for tensor in program.inputs if tensor.shape]
    free = {t: axes for t in inputs if (axes := _free_axes(t))}
    if not inputs:
        return
    first = next(iter(free), inputs[0])
    shape = first.shape or ()
    if time_axis is not None and not -len(shape) <= time_axis < len(shape):
        raise SurgeryError(f"{Port.of(first)} has no axis {time_axis}", "correct time_axis")
    axes = free.get(first) or [axis for axis, size in enumerate(shape) if size != 1]
    for axis in axes if time_axis is None else [time_axis % len(shape)]:
        seeds = {first.name: axis}
        for other in (tensor for tensor in inputs if tensor is not first):
            alike = [at for at, size in enumerate(other.shape or ()) if size == shape[axis]]
            if isinstance(shape[axis], int) and other.rank != first.rank:
                alike = []  # a vector that happens to be as long
            if len(places := alike or free.get(other, [])) == 1:
                seeds[other.name] = places[0]
        yield seeds


def _free_axes(tensor: Tensor) -> list[int]:
    dims = [(axis, dim) for axis, dim in enumerate(tensor.shape or ()) if isinstance(dim, str)]
    dims = [(axis, dim) for axis, dim in dims if not BATCH_NAME.fullmatch(dim)]
    named = [axis for axis, dim in dims if is_named(dim) and TIME_NAME.fullmatch(dim)]
    return named or [axis for axis, _ in dims]


def _frame_along(original: Program, seeds: Seeds, steps: int) -> Cell | None:
    program, flow = _traced(original, seeds, TRIAL_LENGTH)
    if not flow.fixed and TRIAL_LENGTH % flow.stride:
        program, flow = _traced(original, seeds, math.lcm(TRIAL_LENGTH, flow.stride))
    if not flow.looks_back and not (flow.refusal and flow.last_met and flow.last_met.op == "Pad"):
        return None
    if flow.refusal:
        raise flow.refusal
    _require_other_sizes(original, seeds)
    last = next((node for node, role in flow.roles.items() if role is Role.LAST_FRAME), None)
    if last and flow.heads:
        raise cannot_stream(last, "picks the last frame, beside a layer that reads all of them")
    frames = flow.stride * steps
    held = frozenset(tensor.name for tensor in program.inputs if tensor.name not in seeds)
    exposed = frozenset(wire.input for wire in program.state)
    framer = Framer(program, flow, frames)
    framer.run()
    program.tidy()
    if flow.heads:
        calls = math.ceil(flow.length / frames) + SPARE_CALLS
    elif flow.fixed:
        calls = flow.length // frames
    else:
        calls = framer.calls_to_fill + framer.calls_past_the_end + SPARE_CALLS
    if flow.fixed and not flow.heads and flow.length % frames:
        message = f"the length is fixed at {flow.length}, which is no multiple of {frames}"
        raise SurgeryError(message, "choose steps that divide it, or export it with a free length")
    change = Framed(
        {name: Frames(axis, frames) for name, axis in seeds.items()},
        {name: Frames(s.axis, s.frames, s.delay) for name, s in framer.outputs.items()},
        calls if flow.fixed else min(calls, MOST_CALLS),
        framer.calls_past_the_end,
        flow.length if flow.heads else None,
        held,
        exposed,
    )
    return Cell(program, change)


def _require_other_sizes(program: Program, seeds: Seeds) -> None:
    for tensor in program.graph.inputs:
        dims = enumerate(("?",) if tensor.shape is None else tensor.shape)
        if any(isinstance(dim, str) and axis != seeds.get(tensor.name) for axis, dim in dims):
            message = f"{Port.of(tensor)} has another free size than time"
            raise SurgeryError(
                message, "fix that with fix_shapes first, as `streaming` does a batch"
            )


def _traced(original: Program, seeds: Seeds, trial: int) -> tuple[Program, Flow]:
    """A free length is tried at a fixed one, so that all arithmetic on it folds."""
    program, fixed = original.copy(), True
    inputs: dict[Tensor, int] = {program.find_input(name): axis for name, axis in seeds.items()}
    for tensor, axis in inputs.items():
        shape = list(tensor.shape or ())
        if isinstance(shape[axis], str):
            shape[axis], fixed = trial, False
        tensor.shape = tuple(shape)
    for tensor in (tensor for tensor in program.graph.inputs if tensor.shape):
        tensor.shape = tuple(dim if isinstance(dim, int) else 1 for dim in tensor.shape or ())
    program.tidy()
    fold(program)
    program.tidy()
    for loop in find_recurrences(program.graph, program.opset):
        size = loop.sequences[0].size if loop.node.op == "Loop" else None
        if isinstance(size, int) and length_of(loop.node, program, count_to=size + 1) == size:
            set_trip_count(loop.node, size, program)  # which gives its results a length too
            program.tidy()
            fold(program)
    program.tidy()
    return program, Flow(program, inputs, fixed=fixed)
