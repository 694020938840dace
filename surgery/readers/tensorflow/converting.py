"""Converts with tf2onnx, and keeps the graph ready to run. Runs in the child process."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.graph import Array
from surgery.core.graph.protos import find_schema, graph_protos
from surgery.readers.tensorflow.freezing import inference_graph, session_of
from surgery.readers.tensorflow.ports import Wiring, node_name, tensor_name
from surgery.readers.tensorflow.reading import TensorFlowModel, read
from surgery.readers.tensorflow.recognition import SavedFiles
from surgery.readers.tensorflow.repeatable import OPSET, tflite_to_onnx, to_onnx
from surgery.readers.tensorflow.request import Request

NAME_OUTPUTS = "name the outputs with --tf-output, or with read_tensorflow in a recipe"


@dataclass(frozen=True)
class ConvertedGraph:
    model: bytes
    session: Any
    tensors: dict[str, str]  # TensorFlow's name for each input and output

    def run(self, feeds: Mapping[str, Array], wanted: Sequence[str]) -> dict[str, Array]:
        fetches = {name: self.tensors.get(name, name) for name in wanted}
        values = self.session.run(fetches, {self.tensors[name]: x for name, x in feeds.items()})
        return {name: np.asarray(value) for name, value in values.items()}

    def tensor_names(self) -> set[str]:
        ops = self.session.graph.get_operations()
        return {*self.tensors, *(tensor.name for op in ops for tensor in op.outputs)}


def convert(files: SavedFiles, digest: str, request: Request) -> ConvertedGraph:
    """`digest` tells a changed file from the one that is cached."""
    source, wiring = _read(files, digest, request.signature)
    public = source.inputs | source.outputs

    def resolve(names: Sequence[str]) -> dict[str, str]:
        return {
            n if n in public else wiring.find(n): public.get(n) or tensor_name(n) for n in names
        }

    def attempt(outputs: dict[str, str]) -> ConvertedGraph:
        if not outputs:
            raise SurgeryError("no output of this graph can be told", NAME_OUTPUTS)
        settled = [n for n in request.ranks if wiring.ops.get(n) == "PlaceholderWithDefault"]
        inputs = resolve([*request.inputs, *settled])
        if not request.inputs and not request.outputs:
            inputs = source.inputs | inputs
        names = {tensor: name for name, tensor in source.inputs.items()}
        needed = wiring.placeholders_behind([*outputs.values()], [*inputs.values()])
        inputs |= {names.get(tensor, tensor): tensor for tensor in needed}
        ranks = {node_name(public.get(name, name)): n for name, n in request.ranks.items()}
        ports = (tuple(side.items()) for side in (inputs, outputs, ranks))
        return _convert(files, digest, request.signature, *ports)

    usual = resolve(request.outputs or [*source.outputs] or wiring.usual_outputs())
    kept = resolve([n for n in request.kept if n in public or node_name(n) in wiring.ops])
    try:
        return attempt(usual | {n: t for n, t in kept.items() if t not in usual.values()})
    except Exception:
        if not kept:
            raise
        return attempt(kept)  # the outputs that would be dropped may be what does not convert


@functools.lru_cache(maxsize=1)
def convert_tflite(path: Path) -> bytes:
    """The file is named after its digest."""
    model = tflite_to_onnx(path)
    _refuse_leftovers(model)
    return model.SerializeToString(deterministic=True)


@functools.lru_cache(maxsize=1)
def _read(files: SavedFiles, digest: str, signature: str) -> tuple[TensorFlowModel, Wiring]:
    source = read(files, signature)
    return source, Wiring(source.graph.node)


@functools.lru_cache(maxsize=2)
def _convert(files: SavedFiles, digest: str, signature: str, *ports: Any) -> ConvertedGraph:
    inputs, outputs, ranks = map(dict, ports)
    whole = _read(files, digest, signature)[0].graph
    graph = inference_graph(whole, inputs.values(), outputs.values(), ranks, files.weights)
    try:
        model = to_onnx(graph, inputs, outputs)
    except ValueError:
        _refuse_unknown_ranks(graph)
        raise
    _refuse_leftovers(model)
    serialised = model.SerializeToString(deterministic=True)
    return ConvertedGraph(serialised, session_of(graph), inputs | outputs)


def _refuse_unknown_ranks(graph: Any) -> None:
    """tf2onnx takes such an input for a scalar."""
    for node in graph.node:
        if node.op == "Placeholder" and node.attr["shape"].shape.unknown_rank:
            raise SurgeryError(
                f'the graph does not give the rank of its input "{node.name}"',
                f"give its shape with --shape {node.name}=1,... or with fix_shapes in a recipe",
            )


def _refuse_leftovers(model: onnx.ModelProto) -> None:
    """tf2onnx leaves an op that it cannot convert in the model."""
    nodes = (node for graph in graph_protos(model.graph) for node in graph.node)
    left = [n for n in nodes if not n.domain and not find_schema(n.op_type, "", OPSET)]
    if left:
        named = listing(f'{node.op_type.removeprefix("TFL_")} "{node.name}"' for node in left)
        raise SurgeryError(f"tf2onnx cannot convert {named}", f"end before it: {NAME_OUTPUTS}")
