"""A copy of a `.tflite` that means the same, and that tf2onnx reads. Runs in the TFLite process."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.graph.names import Names
from surgery.tflite.flatbuffer import Flatbuffer, schema

# Interpreters also take a vector of one entry for these operands, as onnx2tf writes them.
AXIS_OPERANDS = {
    "ARG_MAX": 1,
    "ARG_MIN": 1,
    "CUMSUM": 1,
    "EXPAND_DIMS": 1,
    "SPLIT": 0,
    "SPLIT_V": 2,
}
CLIPS = {"RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}


def prepared(path: Path) -> bytes:
    file = Flatbuffer.read(path)
    _fix_batch(file)
    for op in file.graph.operators:
        _make_axis_scalar(file, op)
    for respell in (_plain_dense, _plain_clip):
        file.graph.operators = [new for op in file.graph.operators for new in respell(file, op)]
    for index, tensor in enumerate(file.graph.tensors):
        if file.scales(index) and len(file.shape(index)) == 1:
            tensor.quantization.quantizedDimension = 0  # old converters give a bias its weights'
    _name_everything(file)
    return file.to_bytes()


def _fix_batch(file: Flatbuffer) -> None:
    """Converters leave Keras's batch open in the signature, and interpreters go by the shape."""
    inputs = [file.graph.tensors[index] for index in file.graph.inputs]
    signatures = [t.shapeSignature for t in inputs if t.shapeSignature is not None]
    if not any(-1 in signature[1:] for signature in signatures):
        for index, tensor in zip(file.graph.inputs, inputs, strict=True):
            tensor.shape, tensor.shapeSignature = list(file.shape(index)), None


def _make_axis_scalar(file: Flatbuffer, op: Any) -> None:
    position = AXIS_OPERANDS.get(file.kind(op))
    if position is not None and file.is_constant(op.inputs[position]):
        op.inputs[position] = file.add_constant(file.value(op.inputs[position]).reshape(()))


def _plain_dense(file: Flatbuffer, op: Any) -> list[Any]:
    """tf2onnx drops the bias of a dense layer that flattens its own input."""
    if file.kind(op) != "FULLY_CONNECTED":
        return [op]
    options = op.builtinOptions or schema().FullyConnectedOptionsT()
    op.builtinOptions, op.builtinOptionsType = (
        options,
        schema().BuiltinOptions.FullyConnectedOptions,
    )
    options.asymmetricQuantizeInputs = False  # tf2onnx imitates it with other steps than LiteRT's
    x, weights = op.inputs[:2]
    if options.keepNumDims or len(file.shape(x)) == 2:
        return [op]
    width = file.shape(weights)[1]
    rows = file.add_tensor([math.prod(file.shape(x)) // width, width], file.dtype(x))
    file.graph.tensors[rows].shapeSignature = [-1, width]
    file.graph.tensors[rows].quantization = copy.copy(file.graph.tensors[x].quantization)
    shape = file.add_constant(np.array([-1, width], np.int32))
    op.inputs[0] = rows
    return [file.new_op("RESHAPE", [x, shape], [rows]), op]


def _plain_clip(file: Flatbuffer, op: Any) -> list[Any]:
    """tf2onnx lacks these activations, alone or fused. It reads any operand as floats."""
    activations = schema().ActivationFunctionType
    fused = getattr(op.builtinOptions, "fusedActivationFunction", activations.NONE)
    if file.kind(op) in CLIPS:
        return _clipped(file, op.inputs[0], op.outputs[0], CLIPS[file.kind(op)])
    if fused != activations.RELU_N1_TO_1:
        return [op]
    op.builtinOptions.fusedActivationFunction = activations.NONE
    result, op.outputs[0] = op.outputs[0], _floats_like(file, op.outputs[0])
    return [op, *_clipped(file, op.outputs[0], result, CLIPS["RELU_N1_TO_1"])]


def _clipped(file: Flatbuffer, x: int, result: int, ends: tuple[int, int]) -> list[Any]:
    low, high = (file.add_constant(np.array(end, np.float32)) for end in ends)
    raised = _floats_like(file, result)
    return [
        file.new_op("MAXIMUM", [x, low], [raised]),
        file.new_op("MINIMUM", [raised, high], [result]),
    ]


def _floats_like(file: Flatbuffer, index: int) -> int:
    new = file.add_tensor(file.shape(index), "float32")
    file.graph.tensors[new].shapeSignature = file.graph.tensors[index].shapeSignature
    return new


def _name_everything(file: Flatbuffer) -> None:
    """tf2onnx knows tensors and graphs by their names, which a file may leave out or repeat."""
    taken = Names()
    ports = dict(zip(file.graph.inputs, file.port_names("inputs"), strict=True))
    ports |= zip(file.graph.outputs, file.port_names("outputs"), strict=True)
    for name in ports.values():
        taken.fresh(name)
    for graph in file.model.subgraphs:
        graph.name = taken.fresh((graph.name or b"graph").decode(errors="replace"))
        for index, tensor in enumerate(graph.tensors):
            if graph is file.graph and index in ports:
                tensor.name = ports[index]
            else:
                # A fused op's result has the names of all its parts, and may run to kilobytes.
                first = (tensor.name or b"").decode(errors="replace").partition(";")[0]
                tensor.name = taken.fresh(first or "tensor")
