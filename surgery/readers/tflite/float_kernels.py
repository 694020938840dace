"""A quantised `.tflite` as the arithmetic that it stands for. Runs in the TFLite process."""

from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.graph import Array
from surgery.core.graph.names import Names
from surgery.tflite.contents import TflitePort, describe_ports
from surgery.tflite.flatbuffer import OMITTED, Flatbuffer


def with_float_kernels(path: Path) -> tuple[bytes, tuple[TflitePort, ...]] | None:
    """Each op computes in floats, and its result is rounded to the file's own steps.

    Those results follow the file's outputs, as the ports that come with the bytes. None if no op
    reads or gives quantised values.
    """
    file = Flatbuffer.read(path)
    count = len(file.graph.tensors)
    file.graph.operators = [new for op in file.graph.operators for new in _in_floats(file, op)]
    if len(file.graph.tensors) == count:
        return None
    rounded = [op.outputs[0] for op in file.graph.operators if file.kind(op) == "QUANTIZE"]
    inner = [index for index in rounded if index not in file.graph.outputs]
    file.graph.outputs += inner
    names = Names(file.port_names("outputs"))
    return file.to_bytes(), describe_ports(file, inner, [names.fresh("inner") for _ in inner])


def _in_floats(file: Flatbuffer, op: Any) -> list[Any]:
    """A QUANTIZE may read integers too, to change their scale."""
    if file.kind(op) == "DEQUANTIZE":
        return [op]
    before, after = [], []
    for position, index in enumerate(op.inputs):
        if not _is_quantised(file, index):
            continue
        if file.is_constant(index):
            op.inputs[position] = file.add_constant(_meant(file, index))
        else:
            op.inputs[position] = file.add_tensor(file.shape(index), "float32")
            before.append(file.new_op("DEQUANTIZE", [index], [op.inputs[position]]))
    for position, index in enumerate(op.outputs):
        if _is_quantised(file, index) and file.kind(op) != "QUANTIZE":
            op.outputs[position] = file.add_tensor(file.shape(index), "float32")
            after.append(file.new_op("QUANTIZE", [op.outputs[position]], [index]))
    return [*before, op, *after]


def _is_quantised(file: Flatbuffer, index: int) -> bool:
    return index != OMITTED and "int" in file.dtype(index) and file.scales(index) is not None


def _meant(file: Flatbuffer, index: int) -> Array:
    levels, rounding = file.value(index), file.graph.tensors[index].quantization
    shape = [1] * levels.ndim
    if len(rounding.scale) > 1:
        shape[rounding.quantizedDimension if levels.ndim > 1 else 0] = -1
    scale, zero = (np.reshape(part, shape) for part in (rounding.scale, rounding.zeroPoint))
    return np.asarray((levels.astype(np.int64) - zero) * scale, np.float32)
