"""Looks at every tensor of a `.tflite` as it runs. This runs in the TFLite process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array
from surgery.tflite.contents import describe_ports
from surgery.tflite.flatbuffer import Flatbuffer

Calls: TypeAlias = Sequence[Sequence[Array]]  # the inputs by position, with floats as floats
Reader: TypeAlias = Callable[[int], Array]


@dataclass
class Channels:
    """A tensor's extremes along its last axis, which is TFLite's for channels."""

    low: Array
    high: Array


def run_calls(file: Flatbuffer, calls: Calls) -> Iterator[Reader]:
    """After each call, a function that gives a tensor as the floats that it stands for."""
    from ai_edge_litert import interpreter

    instance = interpreter.Interpreter(
        model_content=file.to_bytes(),
        experimental_op_resolver_type=interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    instance.allocate_tensors()
    every = range(len(file.graph.tensors))
    ports = describe_ports(file, every, [""] * len(every))
    for values in calls:
        for index, value in zip(file.graph.inputs, values, strict=True):
            instance.set_tensor(index, ports[index].stored(value))
        instance.invoke()
        yield lambda index: ports[index].meant(instance.get_tensor(index))


def activations(file: Flatbuffer) -> list[int]:
    """The tensors of floats that are fed or computed."""
    computed = (index for op in file.graph.operators for index in op.outputs)
    indices = dict.fromkeys([*file.graph.inputs, *computed])
    return [index for index in indices if file.dtype(index) == "float32" and file.nbytes(index)]


def find_extremes(file: Flatbuffer, calls: Calls) -> dict[int, Channels]:
    """The true ones, as the quantiser's own moving average clips. Zero is always within them."""
    found = {}
    for index in activations(file):
        zeros = np.zeros(file.shape(index)[-1:] or 1, np.float32)
        found[index] = Channels(zeros, zeros)
    for read in run_calls(file, calls):
        for index, channels in found.items():
            rows = read(index).reshape(-1, len(channels.low))
            rows = np.where(np.isfinite(rows), rows, 0)
            channels.low = np.minimum(channels.low, rows.min(0))
            channels.high = np.maximum(channels.high, rows.max(0))
    return found
