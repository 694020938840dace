"""What is in a `.tflite`, as plain values that can leave the TFLite process."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from surgery.core.graph import Array
from surgery.tflite.flatbuffer import OMITTED, WEIGHTED_OPS, Flatbuffer
from surgery.tflite.labels import Labels

WIDEST_ENTRY_BYTES, TENSOR_OVERHEAD, MODEL_OVERHEAD = 8, 1024, 2**16


@dataclass(frozen=True)
class TflitePort:
    """An input or output. A scalar has the shape [1] there."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float | None = None  # if it stands for floats: scale * (value - zero_point)
    zero_point: int = 0

    def stored(self, value: Array) -> Array:
        """Rounds as the wrapper's C++ does."""
        if self.scale is not None:
            limits = np.iinfo(self.dtype)
            levels = value.astype(np.float32) / np.float32(self.scale) + np.float32(self.zero_point)
            value = np.rint(np.fmin(np.fmax(levels, limits.min), limits.max))
        return np.ascontiguousarray(value.astype(self.dtype).reshape(self.shape))

    def meant(self, value: Array) -> Array:
        if self.scale is None:
            return value
        return (value.astype(np.float32) - self.zero_point) * np.float32(self.scale)


class Operator(NamedTuple):
    kind: str
    layer: str  # the ONNX node that it comes from, or else its kind and its result
    weight_bytes: int  # of the constants that it is the first to read
    live_bytes: int
    is_float: bool
    window: int  # the values that one output of a convolution reads, or a pooling's channels


@dataclass(frozen=True)
class Contents:
    inputs: tuple[TflitePort, ...]
    outputs: tuple[TflitePort, ...]
    ops: tuple[str, ...]  # each kind once
    operators: tuple[Operator, ...]
    float_weights: int  # in bytes
    channels: int  # of all layers with weights
    ample_arena: int  # as if no two tensors shared memory


def describe(
    file: Flatbuffer, inputs: Sequence[str], outputs: Sequence[str], labels: Labels
) -> Contents:
    graphs = file.model.subgraphs
    shapes = (() if t.shape is None else t.shape for graph in graphs for t in graph.tensors)
    sizes = [math.prod(map(int, shape)) for shape in shapes]
    constants = filter(file.is_constant, range(len(file.graph.tensors)))
    floats = {file.graph.tensors[i].buffer: i for i in constants if file.dtype(i) == "float32"}
    layers = (op for op in file.graph.operators if file.kind(op) in WEIGHTED_OPS)
    return Contents(
        describe_ports(file, file.graph.inputs, inputs),
        describe_ports(file, file.graph.outputs, outputs),
        tuple(sorted({file.kind(op) for graph in graphs for op in graph.operators or ()})),
        _operators(file, labels),
        sum(map(file.nbytes, floats.values())),
        sum(math.prod(file.shape(op.outputs[0])[-1:]) for op in layers),
        sum(WIDEST_ENTRY_BYTES * size + TENSOR_OVERHEAD for size in sizes) + MODEL_OVERHEAD,
    )


def describe_ports(
    file: Flatbuffer, indices: Sequence[int], names: Sequence[str]
) -> tuple[TflitePort, ...]:
    ports = []
    for name, index in zip(names, indices, strict=True):
        scales = file.scales(index)
        rounding = (float(scales[0][0]), int(scales[1][0])) if scales else (None, 0)
        ports.append(TflitePort(name, file.dtype(index), file.shape(index), *rounding))
    return tuple(ports)


def layer_of(file: Flatbuffer, op: Any, labels: Labels) -> str:
    """Weights are named after their node, where a result may be named after its reader."""
    telling = [*filter(file.is_constant, op.inputs), *op.outputs]
    if labels.layers:
        return labels.layer(*map(file.name, telling)) or file.kind(op)
    result = "".join(map(file.name, op.outputs[:1])).partition(";")[0]
    return f'{file.kind(op)} "{result}"' if result else file.kind(op)


def _operators(file: Flatbuffer, labels: Labels) -> tuple[Operator, ...]:
    counted: set[int] = set()
    found = []
    for op, live_bytes in zip(file.graph.operators, _live_bytes(file), strict=False):
        own = {file.graph.tensors[i].buffer: i for i in op.inputs if file.is_constant(i)}
        weight_bytes = sum(file.nbytes(own[buffer]) for buffer in own.keys() - counted)
        counted.update(own)
        is_float = any(file.dtype(index) == "float32" for index in op.outputs[:1])
        layer = layer_of(file, op, labels)
        found.append(
            Operator(file.kind(op), layer, weight_bytes, live_bytes, is_float, _window(file, op))
        )
    return tuple(found)


def _window(file: Flatbuffer, op: Any) -> int:
    match file.kind(op):
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return math.prod(file.shape(op.inputs[1])[1:])
        case "AVERAGE_POOL_2D":
            return math.prod(file.shape(op.inputs[0])[-1:])
    return 0


def _live_bytes(file: Flatbuffer) -> list[int]:
    ops = file.graph.operators
    born = dict.fromkeys(file.graph.inputs, 0)
    born |= {index: at for at, op in enumerate(ops) for index in op.outputs if index != OMITTED}
    last_read = born | {index: at for at, op in enumerate(ops) for index in op.inputs}
    last_read |= dict.fromkeys(file.graph.outputs, len(ops))
    changes = [0] * (len(ops) + 2)
    for index, at in born.items():
        changes[at] += file.nbytes(index)
        changes[last_read[index] + 1] -= file.nbytes(index)
    return list(itertools.accumulate(changes))
