"""Exact edits of a converted file, for what onnx2tf leaves too large or beyond TFLite Micro."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np

from surgery.tflite.flatbuffer import OMITTED, WEIGHTED_OPS, Flatbuffer, schema

MOST_JOINED = 10  # by TFLite Micro's CONCATENATION


def nest_concats(file: Flatbuffer) -> None:
    """onnx2tf spells some ops with a wide CONCATENATION, whatever the ONNX file's are like."""
    ops = []
    for op in file.graph.operators:
        while file.kind(op) == "CONCATENATION" and len(op.inputs) > MOST_JOINED:
            starts = range(0, len(op.inputs), MOST_JOINED)
            groups = [op.inputs[start : start + MOST_JOINED] for start in starts]
            op.inputs = []
            for group in groups:
                if len(group) > 1:
                    ops.append(_partial_concat(file, op, group))
                op.inputs += ops[-1].outputs if len(group) > 1 else group
        ops.append(op)
    file.graph.operators = ops


def _partial_concat(file: Flatbuffer, whole: Any, parts: list[int]) -> Any:
    op, index = copy.deepcopy(whole), len(file.graph.tensors)
    op.inputs, op.outputs = parts, [index]
    tensor, axis = copy.copy(file.graph.tensors[whole.outputs[0]]), op.builtinOptions.axis
    tensor.name, tensor.shapeSignature = f"{file.name(whole.outputs[0])}_part_{index}", None
    tensor.shape = list(file.shape(whole.outputs[0]))
    tensor.shape[axis] = sum(file.shape(part)[axis] for part in parts)
    file.graph.tensors.append(tensor)
    return op


def fold_padding(file: Flatbuffer) -> None:
    """onnx2tf gives uneven padding a PAD of its own, even where it is what SAME means."""
    padding = schema().Padding
    pads = {op.outputs[0]: op for op in file.graph.operators if file.kind(op) == "PAD"}
    for op in file.graph.operators:
        if file.kind(op) not in ("CONV_2D", "DEPTHWISE_CONV_2D") or op.inputs[0] not in pads:
            continue
        source, amounts = pads[op.inputs[0]].inputs[:2]
        if op.builtinOptions.padding != padding.VALID or not file.is_constant(amounts):
            continue
        if file.value(amounts).tolist() == _same_padding(file, op, source):
            op.inputs[0], op.builtinOptions.padding = source, padding.SAME


def _same_padding(file: Flatbuffer, conv: Any, source: int) -> list[list[int]]:
    options, amounts = conv.builtinOptions, []
    for size, kernel, stride, dilation in zip(
        file.shape(source)[1:3],
        file.shape(conv.inputs[1])[1:3],
        (options.strideH, options.strideW),
        (options.dilationHFactor, options.dilationWFactor),
        strict=True,
    ):
        last_start = (size - 1) // stride * stride
        total = max(last_start + (kernel - 1) * dilation + 1 - size, 0)
        amounts.append([total // 2, total - total // 2])
    return [[0, 0], *amounts, [0, 0]]


def fuse_activations(file: Flatbuffer) -> None:
    """onnx2tf leaves many a Relu apart from its layer. As integers, that wastes half the levels."""
    readers, fused = file.readers(), set()

    def sole_reader(op: Any) -> Any:
        return readers[op.outputs[0]][0] if len(readers[op.outputs[0]]) == 1 else None

    for layer in file.graph.operators:
        if file.kind(layer) not in WEIGHTED_OPS or layer.builtinOptions.fusedActivationFunction:
            continue
        last = layer
        while (reader := sole_reader(last)) and file.kind(reader) in ("RESHAPE", "TRANSPOSE"):
            last = reader
        if reader and file.kind(reader) in ("RELU", "RELU6"):
            activation = getattr(schema().ActivationFunctionType, file.kind(reader))
            layer.builtinOptions.fusedActivationFunction, last.outputs = activation, reader.outputs
            fused.add(reader)
    file.graph.operators = [op for op in file.graph.operators if op not in fused]


def share_constants(file: Flatbuffer) -> None:
    """onnx2tf stores a weight anew for each node that reads it, such as each unrolled step."""
    first: dict[Hashable, int] = {}
    for op in file.graph.operators:
        for position, index in enumerate(op.inputs):
            if file.is_constant(index):
                op.inputs[position] = first.setdefault(_identity(file, index), index)


def _identity(file: Flatbuffer, index: int) -> Hashable:
    scales = file.scales(index)
    rounding = scales and (
        file.graph.tensors[index].quantization.quantizedDimension,
        *(values.tobytes() for values in scales),
    )
    return file.dtype(index), file.shape(index), file.value(index).tobytes(), rounding


def drop_unread(file: Flatbuffer) -> None:
    """Ops, tensors and buffers. Equal buffers become one."""
    graph = file.graph
    needed, live = {*graph.inputs, *graph.outputs}, []
    for op in reversed(graph.operators):
        if needed.intersection(op.outputs) - {OMITTED}:
            needed.update(*_tensor_lists(op).values())
            live.append(op)
    kept = sorted(needed - {OMITTED})
    places = {old: new for new, old in enumerate(kept)} | {OMITTED: OMITTED}
    graph.operators, graph.tensors = live[::-1], [graph.tensors[index] for index in kept]
    for holder in (graph, *live):
        for field, indices in _tensor_lists(holder).items():
            setattr(holder, field, [places[index] for index in indices])
    _drop_unread_buffers(file.model)


def _tensor_lists(holder: Any) -> dict[str, list[int]]:
    lists = {key: getattr(holder, key, None) for key in ("inputs", "outputs", "intermediates")}
    return {key: indices for key, indices in lists.items() if indices is not None}


def _drop_unread_buffers(model: Any) -> None:
    """The only metadata that onnx2tf writes is a hint about float16."""
    old, model.buffers, model.metadata = model.buffers, [schema().BufferT()], None
    places: dict[bytes, int] = {}
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        buffer, tensor.buffer = old[tensor.buffer], 0
        if buffer.data is not None:
            data = np.asarray(buffer.data, np.uint8).tobytes()
            tensor.buffer = places.setdefault(data, len(model.buffers))
            if tensor.buffer == len(model.buffers):
                model.buffers.append(buffer)
