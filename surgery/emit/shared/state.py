"""A model's state, as host code needs it."""

from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array, Shape, Tensor
from surgery.core.program import Program


@dataclass(frozen=True, eq=False)
class State:
    input: Tensor
    output: Tensor
    shape: Shape  # at the first call
    initial: Array  # one number, or an array that broadcasts to the shape
    growing: int | None = None
    capacity: int | None = None

    def initial_values(self, batch: int) -> Array:
        return np.broadcast_to(self.initial, with_batch(self.shape, batch))

    def overflows(self, value: Array) -> bool:
        if self.capacity is None:
            return False
        filled = value.flat[0] if self.growing is None else value.shape[self.growing]
        return bool(filled > self.capacity)


def state_of(program: Program) -> list[State]:
    inputs = {tensor.name: tensor for tensor in program.graph.inputs}
    outputs = {tensor.name: tensor for tensor in program.graph.outputs}
    states = []
    for wire in program.state:
        tensor = inputs[wire.input]
        if tensor.shape is None:
            raise SurgeryError(f'the state "{tensor.name}" has no shape', "set it with fix_shapes")
        initial = np.asarray(0 if wire.initial is None else wire.initial, tensor.dtype)
        if initial.size and np.all(initial == initial.flat[0]):
            initial = np.asarray(initial.flat[0])
        shape, output = wire.first_shape(tensor.shape), outputs[wire.output]
        states.append(State(tensor, output, shape, initial, wire.growing, wire.capacity))
    return states


def with_batch(shape: Shape, batch: int) -> tuple[int, ...]:
    return tuple(batch if isinstance(dim, str) else dim for dim in shape)
