"""One step of an LSTM, GRU or RNN, in the form that every importer accepts.

Every tensor has rank 2, and each gate has two Gemms, each with a bias. The state is always a
second operand, as it can be a constant and Barracuda 1.0 loses the width of a node that starts
with one.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from surgery.core.builder import Builder
from surgery.core.graph import Tensor
from surgery.transforms.recurrent.activations import Activation, read_activations
from surgery.transforms.recurrent.layers import GATE_COUNTS, PEEPHOLES_INPUT, Layer

# The gates of each packed tensor and direction, for nodes that share their weights.
Gates: TypeAlias = dict[tuple[Tensor, int], list[Tensor]]


class Cell:
    """One direction of a layer. Its weights are cut into gates once, and every step shares them."""

    def __init__(self, layer: Layer, direction: int, gates: Gates, b: Builder) -> None:
        self._node = node = layer.node
        self._b = b
        self._activations = read_activations(node, direction)
        size, count = layer.hidden_size, GATE_COUNTS[node.op]

        def cut(index: int, parts: int) -> list[Tensor]:
            if (packed := node.input(index)) is None:
                return []
            if (key := (packed, direction)) not in gates:
                own = b.squeeze(b.slice(packed, 0, direction, direction + 1), [0])
                gates[key] = [b.slice(own, 0, i * size, (i + 1) * size) for i in range(parts)]
            return gates[key]

        biases = cut(3, 2 * count) or [b.constant(np.zeros(size), node.inputs[1].dtype)] * 2 * count
        self._input_weights = list(zip(cut(1, count), biases[:count], strict=True))
        self._state_weights = list(zip(cut(2, count), biases[count:], strict=True))
        self._peepholes = cut(PEEPHOLES_INPUT, 3)

    def step(self, x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        """The next state: h, and for an LSTM c."""
        match self._node.op:
            case "LSTM":
                return self._lstm(x, *state)
            case "GRU":
                return [self._gru(x, *state)]
        return [self._activate(self._activations[0], self._sum(0, x, *state))]

    def _lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        b, (gating, proposing, squashing) = self._b, self._activations

        def gate(index: int, memory: Tensor) -> Tensor:
            total = self._sum(index, x, h)
            if self._peepholes:
                total = b.op("Add", total, b.op("Mul", memory, self._peepholes[index]))
            return self._activate(gating, total)

        # ONNX packs LSTM gates as input, output, forget, cell; PyTorch and Keras differ.
        admit, proposal = gate(0, c), self._activate(proposing, self._sum(3, x, h))
        if self._node.attrs.get("input_forget"):
            new_c = b.op("Add", b.op("Mul", admit, b.op("Sub", proposal, c)), c)
        else:
            new_c = b.op("Add", b.op("Mul", admit, proposal), b.op("Mul", gate(2, c), c))
        return [b.op("Mul", gate(1, new_c), squashing(new_c, b)), new_c]

    def _gru(self, x: Tensor, h: Tensor) -> Tensor:
        b, (gating, proposing) = self._b, self._activations
        keep, reset = (self._activate(gating, self._sum(index, x, h)) for index in (0, 1))
        if self._node.attrs.get("linear_before_reset"):
            recalled = b.op("Mul", reset, self._gemm(h, self._state_weights[2]))
            total = b.op("Add", self._gemm(x, self._input_weights[2]), recalled)
        else:
            total = self._sum(2, x, b.op("Mul", reset, h))
        proposal = self._activate(proposing, total)
        return b.op("Sub", proposal, b.op("Mul", keep, b.op("Sub", proposal, h)))

    def _sum(self, gate: int, x: Tensor, h: Tensor) -> Tensor:
        from_input = self._gemm(x, self._input_weights[gate])
        return self._b.op("Add", from_input, self._gemm(h, self._state_weights[gate]))

    def _gemm(self, x: Tensor, weights: tuple[Tensor, Tensor]) -> Tensor:
        return self._b.op("Gemm", x, *weights, transB=1)

    def _activate(self, activation: Activation, x: Tensor) -> Tensor:
        b, limit = self._b, self._node.attrs.get("clip")
        if limit is not None and b.has_attribute("Clip", "min"):
            x = b.op("Clip", x, min=-limit, max=limit)
        elif limit is not None:
            x = b.op("Clip", x, -limit, limit)
        return activation(x, b)
