"""A network as an ONNX model, with the interface that ML-Agents gives a policy of version 2."""

from collections.abc import Iterable

import numpy as np
from onnx import ModelProto

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.files.save import to_proto
from surgery.core.graph import Array, Graph, Tensor, Variable
from surgery.core.graph.conventions import POLICY_CONSTANTS
from surgery.core.program import Program
from surgery.readers.barracuda import layers
from surgery.readers.barracuda.format import Layer, Memory, Network, damaged
from surgery.readers.barracuda.kinds import kind_of
from surgery.readers.barracuda.layers import USE_THE_SOURCE, Call, is_fair, sizes_of
from surgery.rewrite import Builder
from surgery.transforms.interface.split_output import spans
from surgery.transforms.policy.shared.contract import (
    ACTIONS,
    MEMORY_IN,
    MEMORY_OUT,
    PREVIOUS_ACTION,
)
from surgery.transforms.policy.shared.edits import put_constants, put_output

OPSET, IR_VERSION = 11, 6
# ML-Agents' converter also lists every Identity as an output, and every loose end.
POLICY_OUTPUTS = (*ACTIONS, "action_probs", "value_estimate", MEMORY_OUT)
LARGEST_SETTING = 2**24  # whole numbers are exact in float32 up to here


def to_onnx(network: Network) -> ModelProto:
    stored = _stored_tensors(network)
    settings = {name: _setting(name, stored[name]) for name in sorted(POLICY_CONSTANTS & {*stored})}
    outputs = _outputs(network, is_policy=bool(settings))
    needed = _needed_names(network, [*outputs, *(memory.output for memory in network.memories)])
    if network.memories and MEMORY_IN in needed:
        message = f"the network reads {MEMORY_IN} as well as memories of Barracuda's"
        raise SurgeryError(message, USE_THE_SOURCE)

    model = _Model(reserved=[*network.inputs, *outputs, *settings, MEMORY_IN, MEMORY_OUT])
    for name, shape in network.inputs.items():
        is_declared = len(shape) == 4 and is_fair(shape[1:])
        if name in needed or (is_declared and name != MEMORY_IN):
            model.add_input(name, shape)
    if network.memories:
        model.add_memory_input(network.memories)
    for name in filter(needed.__contains__, stored):
        model.add_constant(name, stored[name])
    for layer in network.layers:
        if layer.name in needed and kind_of(layer) != "Load":
            model.add_layer(layer)
    for name in outputs:
        model.add_output(name)
    if network.memories:
        width = model.add_memory_output(network.memories)
        if settings:
            settings["memory_size"] = [width]
    put_constants(model.program, settings)
    model.program.tidy()
    return to_proto(model.program)


def _stored_tensors(network: Network) -> dict[str, Array]:
    """A Load with several tensors goes by their names, and one with a single one by its own."""
    loads = [layer for layer in network.layers if kind_of(layer) == "Load"]
    for layer in (layer for layer in loads if layer.activation):
        raise SurgeryError(f'the constant "{layer.name}" has an activation', USE_THE_SOURCE)
    return {
        name if len(layer.weights) > 1 else layer.name: values
        for layer in loads
        for name, values in layer.weights
    }


def _setting(name: str, values: Array) -> list[float]:
    if not np.all((values >= 0) & (values <= LARGEST_SETTING)):
        raise damaged(f"its {name} is not a count")
    return [float(value) for value in values.ravel()]


def _outputs(network: Network, *, is_policy: bool) -> list[str]:
    """Beside memories, the file's `recurrent_out` is a leftover that holds half of one."""
    names = [name for name in network.outputs if name in POLICY_OUTPUTS or not is_policy]
    if network.memories:
        replaced = {MEMORY_OUT, *(memory.output for memory in network.memories)}
        names = [name for name in names if name not in replaced]
    if not names or (is_policy and set(ACTIONS).isdisjoint(names)):
        message = f"this Barracuda (.nn) file has no action among [{listing(network.outputs)}]"
        raise SurgeryError(message, USE_THE_SOURCE)
    return list(dict.fromkeys(names))


