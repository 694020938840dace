"""ONNX messages to a working graph."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from surgery.core.base.errors import BrokenGraph, SurgeryError
from surgery.core.base.limits import DEEPEST_SUBGRAPH, LARGEST_CONSTANT_BYTES
from surgery.core.graph.nodes import Constant, Graph, Node, Tensor, Variable
from surgery.core.graph.protos import is_other_type, read_attribute, read_type
from surgery.core.graph.weights import Array, Skeleton, StoredValues, stored_bytes

VisibleTensors: TypeAlias = ChainMap[str, Tensor]

CONSTANT_DTYPES: dict[int, type] = {
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), np.float32),
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), np.int64),
    **dict.fromkeys((AttributeProto.STRING, AttributeProto.STRINGS), np.object_),
}
EXPORT_AGAIN = "the file is damaged or was edited wrongly; export the model again"


def nested_too_deeply() -> SurgeryError:
    return SurgeryError(
        f"its subgraphs are nested deeper than the limit of {DEEPEST_SUBGRAPH}",
        "export it with fewer nested If and Loop nodes",
    )


def default_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


class Importer:
    """Reads graphs. Nodes may come in any order, and initializers may be listed as inputs."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton = skeleton

    def graph(self, proto: GraphProto, outer: Mapping[str, Tensor]) -> Graph:
        """`outer` holds the tensors of enclosing graphs."""
        scope: VisibleTensors = (
            outer.new_child() if isinstance(outer, ChainMap) else ChainMap({}, {**outer})
        )
        depth = len(scope.maps) - 2  # the top graph has its own map, and one for `outer`
        if depth > DEEPEST_SUBGRAPH:
            raise nested_too_deeply()
        graph = Graph(name=proto.name or "main")
        graph.constants = [Constant(t.name, self._stored(t)) for t in proto.initializer]
        graph.constants += [Constant(s.values.name, _dense(s)) for s in proto.sparse_initializer]
        stored = {constant.name for constant in graph.constants}
        graph.inputs = [_input(info) for info in proto.input if info.name not in stored]
        given: list[Tensor] = [*graph.constants, *graph.inputs]
        for tensor in given:
            _define(scope, tensor)
        self.add_nodes(graph, proto.node, scope)
        graph.outputs = [_resolve(scope, info.name, "an output") for info in proto.output]
        own = scope.maps[0]
        for info in (*proto.value_info, *proto.output):
            if info.name in own and own[info.name] not in graph.inputs:
                own[info.name].declared = info
        if proto.HasField("doc_string"):
            graph.extras.doc_string = proto.doc_string
        graph.extras.metadata_props.extend(proto.metadata_props)
        graph.extras.quantization_annotation.extend(proto.quantization_annotation)
        return graph

    def add_nodes(self, graph: Graph, protos: Iterable[NodeProto], scope: VisibleTensors) -> None:
        pending: list[tuple[NodeProto, Node]] = []
        unplaced: list[Constant] = []
        for proto in protos:
            domain = default_domain(proto.domain)
            if proto.op_type == "Constant" and not domain:
                unplaced.append(self._constant(proto))
                graph.constants.append(unplaced[-1])
                _define(scope, unplaced[-1])
                continue
            node = Node(proto.op_type, proto.name, {}, [], [*map(Variable, proto.output)], domain)
            for output in node.outputs:
                _define(scope, output)
            while unplaced:
                unplaced.pop().saved_before = node
            pending.append((proto, node))
        for proto, node in pending:
            reader = f'an input of {node.op} "{node.name or "".join(proto.output[:1])}"'
            node.inputs.extend([_resolve(scope, name, reader) for name in proto.input])
            node.attrs.update({a.name: self._attribute(a, scope) for a in proto.attribute})
            if proto.doc_string or proto.metadata_props or proto.overload:
                node.extras = NodeProto(
                    doc_string=proto.doc_string or None,
                    overload=proto.overload or None,
                    metadata_props=proto.metadata_props,
                )
            graph.nodes.append(node)

    def _attribute(self, attribute: AttributeProto, scope: VisibleTensors) -> Any:
        if attribute.type == AttributeProto.GRAPH:
            return self.graph(attribute.g, scope)
        if attribute.type == AttributeProto.TENSOR:
            return self._stored(attribute.t).load()
        return read_attribute(attribute)

    def _stored(self, tensor: TensorProto) -> StoredValues:
        if tensor.data_location == TensorProto.EXTERNAL:
            raise SurgeryError(
                f'the weights of "{tensor.name}" are in another file, and were not loaded',
                "give the model's path, or load it with its external data",
            )
        stored = StoredValues(tensor)
        if tensor.external_data:
            header = TensorProto()
            header.CopyFrom(tensor)
            stored = StoredValues(header, self._skeleton.detach(header))
        if not _is_complete(stored):
            raise SurgeryError(f'the data of "{tensor.name}" does not fill its shape', EXPORT_AGAIN)
        return stored

    def _constant(self, proto: NodeProto) -> Constant:
        if len(proto.attribute) != 1 or len(proto.output) != 1:
            raise BrokenGraph(f'Constant "{proto.name}" does not hold one value', EXPORT_AGAIN)
        attribute = proto.attribute[0]
        contents: Array | StoredValues
        if attribute.type == AttributeProto.TENSOR:
            contents = self._stored(attribute.t)
        elif attribute.type == AttributeProto.SPARSE_TENSOR:
            contents = _dense(attribute.sparse_tensor)
        elif attribute.type in CONSTANT_DTYPES:
            value = helper.get_attribute_value(attribute)
            contents = np.array(value, CONSTANT_DTYPES[attribute.type])
        else:
            raise BrokenGraph(f'Constant "{proto.name}" has no value', EXPORT_AGAIN)
        constant = Constant(proto.output[0], contents)
        constant.saved_node = proto
        return constant


