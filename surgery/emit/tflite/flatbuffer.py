"""Reads and trims a converted file. This runs in the TFLite process, which has the schema."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

OMITTED = -1
WIDEST_ENTRY_BYTES, TENSOR_OVERHEAD, MODEL_OVERHEAD = 8, 1024, 2**16


@dataclass(frozen=True)
class TflitePort:
    """An input or output of a `.tflite`. A scalar has the shape [1] there."""

    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Contents:
    inputs: tuple[TflitePort, ...]
    outputs: tuple[TflitePort, ...]
    ops: tuple[str, ...]
    ample_arena: int  # as if no two tensors shared memory


def trim(source: Path, path: Path, inputs: Sequence[str], outputs: Mapping[int, str]) -> Contents:
    """Write a copy with the outputs at these positions and what they need, and name its ports.

    No other tensor keeps a name, as names cost flash.
    """
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(source.read_bytes(), 0)
    graph = model.subgraphs[0]
    graph.inputs = [] if graph.inputs is None else list(graph.inputs)
    if len(graph.inputs) != len(inputs) or len(graph.outputs) <= max(outputs):
        raise ValueError("onnx2tf changed the number of inputs or outputs")
    graph.outputs = [graph.outputs[position] for position in outputs]
    _drop_unread(graph)
    computed = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    for index, tensor in enumerate(graph.tensors):
        filled = index in computed or tensor.isVariable or 0 in _shape(tensor)
        if not filled and model.buffers[tensor.buffer].data is None:
            # TFLite Micro would read whatever the arena holds there.
            raise ValueError("onnx2tf left a tensor that nothing computes")
    for tensor in graph.tensors:
        tensor.name = None
    ports = {"inputs": list(inputs), "outputs": list(outputs.values())}
    for side, names in ports.items():
        entries = list(zip(names, getattr(graph, side), strict=True))
        for name, index in entries:
            graph.tensors[index].name = graph.tensors[index].name or name
        for signature in model.signatureDefs or ():
            setattr(signature, side, [schema.TensorMapT(name, index) for name, index in entries])
    builder = flatbuffers.Builder(source.stat().st_size)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return _describe(model, ports, schema)


def _drop_unread(graph: Any) -> None:
    needed, live = {*graph.inputs, *graph.outputs}, []
    for op in reversed(graph.operators or ()):
        if needed.intersection(op.outputs) - {OMITTED}:
            needed.update(*_tensor_lists(op).values())
            live.append(op)
    kept = sorted(needed - {OMITTED})
    places = {old: new for new, old in enumerate(kept)} | {OMITTED: OMITTED}
    graph.operators, graph.tensors = live[::-1], [graph.tensors[index] for index in kept]
    for holder in (graph, *live):
        for field, indices in _tensor_lists(holder).items():
            setattr(holder, field, [places[index] for index in indices])


def _tensor_lists(holder: Any) -> dict[str, Sequence[int]]:
    lists = {key: getattr(holder, key, None) for key in ("inputs", "outputs", "intermediates")}
    return {key: indices for key, indices in lists.items() if indices is not None}


def _describe(model: Any, ports: Mapping[str, Sequence[str]], schema: Any) -> Contents:
    graph = model.subgraphs[0]
    types, builtins = _names(schema.TensorType), _names(schema.BuiltinOperator)

    def describe_ports(side: str) -> tuple[TflitePort, ...]:
        tensors = (graph.tensors[index] for index in getattr(graph, side))
        return tuple(
            TflitePort(name, types[tensor.type].lower(), _shape(tensor))
            for name, tensor in zip(ports[side], tensors, strict=True)
        )

    codes = {model.operatorCodes[op.opcodeIndex] for g in model.subgraphs for op in g.operators}
    ops = {
        code.customCode.decode()
        if code.customCode
        else builtins[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in codes
    }
    sizes = [int(np.prod(_shape(tensor))) for g in model.subgraphs for tensor in g.tensors]
    ample = sum(WIDEST_ENTRY_BYTES * size + TENSOR_OVERHEAD for size in sizes) + MODEL_OVERHEAD
    return Contents(describe_ports("inputs"), describe_ports("outputs"), tuple(sorted(ops)), ample)


def _shape(tensor: Any) -> tuple[int, ...]:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in inspect.getmembers(enumeration) if name.isupper()}
