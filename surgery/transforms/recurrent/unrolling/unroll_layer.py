"""A whole LSTM, GRU or RNN node as one cell per step and direction."""

from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Tensor
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, LENGTHS_INPUT, Layer
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.unrolling.cell import Cell, CellForm
from surgery.transforms.recurrent.unrolling.stacking import pick, stack


def unroll_layer(layer: Layer, length: int, form: CellForm, b: Builder) -> list[Tensor | None]:
    """Y, then the final states."""
    node, axis = layer.node, layer.time_axis
    frames = [pick(node.inputs[0], axis, time, b) for time in range(length)]
    masks = _masks(layer, length, b)
    outputs: list[list[Tensor]] = [[] for _ in frames]
    finals = []
    for direction, backwards in enumerate(layer.backwards):
        cell, state = Cell(layer, direction, form, b), _initial_state(layer, direction, b)
        for time in reversed(range(length)) if backwards else range(length):
            new = cell.step(frames[time], state)
            if masks:
                new = _masked(new, masks[time], b)
                kept = _masked(state, b.op("Add", b.op("Neg", masks[time]), 1), b)
                state = [b.op("Add", *pair) for pair in zip(new, kept, strict=True)]
            else:
                state = new
            outputs[time].append(new[0])
        # As in onnxruntime, a row of length 0 ends with zeros, not with its initial state.
        finals.append(_masked(state, masks[0], b) if masks else state)
    wanted = node.outputs and node.outputs[0].name
    whole = stack([stack(step, axis, b) for step in outputs], axis, b) if wanted else None
    return [whole, *(stack(parts, axis, b) for parts in zip(*finals, strict=True))]


def _initial_state(layer: Layer, direction: int, b: Builder) -> list[Tensor]:
    """A state that is the same for every row is one row, so the batch need not be measured."""
    state = []
    for index, name in enumerate(layer.state_names, FIRST_STATE_INPUT):
        given = layer.node.input(index)
        if given is None:
            zeros = np.zeros((1, layer.hidden_size), layer.node.inputs[1].dtype)
            state.append(b.constant(zeros, name=name))
        elif (value := repeated_value(given)) is not None:
            state.append(b.constant(value.take(direction, layer.time_axis), name=name))
        else:
            state.append(pick(given, layer.time_axis, direction, b))
    return state


def _masks(layer: Layer, length: int, b: Builder) -> list[Tensor]:
    """Per step, a column with 1 for each row that has not ended. Empty if no row ends early."""
    lengths = layer.node.input(LENGTHS_INPUT)
    known = repeated_value(lengths) if lengths else None
    if lengths is None or (known is not None and all(known >= length)):
        return []
    column = b.unsqueeze(b.cast(lengths, np.float32), [1])
    dtype = layer.node.inputs[1].dtype or np.float32
    return [b.cast(b.op("Greater", column, time), dtype) for time in range(length)]


def _masked(state: Sequence[Tensor], mask: Tensor, b: Builder) -> list[Tensor]:
    return [b.op("Mul", tensor, mask) for tensor in state]
