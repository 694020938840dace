"""Cuts a GraphDef down to inference, with its weights as constants. Runs in the child process."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from surgery.core.base.errors import SurgeryError, listing
from surgery.readers.tensorflow.ports import node_name

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def inference_graph(
    whole: Any,
    inputs: Collection[str],
    outputs: Collection[str],
    ranks: Mapping[str, int],
    weights: Path | None,
) -> Any:
    """`ranks` are for inputs whose rank the graph leaves open, by node name."""
    for node in whole.node:
        node.device = ""
    graph = _needed(whole, [*inputs, *outputs])
    fed = {node_name(name) for name in inputs}
    for node in graph.node:
        if node.op == "PlaceholderWithDefault" and node.name not in fed:
            _become(node, "Identity", T=tf.compat.v1.AttrValue(type=node.attr["dtype"].type))
    _make_placeholders(graph, inputs, ranks)
    graph = _needed(graph, [*inputs, *outputs])
    variables = [node.name for node in graph.node if node.op in VARIABLE_OPS]
    if not variables:
        return graph
    # TensorFlow's freezing reads a resource variable through this node, which nothing else needs.
    readers = {f"{name}/Read/ReadVariableOp" for name in variables}
    readers -= {node.name for node in graph.node}
    graph.node.extend(node for node in whole.node if node.name in readers)
    if weights is None:
        raise SurgeryError(
            "this graph is not frozen, and no checkpoint with its weights is beside it",
            "put the checkpoint's .index and .data files in the same folder",
        )
    with session_of(graph) as session:
        _restore(session, weights)
        kept = [node_name(name) for name in (*inputs, *outputs)]
        return tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, kept)


def session_of(graph: Any) -> Any:
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
    return tf.compat.v1.Session(graph=imported)


def _needed(graph: Any, tensors: Sequence[str]) -> Any:
    return tf.compat.v1.graph_util.extract_sub_graph(graph, [node_name(t) for t in tensors])


def _become(node: Any, op: str, **attrs: Any) -> None:
    node.op = op
    node.attr.clear()
    for name, value in attrs.items():
        node.attr[name].CopyFrom(value)


def _make_placeholders(graph: Any, inputs: Collection[str], ranks: Mapping[str, int]) -> None:
    """An input of unknown rank that holds no floats is a count or a switch, and so a scalar."""
    with session_of(graph) as session:
        tensors = [session.graph.get_tensor_by_name(name) for name in inputs]
    nodes = {node.name: node for node in graph.node}
    for tensor in tensors:
        if len(tensor.op.outputs) > 1:
            message = f'"{tensor.name}" cannot be an input, as its node has several outputs'
            raise SurgeryError(message, "name a node after it")
        rank = ranks.get(tensor.op.name, None if tensor.dtype.is_floating else 0)
        node, shape = nodes[tensor.op.name], tensor.shape
        if shape.rank is None and rank is not None:
            shape = shape.with_rank(rank)
        dtype = tf.compat.v1.AttrValue(type=tensor.dtype.base_dtype.as_datatype_enum)
        dims = tf.compat.v1.AttrValue(shape=shape.as_proto())
        _become(node, "Placeholder", dtype=dtype, shape=dims)
        node.ClearField("input")


def _restore(session: Any, weights: Path) -> None:
    """By the variables' names, since a bare graph may hold no Saver."""
    checkpoint = tf.train.load_checkpoint(str(weights))
    variables = [op for op in session.graph.get_operations() if op.type in VARIABLE_OPS]
    if missing := [op.name for op in variables if not checkpoint.has_tensor(op.name)]:
        raise SurgeryError(
            f"the checkpoint {weights.name} lacks {listing(missing)}",
            "use the graph and the checkpoint of one training run",
        )
    assignments = []
    for op in variables:
        value, (variable,) = checkpoint.get_tensor(op.name), op.outputs
        if op.type == "VarHandleOp":
            assignments.append(tf.raw_ops.AssignVariableOp(resource=variable, value=value))
        else:
            assignments.append(tf.raw_ops.Assign(ref=variable, value=value))
    session.run(assignments)
