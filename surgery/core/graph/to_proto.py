"""A working graph to ONNX messages."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from surgery.core.graph.names import make_names_unique
from surgery.core.graph.nodes import Constant, Graph, Node, Tensor
from surgery.core.graph.protos import find_schema, make_attribute, restate_type, type_of
from surgery.core.graph.weights import LARGE_BYTES, Skeleton, StoredValues, is_native, onnx_dtype


class Exporter:
    """Writes a sorted graph into `skeleton.model`.

    Constants in `as_inputs` become typed inputs, which hides their values from a library.
    """

    def __init__(
        self, skeleton: Skeleton, opsets: Mapping[str, int], as_inputs: Collection[Constant] = ()
    ) -> None:
        self._skeleton = skeleton
        self._opsets = opsets
        self._as_inputs = as_inputs
        self._constants: dict[Graph, list[Constant]] = defaultdict(list)

    def export(self, graph: Graph) -> None:
        self._names, self._node_names = make_names_unique(graph)
        self._top = graph
        for constant, home in _homes(graph).items():
            if constant not in self._as_inputs:
                self._constants[home].append(constant)
        proto = self._skeleton.model.graph
        self._graph(graph, proto)
        proto.input.extend(ValueInfoProto(name=c.name, type=type_of(c)) for c in self._as_inputs)

    def _graph(self, graph: Graph, proto: GraphProto) -> None:
        proto.CopyFrom(graph.extras)
        proto.name = graph.name
        proto.input.extend(_describe(tensor) for tensor in graph.inputs)
        unwritten: dict[Tensor, Constant] = {}
        placed: dict[Node | None, list[Constant]] = defaultdict(list)
        for constant in self._constants[graph]:
            if constant.saved_node is None:
                self._tensor(constant, proto.initializer.add())
            else:
                unwritten[constant] = constant
                placed[constant.saved_before].append(constant)
        for node in graph.nodes:
            for tensor in (*placed.get(node, ()), *node.reads()):
                if tensor in unwritten:
                    self._constant_node(unwritten.pop(tensor), proto.node.add())
            self._node(node, proto.node.add())
        for constant in unwritten.values():
            self._constant_node(constant, proto.node.add())
        self._outputs(graph, proto)

    def _outputs(self, graph: Graph, proto: GraphProto) -> None:
        own: list[Tensor] = [
            *self._constants[graph],
            *(t for node in graph.nodes for t in node.outputs),
        ]
        unlisted = {*own, *graph.inputs}
        for tensor in graph.outputs:
            proto.output.append(_describe(tensor, as_declared=graph is self._top))
            if tensor not in unlisted and graph is not self._top:
                # A subgraph may not return an outer tensor, or one of its own twice.
                proto.output[-1].name = name = self._names.fresh(tensor.name)
                proto.node.add(op_type="Identity", input=[tensor.name], output=[name])
            unlisted.discard(tensor)
        proto.value_info.extend(
            _describe(t) for t in own if t.declared and t in unlisted and t.dtype is not None
        )

    def _node(self, node: Node, proto: NodeProto) -> None:
        if node.extras:
            proto.CopyFrom(node.extras)
        proto.op_type, proto.name = node.op, node.name
        if node.domain:
            proto.domain = node.domain
        proto.input.extend(tensor.name for tensor in node.inputs)
        proto.output.extend(tensor.name for tensor in node.outputs)
        schema = find_schema(node.op, node.domain, self._opsets.get(node.domain, 1))
        for name, value in node.attrs.items():
            if isinstance(value, Graph):
                self._graph(value, proto.attribute.add(name=name, type=AttributeProto.GRAPH).g)
            else:
                proto.attribute.append(make_attribute(name, value, schema))

    def _constant_node(self, constant: Constant, proto: NodeProto) -> None:
        assert constant.saved_node is not None
        proto.CopyFrom(constant.saved_node)
        proto.output[0] = constant.name
        if proto.name:
            proto.name = self._node_names.fresh(proto.name)
        attribute = proto.attribute[0]
        if attribute.type == AttributeProto.TENSOR:
            inner_name = attribute.t.name
            self._tensor(constant, attribute.t)
            attribute.t.name = inner_name

    def _tensor(self, constant: Constant, proto: TensorProto) -> None:
        """Contents always go to `raw_data`: Unity's importers misread the typed fields."""
        contents = constant.contents
        if isinstance(contents, StoredValues):
            proto.CopyFrom(contents.tensor)
            if contents.blob is not None:
                self._skeleton.attach(proto, contents.blob)
            elif not proto.HasField("raw_data") and proto.data_type != TensorProto.STRING:
                for field in ("float", "int32", "int64", "double", "uint64"):
                    proto.ClearField(f"{field}_data")
                proto.raw_data = numpy_helper.from_array(constant.value).raw_data
        elif contents.nbytes >= LARGE_BYTES and is_native(contents.dtype):
            proto.CopyFrom(TensorProto(dims=contents.shape, data_type=onnx_dtype(contents.dtype)))
            self._skeleton.attach(proto, np.ascontiguousarray(contents).data.cast("B"))
        else:
            proto.CopyFrom(numpy_helper.from_array(contents))
        proto.name = constant.name


def _homes(top: Graph) -> dict[Constant, Graph]:
    """The graph that stores each constant: its own, if every reader can see it there."""
    homes = {constant: graph for graph in top.graphs() for constant in graph.constants}

    def visit(graph: Graph, visible: tuple[Graph, ...]) -> None:
        for tensor in (*(t for node in graph.nodes for t in node.inputs), *graph.outputs):
            if isinstance(tensor, Constant) and homes.get(tensor) not in visible:
                homes[tensor] = top
        for node in graph.nodes:
            for body in node.bodies:
                visit(body, (*visible, body))

    visit(top, (top,))
    return homes


def _describe(tensor: Tensor, *, as_declared: bool = False) -> ValueInfoProto:
    info = ValueInfoProto()
    if tensor.declared:
        info.CopyFrom(tensor.declared)
    info.name = tensor.name
    if not (as_declared and tensor.declared) and (tensor.dtype is not None or tensor.other_type):
        restate_type(info, type_of(tensor))
    return info
