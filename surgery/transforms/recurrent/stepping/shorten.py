"""Rewrites every mention of the sequence's length."""

import numpy as np

from surgery.core.graph import Constant, Node, Shape, Tensor, Variable, redirect
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.core.shapes.rules import TO_THE_END
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.layers import LENGTHS_INPUT
from surgery.transforms.recurrent.analysis.recurrences import Axis, Recurrence
from surgery.transforms.recurrent.analysis.timeline import slice_entry
from surgery.transforms.recurrent.stepping.survey import Survey
from surgery.transforms.recurrent.unrolling.loops import set_trip_count

SHAPE_OPERANDS = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3, "Tile": 1}


def shorten(program: Program, survey: Survey, recurrences: list[Recurrence], steps: int) -> None:
    """Make the model take `steps` steps."""
    timeline = survey.timeline
    for node in timeline.nodes:
        b = Builder(program, node.name)
        if node.inputs and node.inputs[0] in timeline.axes:
            axis = timeline.axes[node.inputs[0]]
            _shorten_picks(node, axis, steps, timeline.picks_last_step(node), b)
        made = timeline.axes.get(node.outputs[0])
        if made and isinstance(made.size, int):
            resize_result(node, made.position, made.size, made.size * steps // survey.length, b)
    for recurrence in recurrences:
        _run_to_the_end(recurrence.node, steps, program)
    for tensor, position in timeline.axes.values():
        if isinstance(tensor, Constant):
            kept = range(tensor.shape[position] * steps // survey.length)
            redirect(tensor, Constant(tensor.name, tensor.value.take(kept, position, mode="wrap")))
    for tensor in survey.shapes:
        tensor.shape = _input_shape(tensor, survey, steps)
    for tensor in survey.counts:
        count = np.full(tensor.static_shape or (), steps, tensor.dtype)
        redirect(tensor, Constant(tensor.name, count))
        program.graph.inputs.remove(tensor)


def _input_shape(tensor: Variable, survey: Survey, steps: int) -> Shape | None:
    """Its shape from before the trial, but for the time axis."""
    shape, axis = survey.shapes[tensor], survey.timeline.axes.get(tensor)
    if shape is None or axis is None:
        return shape
    size = shape[axis.position]
    if isinstance(axis.size, int):
        size = axis.size * steps // survey.length or size
    elif isinstance(size, int):  # the trial freed these rows, which are batch * time
        size *= steps
    return (*shape[: axis.position], size, *shape[axis.position + 1 :])


def _shorten_picks(node: Node, axis: Axis, steps: int, last: bool, b: Builder) -> None:
    entry = slice_entry(node, axis)
    if node.op == "Gather" and last:
        index = node.inputs[1]
        node.inputs[1] = b.constant(np.full(index.static_shape or (), steps - 1), index.dtype)
    elif entry is not None:
        set_entry(node, 1, "starts", entry, steps - 1 if last else 0, b)
        set_entry(node, 2, "ends", entry, TO_THE_END, b)


def resize_result(node: Node, position: int, old: int, new: int, b: Builder) -> None:
    if "shape" in node.attrs:
        set_entry(node, 0, "shape", position, new, b)
    elif node.op in SHAPE_OPERANDS:
        operand = SHAPE_OPERANDS[node.op]
        entries = b.program.inference.entries(node.input(operand)) or []
        entry = position - ((node.outputs[0].rank or 0) - len(entries))
        if entry >= 0 and entries[entry] == old:
            set_entry(node, operand, "", entry, new, b)


def set_entry(node: Node, operand: int, attribute: str, entry: int, value: int, b: Builder) -> None:
    if attribute in node.attrs:
        node.attrs[attribute] = list(node.attrs[attribute])
        node.attrs[attribute][entry] = value
        return
    old = node.inputs[operand]
    parts: list[Tensor] = [b.slice(old, 0, 0, entry)] if entry else []
    parts.append(b.constant([value], old.dtype))
    if entry + 1 != old.size:
        parts.append(b.slice(old, 0, entry + 1, TO_THE_END))
    node.inputs[operand] = b.concat(parts, 0)


def _run_to_the_end(node: Node, steps: int, program: Program) -> None:
    """The survey showed that nothing but the length stops it."""
    if node.op == "Loop":
        set_trip_count(node, steps, program)
    elif node.op in RECURRENT_LAYERS and node.input(LENGTHS_INPUT):
        node.inputs[LENGTHS_INPUT] = Variable("")
