"""Rewrites every mention of the sequence's length."""

import numpy as np

from surgery.core.graph import Constant, Dim, Node, Tensor, Variable
from surgery.core.graph.nodes import redirect
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.rewrite.builder import Builder
from surgery.transforms.recurrent.analysis.layers import LENGTHS_INPUT
from surgery.transforms.recurrent.analysis.recurrences import Axis, Recurrence
from surgery.transforms.recurrent.analysis.timeline import slice_entry
from surgery.transforms.recurrent.stepping.survey import Survey
from surgery.transforms.recurrent.unrolling.loops import set_trip_count

SHAPE_OPERANDS = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3, "Tile": 1}


def shorten(program: Program, found: Survey, recurrences: list[Recurrence], steps: int) -> None:
    """Make the model take `steps` steps."""
    timeline = found.timeline
    for node in timeline.nodes:
        b = Builder(program, node.name)
        if node.inputs and (axis := timeline.axes.get(node.inputs[0])):
            _shorten_picks(node, axis, steps, timeline.picks_last_step(node), b)
        made = timeline.axes.get(node.outputs[0])
        if made and isinstance(size := made.size, int):
            _resize(node, made.position, size, size * steps // found.length, b)
    for recurrence in recurrences:
        _run_to_the_end(recurrence.node, steps, program)
    for axis in timeline.axes.values():
        if isinstance(constant := axis.tensor, Constant):
            kept = range(constant.shape[axis.position] * steps // found.length)
            redirect(
                constant,
                Constant(constant.name, constant.value.take(kept, axis.position, mode="wrap")),
            )
    sizes = {
        tensor: (axis.position, _input_size(axis, found, steps))
        for tensor in program.graph.inputs
        if (axis := timeline.axes.get(tensor))
    }
    for tensor, shape in found.shapes.items():
        position, size = sizes.get(tensor, (None, None))
        tensor.shape = shape and tuple(
            size if i == position and size else dim for i, dim in enumerate(shape)
        )
    for tensor in found.counts:
        redirect(
            tensor, Constant(tensor.name, np.full(tensor.static_shape or (), steps, tensor.dtype))
        )
        program.graph.inputs.remove(tensor)


def _input_size(axis: Axis, found: Survey, steps: int) -> Dim | None:
    if isinstance(size := axis.size, int):
        return size * steps // found.length
    batch = next(shape for tensor, shape in found.shapes.items() if tensor is axis.tensor)
    rows = (batch or ())[axis.position]
    return rows * steps if isinstance(rows, int) else rows


def _shorten_picks(node: Node, axis: Axis, steps: int, last: bool, b: Builder) -> None:
    if node.op == "Gather" and last:
        index = node.inputs[1]
        node.inputs[1] = b.constant(np.full(index.static_shape or (), steps - 1), index.dtype)
    elif node.op == "Slice" and (entry := slice_entry(node, axis)) is not None:
        _set_entry(node, 1, "starts", entry, steps - 1 if last else 0, b)
        _set_entry(node, 2, "ends", entry, np.iinfo(np.int32).max, b)


def _resize(node: Node, position: int, old: int, new: int, b: Builder) -> None:
    if "shape" in node.attrs:
        _set_entry(node, 0, "shape", position, new, b)
    elif node.op in SHAPE_OPERANDS:
        operand = SHAPE_OPERANDS[node.op]
        entries = b.program.inference.entries(node.input(operand)) or []
        entry = position - ((node.outputs[0].rank or 0) - len(entries))
        if entry >= 0 and entries[entry] == old:
            _set_entry(node, operand, "", entry, new, b)


def _set_entry(
    node: Node, operand: int, attribute: str, entry: int, value: int, b: Builder
) -> None:
    if attribute in node.attrs:
        node.attrs[attribute] = [
            value if i == entry else x for i, x in enumerate(node.attrs[attribute])
        ]
        return
    old = node.inputs[operand]
    parts: list[Tensor] = [b.slice(old, 0, 0, entry)] if entry else []
    parts.append(b.constant([value], old.dtype))
    if entry + 1 != old.size:
        parts.append(b.slice(old, 0, entry + 1, np.iinfo(np.int32).max))
    node.inputs[operand] = b.concat(parts, 0)


def _run_to_the_end(node: Node, steps: int, program: Program) -> None:
    """The survey showed that nothing but the length stops it."""
    if node.op == "Loop":
        set_trip_count(node, steps, program)
    elif node.op in RECURRENT_LAYERS and node.input(LENGTHS_INPUT):
        node.inputs[LENGTHS_INPUT] = Variable("")