def _needed_names(network: Network, results: Iterable[str]) -> set[str]:
    """A layer comes after those that it reads."""
    needed = set(results)
    for layer in reversed(network.layers):
        if layer.name in needed:
            needed.update(layer.inputs)
    return needed


class _Model:
    """A program being built, with its tensors by their names in the file."""

    def __init__(self, reserved: Iterable[str]) -> None:
        header = ModelProto(ir_version=IR_VERSION, producer_name="onnx-surgery")
        self.program = Program(Graph(name="policy"), {"": OPSET}, header)
        self._tensors: dict[str, Tensor] = {}
        for name in reserved:
            self.program.tensor_names.fresh(name)

    def add_input(self, name: str, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or not is_fair(shape[1:]):
            message = f'the input "{name}" has no sizes that can be fed: {list(shape)}'
            raise SurgeryError(message, USE_THE_SOURCE)
        dtype = np.int32 if name == PREVIOUS_ACTION else np.float32
        is_row = shape[1:3] == (1, 1)
        fed = self._feed(name, dtype, shape[3:] if is_row else shape[1:])
        b = self._builder(name)
        self._define(name, fed if is_row else b.transpose(fed, layers.TO_CHANNELS_FIRST))

    def add_memory_input(self, memories: tuple[Memory, ...]) -> None:
        """ML-Agents keeps an agent's memories side by side, in the order of the file."""
        widths = [memory.shape[3] for memory in memories]
        are_rows = all(m.shape[1:3] == (1, 1) and m.shape[3] > 0 for m in memories)
        if not are_rows or not is_fair((sum(widths),)):
            raise damaged("its memories are not vectors of any likely size")
        packed, b = self._feed(MEMORY_IN, np.float32, (sum(widths),)), self._builder(MEMORY_IN)
        for memory, place in zip(memories, spans(widths), strict=True):
            self._define(memory.input, b.slice(packed, 1, place.start, place.stop))

    def add_constant(self, name: str, values: Array) -> None:
        if len(values) != 1:
            raise SurgeryError(f'the constant "{name}" has a batch', USE_THE_SOURCE)
        is_row = values.shape[1:3] == (1, 1)
        values = values[:, 0, 0] if is_row else values.transpose(layers.TO_CHANNELS_FIRST)
        self._define(name, self._builder(name).constant(values.copy()))

    def add_layer(self, layer: Layer) -> None:
        operands = [self._find(name) for name in layer.inputs]
        self._define(layer.name, layers.translate(Call(layer, operands, self._builder(layer.name))))

    def add_output(self, name: str) -> None:
        b, value = self._builder(name), self._find(name)
        if any(fed.name == name for fed in self.program.graph.inputs):
            raise damaged(f'"{name}" is both an input and an output')
        value = b.transpose(value, layers.TO_CHANNELS_LAST) if value.rank == 4 else value
        put_output(self.program, name, b.cast(value, np.float32))

    def add_memory_output(self, memories: tuple[Memory, ...]) -> int:
        """Gives its width."""
        b, parts = self._builder(MEMORY_OUT), []
        for memory in memories:
            part = self._find(memory.output)
            if sizes_of(part) != memory.shape[3:] or part.static_shape:
                raise damaged(f'"{memory.output}" does not fit the memory "{memory.input}"')
            parts.append(b.cast(part, np.float32))
        put_output(self.program, MEMORY_OUT, b.concat(parts, 1))
        return sum(memory.shape[3] for memory in memories)

    def _builder(self, name: str) -> Builder:
        return Builder(self.program, name)

    def _feed(self, name: str, dtype: type, sizes: tuple[int, ...]) -> Variable:
        self.program.graph.inputs.append(Variable(name, np.dtype(dtype), ("batch", *sizes)))
        return self.program.graph.inputs[-1]

    def _define(self, name: str, value: Tensor) -> None:
        if name in self._tensors:
            raise damaged(f'two of its tensors are called "{name}"')
        self._tensors[name] = value

    def _find(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise damaged(f'nothing computes "{name}" before it is read')
        return self._tensors[name]
