"""Model-local functions, expanded where they are called."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto

from surgery.core.errors import SurgeryError
from surgery.core.graph import Constant, Graph, Node, Tensor, Variable
from surgery.core.importer import EXPORT_AGAIN, Importer, Scope
from surgery.core.protos import graph_protos, make_attribute
from surgery.core.traversal import sort_nodes
from surgery.core.weights import Skeleton

DEEPEST_CALL = 50

Functions: TypeAlias = Mapping[tuple[str, str, str], FunctionProto]


def index_functions(functions: Iterable[FunctionProto]) -> Functions:
    return {(function.domain, function.name, function.overload): function for function in functions}


def called_function(node: Node, functions: Functions) -> FunctionProto | None:
    return functions.get((node.domain, node.op, node.extras.overload if node.extras else ""))


def inline_calls(graph: Graph, functions: Functions, depth: int = 0) -> None:
    """Replace every call, at any depth, by the function's nodes."""
    for scope in list(graph.graphs()):
        nodes: list[Node] = []
        for node in scope.nodes:
            if called_function(node, functions) is None:
                nodes.append(node)
                continue
            body = instantiate(node, node.inputs, functions, depth)
            outputs = list(node.outputs)
            node.disconnect()
            nodes += body.nodes
            for result, output in zip(body.outputs, outputs, strict=False):
                if output.name:
                    nodes.append(Node("Identity", "", {}, [result], [output]))
        scope.nodes = nodes


def instantiate(
    call: Node, inputs: Sequence[Tensor], functions: Functions, depth: int = 0
) -> Graph:
    """The called function's body reading `inputs`, with the calls inside it expanded too."""
    function = called_function(call, functions)
    assert function is not None
    if depth > DEEPEST_CALL:
        raise SurgeryError(f'the function "{function.name}" calls itself', EXPORT_AGAIN)
    proto = GraphProto(node=function.node)
    arguments = {attribute.name: attribute for attribute in function.attribute_proto}
    arguments |= {name: make_attribute(name, value, None) for name, value in call.attrs.items()}
    _bind_attributes(proto, arguments)
    omitted = [Variable("") for _ in function.input]
    scope: Scope = ChainMap({}, dict(zip(function.input, [*inputs, *omitted], strict=False)))
    body = Graph()
    Importer(Skeleton()).add_nodes(body, proto.node, scope)
    body.outputs = [scope[name] for name in function.output]
    for node in body.walk():
        node.name = f"{call.name}/{node.name or node.outputs[0].name}"
    for tensor in set(body.all_tensors()).difference(inputs):
        tensor.name = f"{call.name}/{tensor.name}"
        if isinstance(tensor, Constant):
            tensor.saved_node = None
    inline_calls(body, functions, depth + 1)
    sort_nodes(body)
    return body


def _bind_attributes(body: GraphProto, arguments: Mapping[str, AttributeProto]) -> None:
    for graph in graph_protos(body):
        for node in graph.node:
            for attribute in [a for a in node.attribute if a.ref_attr_name]:
                if attribute.ref_attr_name in arguments:
                    name = attribute.name
                    attribute.CopyFrom(arguments[attribute.ref_attr_name])
                    attribute.name = name
                else:
                    node.attribute.remove(attribute)