def _is_complete(stored: StoredValues) -> bool:
    tensor = stored.tensor
    if min(stored.shape, default=0) < 0 or len(stored.shape) > 32 or tensor.HasField("segment"):
        return False
    if stored.blob or (tensor.raw_data and tensor.data_type != TensorProto.STRING):
        return (stored.blob.nbytes if stored.blob else len(tensor.raw_data)) == stored_bytes(tensor)
    try:
        return stored.load().shape == stored.shape
    except (IndexError, TypeError, ValueError):
        return False


def _input(info: ValueInfoProto) -> Variable:
    variable = Variable(info.name)
    variable.declared = info
    if is_other_type(info.type):
        variable.other_type = info.type
        return variable
    variable.dtype, dims = read_type(info.type)
    if dims is not None:
        variable.shape = tuple(
            f"?{info.name}[{axis}]" if dim is None else dim for axis, dim in enumerate(dims)
        )
    return variable


def _define(scope: VisibleTensors, tensor: Tensor) -> None:
    if tensor.name in scope.maps[0]:
        raise BrokenGraph(f'the name "{tensor.name}" is defined twice', EXPORT_AGAIN)
    if tensor.name:
        scope[tensor.name] = tensor


def _resolve(scope: VisibleTensors, name: str, role: str) -> Tensor:
    if not name:
        return Variable("")
    try:
        return scope[name]
    except KeyError:
        raise BrokenGraph(f'nothing produces "{name}", which is {role}', EXPORT_AGAIN) from None


def _dense(sparse: SparseTensorProto) -> Array:
    name = sparse.values.name
    try:
        values, indices = (numpy_helper.to_array(t) for t in (sparse.values, sparse.indices))
        if math.prod(sparse.dims) * values.itemsize > LARGEST_CONSTANT_BYTES:
            raise SurgeryError(
                f'the sparse tensor "{name}" would pass the limit of 1 GiB once it is dense',
                "no target reads sparse tensors; make that layer smaller",
            )
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (IndexError, KeyError, TypeError, ValueError):
        raise SurgeryError(f'the sparse tensor "{name}" is malformed', EXPORT_AGAIN) from None
    return dense
