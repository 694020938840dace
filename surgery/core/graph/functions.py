"""Model-local functions, expanded where they are called."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto

from surgery.core.base.errors import SurgeryError
from surgery.core.base.limits import MOST_INLINED_NODES
from surgery.core.graph.from_proto import EXPORT_AGAIN, Importer, VisibleTensors
from surgery.core.graph.nodes import Constant, Graph, Node, Tensor, Variable
from surgery.core.graph.protos import graph_protos, make_attribute
from surgery.core.graph.traversal import sort_nodes
from surgery.core.graph.weights import Skeleton

DEEPEST_CALL = 50

Functions: TypeAlias = Mapping[tuple[str, str, str], FunctionProto]


def index_functions(protos: Iterable[FunctionProto]) -> Functions:
    return {(function.domain, function.name, function.overload): function for function in protos}


def refuse_runaway_calls(graph: Graph, functions: Functions) -> None:
    """A few functions that call each other can stand for any number of nodes."""

    @cache
    def expanded(key: tuple[str, str, str], depth: int) -> int:
        if key not in functions:
            return 1
        if depth > DEEPEST_CALL:
            raise SurgeryError(f'the function "{key[1]}" calls itself', EXPORT_AGAIN)
        bodies = graph_protos(GraphProto(node=functions[key].node))
        calls = ((n.domain, n.op_type, n.overload) for body in bodies for n in body.node)
        return 1 + sum(expanded(call, depth + 1) for call in calls)

    if functions and sum(expanded(_key(n), 0) - 1 for n in graph.walk()) > MOST_INLINED_NODES:
        raise SurgeryError(
            f"its functions expand past the limit of {MOST_INLINED_NODES:,} nodes",
            "export a smaller model, or one that uses Loop for what repeats",
        )


def _key(node: Node) -> tuple[str, str, str]:
    return node.domain, node.op, node.extras.overload if node.extras else ""


def called_function(node: Node, functions: Functions) -> FunctionProto | None:
    return functions.get(_key(node))


def inline_calls(graph: Graph, functions: Functions) -> None:
    """Replace every call, at any depth, by the function's nodes."""
    for scope in list(graph.graphs()):
        nodes: list[Node] = []
        for node in scope.nodes:
            if called_function(node, functions) is None:
                nodes.append(node)
                continue
            body = instantiate(node, node.inputs, functions)
            outputs = list(node.outputs)
            node.disconnect()
            nodes += body.nodes
            for result, output in zip(body.outputs, outputs, strict=False):
                if output.name:
                    nodes.append(Node("Identity", "", {}, [result], [output]))
        scope.nodes = nodes


def instantiate(call: Node, inputs: Sequence[Tensor], functions: Functions) -> Graph:
    """The called function's body reading `inputs`, with the calls inside it expanded too."""
    function = called_function(call, functions)
    assert function is not None
    proto = GraphProto(node=function.node)
    arguments = {attribute.name: attribute for attribute in function.attribute_proto}
    arguments |= {name: make_attribute(name, value, None) for name, value in call.attrs.items()}
    _bind_attributes(proto, arguments)
    omitted = [Variable("") for _ in function.input]
    scope: VisibleTensors = ChainMap(
        {}, dict(zip(function.input, [*inputs, *omitted], strict=False))
    )
    body = Graph()
    Importer(Skeleton()).add_nodes(body, proto.node, scope)
    if missing := [name for name in function.output if name not in scope]:
        raise SurgeryError(f'the function "{function.name}" never sets {missing[0]}', EXPORT_AGAIN)
    body.outputs = [scope[name] for name in function.output]
    for node in body.walk():
        node.name = f"{call.name}/{node.name or node.outputs[0].name}"
    for tensor in set(body.all_tensors()).difference(inputs):
        tensor.name = f"{call.name}/{tensor.name}"
        if isinstance(tensor, Constant):
            tensor.saved_node = None
    inline_calls(body, functions)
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
