"""tf2onnx, made to write the same bytes for the same graph. Runs in the child process.

Recipes name nodes, so a conversion that varied would not replay.
"""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from onnx import ModelProto
from tf2onnx import graph as tf2onnx_graph
from tf2onnx import optimizer, tf_loader, tfonnx, utils

from surgery.core.graph.names import Names

OPSET = 15


def to_onnx(graph: Any, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> ModelProto:
    """Both mappings go from the name in ONNX to TensorFlow's tensor."""
    fed, fetched = [*inputs.values()], [*outputs.values()]
    renamed = {
        tensor: name for name, tensor in (*inputs.items(), *outputs.items()) if name != tensor
    }
    _forget_history()
    with tf.Graph().as_default():
        optimised = _sorted(tf_loader.tf_optimize(fed, fetched, _sorted(graph)))
    _rename_functions(optimised)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(optimised, name="")
        converted = tfonnx.process_tf_graph(
            imported,
            continue_on_error=True,
            opset=OPSET,
            input_names=fed,
            output_names=fetched,
            tensors_to_rename=renamed,
        )
    return optimizer.optimize_graph(converted).make_model("converted from TensorFlow")


def tflite_to_onnx(path: Path) -> ModelProto:
    _forget_history()
    converted = tfonnx.process_tf_graph(None, opset=OPSET, tflite_path=str(path))
    return optimizer.optimize_graph(converted).make_model("converted from TFLite")


def _sorted(graph: Any) -> Any:
    """Grappler lists nodes in the order of a randomly seeded hash table."""
    graph.node.sort(key=lambda node: node.name)
    for function in graph.library.function:
        function.node_def.sort(key=lambda node: node.name)
    return graph


def _rename_functions(graph: Any) -> None:
    """Their names hold a count of all that the process has traced. Unused functions go."""
    unnamed = {function.signature.name: function for function in graph.library.function}
    names, nodes = Names(), list(graph.node)
    renamed: dict[str, str] = {}

    def new_name(old: str) -> str:
        if old in unnamed:
            function = unnamed.pop(old)
            function.signature.name = renamed[old] = names.fresh(re.sub(r"_\d+", "", old))
            nodes.extend(function.node_def)
        return renamed.get(old, old)

    for node in nodes:
        node.op = new_name(node.op)
        for _, value in sorted(node.attr.items()):
            for reference in [value.func] if value.HasField("func") else value.list.func:
                reference.name = new_name(reference.name)
    graph.library.ClearField("gradient")
    graph.library.function.sort(key=lambda f: (f.signature.name in unnamed, f.signature.name))
    del graph.library.function[len(renamed) :]


def _forget_history() -> None:
    """tf2onnx numbers new names from a global counter, and walks sets of nodes by their address."""
    serials = itertools.count()
    utils.INTERNAL_NAME = 1
    tf2onnx_graph.Node.__hash__ = lambda node: node.__dict__.setdefault("serial", next(serials))
