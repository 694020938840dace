"""A recipe with no steps loses nothing, judged by onnx's own reading of both files."""

from collections import Counter
from pathlib import Path

import onnx
from onnx import numpy_helper

from benchmarks.columns import Model
from surgery.core.graph.protos import graph_protos, tensor_protos
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe


def run(model: Model, out: Path) -> str:
    (result,) = apply_recipe(Recipe(), model.path, out, Settings(model.samples)).results
    if result.verdict.status != "verified":
        return f"FAILED: {result.verdict.status}: {result.verdict.reason}"
    before, after = (_contents(onnx.load(path)) for path in (model.path, result.model))
    lost = [key for key in before if before[key] != after[key]]
    return f"FAILED: changed {', '.join(lost)}" if lost else "nothing lost"


def _contents(model: onnx.ModelProto) -> dict[str, object]:
    graph = model.graph
    nodes = [node for scope in graph_protos(graph) for node in scope.node]
    stored = {tensor.name for tensor in graph.initializer}
    arrays = (numpy_helper.to_array(tensor) for tensor in tensor_protos(graph))
    header = (model.producer_name, model.producer_version, model.domain, model.model_version)
    return {
        "metadata": (*header, model.doc_string, model.metadata_props, graph.name, graph.doc_string),
        "opsets": {entry.domain: entry.version for entry in model.opset_import},
        "functions": model.functions,
        "inputs": [info for info in graph.input if info.name not in stored],
        "outputs": [info.name for info in graph.output],
        "nodes": Counter((n.op_type, *n.input, *n.output, n.doc_string) for n in nodes),
        "node metadata": Counter((p.key, p.value) for node in nodes for p in node.metadata_props),
        "attributes": Counter(
            a.SerializeToString()
            for n in nodes
            for a in n.attribute
            if a.type not in (a.GRAPH, a.TENSOR)
        ),
        "initializers": [[t.name for t in scope.initializer] for scope in graph_protos(graph)],
        "weights": Counter((str(a.dtype), a.shape, a.tobytes()) for a in arrays),
    }
