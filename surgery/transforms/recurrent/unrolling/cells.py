"""An LSTM, GRU or RNN as one cell per step and direction, in a form that every importer accepts.

Every tensor has rank 2, and each gate has two Gemms, each with a bias. The state is always a
second operand, as it can be a constant and Barracuda 1.0 loses the width of a node that starts
with one. The fused form has one pair of Gemms for all the gates that can share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from surgery.core.graph import Tensor, Variable
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder
from surgery.rewrite.blocks import clip
from surgery.transforms.recurrent.analysis import layers
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.unrolling.activations import Activation, read_activations
from surgery.transforms.recurrent.unrolling.stacking import pick, stack

INPUT_WEIGHTS, STATE_WEIGHTS, BIASES = 1, 2, 3


@dataclass(frozen=True)
class CellForm:
    """What the cells of one graph share. Weights are cut once for every step and node."""

    fused: bool = False
    cuts: dict[tuple[Tensor, int, range], Tensor] = field(default_factory=dict)


class Cell:
    """One direction of a layer."""

    def __init__(self, layer: Layer, direction: int, form: CellForm, b: Builder) -> None:
        self._node, self._size, self._direction = layer.node, layer.hidden_size, direction
        self._form = form
        self._b = b
        self._activations = read_activations(layer.node, direction)
        self._gates = layers.GATE_COUNTS[layer.node.op]
        zeros = np.zeros((direction + 1, 2 * self._gates * self._size))
        dtype = layer.node.inputs[INPUT_WEIGHTS].dtype
        self._biases = layer.node.input(BIASES) or b.constant(zeros, dtype, "biases")

    def step(self, x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        """The next state: h, and for an LSTM c."""
        match self._node.op:
            case "LSTM":
                return self._lstm(x, *state)
            case "GRU":
                return [self._gru(x, *state)]
        return [self._activate(self._activations[0], self._sum(range(1), x, *state))]

    def _lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        b = self._b
        gating, proposing, squashing = self._activations
        sums = self._sums(4, x, h)

        def gate(index: int, memory: Tensor) -> Tensor:
            total = sums[index]
            if peepholes := self._node.input(layers.PEEPHOLES_INPUT):
                weights = self._cut(peepholes, range(index, index + 1))
                total = b.op("Add", total, b.op("Mul", memory, weights))
            return self._activate(gating, total)

        # ONNX packs LSTM gates as input, output, forget, cell; PyTorch and Keras differ.
        admit, proposal = gate(0, c), self._activate(proposing, sums[3])
        if self._node.attrs.get("input_forget"):
            new_c = b.op("Add", b.op("Mul", admit, b.op("Sub", proposal, c)), c)
        else:
            new_c = b.op("Add", b.op("Mul", admit, proposal), b.op("Mul", gate(2, c), c))
        return [b.op("Mul", gate(1, new_c), squashing(new_c, b)), new_c]

    def _gru(self, x: Tensor, h: Tensor) -> Tensor:
        b, hidden_gate = self._b, range(2, 3)  # ONNX packs GRU gates as update, reset, hidden
        gating, proposing = self._activations
        keep, reset = (self._activate(gating, total) for total in self._sums(2, x, h))
        if self._node.attrs.get("linear_before_reset"):
            recalled = b.op("Mul", reset, self._gemm(hidden_gate, h, STATE_WEIGHTS))
            total = b.op("Add", self._gemm(hidden_gate, x, INPUT_WEIGHTS), recalled)
        else:
            total = self._sum(hidden_gate, x, b.op("Mul", reset, h))
        proposal = self._activate(proposing, total)
        return b.op("Sub", proposal, b.op("Mul", keep, b.op("Sub", proposal, h)))

    def _sums(self, count: int, x: Tensor, h: Tensor) -> Sequence[Tensor]:
        """What each of the first gates activates."""
        if not self._form.fused:
            return [self._sum(range(gate, gate + 1), x, h) for gate in range(count)]
        b, whole = self._b, self._sum(range(count), x, h)
        stated = count if b.has_attribute("Split", "num_outputs") else None
        return b.node("Split", whole, outputs=count, axis=1, num_outputs=stated).outputs

    def _sum(self, gates: range, x: Tensor, h: Tensor) -> Variable:
        from_input = self._gemm(gates, x, INPUT_WEIGHTS)
        return self._b.op("Add", from_input, self._gemm(gates, h, STATE_WEIGHTS))

    def _gemm(self, gates: range, x: Tensor, operand: int) -> Tensor:
        skipped = self._gates if operand == STATE_WEIGHTS else 0
        bias = self._cut(self._biases, range(gates.start + skipped, gates.stop + skipped))
        return self._b.op("Gemm", x, self._cut(self._node.inputs[operand], gates), bias, transB=1)

    def _cut(self, packed: Tensor, gates: range) -> Tensor:
        b, key = self._b, (packed, self._direction, gates)
        if key not in self._form.cuts:
            rows = b.slice(packed, 1, gates.start * self._size, gates.stop * self._size)
            own = b.slice(rows, 0, self._direction, self._direction + 1)
            self._form.cuts[key] = b.squeeze(own, [0])
        return self._form.cuts[key]

    def _activate(self, activation: Activation, x: Tensor) -> Tensor:
        limit = self._node.attrs.get("clip")
        return activation(x if limit is None else clip(self._b, x, -limit, limit), self._b)


def unroll_layer(layer: Layer, length: int, form: CellForm, b: Builder) -> list[Tensor | None]:
    """Y, then the final states."""
    node, axis = layer.node, layer.time_axis
    frames = [pick(node.inputs[0], axis, time, b) for time in range(length)]
    masks = _masks(layer, length, b)
    if masks:  # the layer never reads padding, and its cells do
        b.assume(node.inputs[0], FINITE)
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
    for index, name in enumerate(layer.state_names, layers.FIRST_STATE_INPUT):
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
    lengths = layer.node.input(layers.LENGTHS_INPUT)
    known = repeated_value(lengths) if lengths else None
    if lengths is None or (known is not None and all(known >= length)):
        return []
    column = b.unsqueeze(b.cast(lengths, np.float32), [1])
    dtype = layer.node.inputs[1].dtype or np.float32
    return [b.cast(b.op("Greater", column, time), dtype) for time in range(length)]


def _masked(state: Sequence[Tensor], mask: Tensor, b: Builder) -> list[Tensor]:
    return [b.op("Mul", tensor, mask) for tensor in state]
