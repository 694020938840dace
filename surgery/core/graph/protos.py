"""Types and attributes, between ONNX's messages and Python values."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import (
    AttributeProto,
    GraphProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from surgery.core.graph.nodes import Dim, Shape, Tensor
from surgery.core.graph.symbols import PLACEHOLDERS, is_named, public_name
from surgery.core.graph.weights import DType, numpy_dtype, onnx_dtype


@cache
def find_schema(op: str, domain: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None


def read_type(proto: TypeProto) -> tuple[DType | None, tuple[Dim | None, ...] | None]:
    """A tensor type's dtype and dimensions, with None for whatever is not stated."""
    tensor = proto.tensor_type
    dtype = numpy_dtype(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, tuple(_read_dim(dim) for dim in tensor.shape.dim)


def _read_dim(dim: onnx.TensorShapeProto.Dimension) -> Dim | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in PLACEHOLDERS else dim.dim_param


def is_other_type(proto: TypeProto) -> bool:
    return proto.WhichOneof("value") not in (None, "tensor_type")


def make_type(dtype: DType | None, shape: Shape | None, *, all_symbols: bool = False) -> TypeProto:
    if dtype is None:
        return TypeProto()
    if shape is None or all_symbols:
        return helper.make_tensor_type_proto(onnx_dtype(dtype), shape)
    dims = [public_name(dim) if isinstance(dim, int) or is_named(dim) else None for dim in shape]
    return helper.make_tensor_type_proto(onnx_dtype(dtype), dims)


def type_of(tensor: Tensor, *, all_symbols: bool = False) -> TypeProto:
    return tensor.other_type or make_type(tensor.dtype, tensor.shape, all_symbols=all_symbols)


def restate_type(info: ValueInfoProto, new: TypeProto) -> None:
    """Replace a type, keeping the denotations that still apply."""
    restated = TypeProto(denotation=info.type.denotation or None)
    restated.MergeFrom(new)
    old_dims, new_dims = info.type.tensor_type.shape.dim, restated.tensor_type.shape.dim
    if len(old_dims) == len(new_dims):
        for old, dim in zip(old_dims, new_dims, strict=True):
            if old.denotation:
                dim.denotation = old.denotation
    info.type.CopyFrom(restated)


def read_attribute(attribute: AttributeProto) -> Any:
    """A plain value where it can be written back the same, or else the message itself."""
    try:
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.INTS if attribute.ints:
                return list(attribute.ints)
            case AttributeProto.FLOATS if attribute.floats:
                return list(attribute.floats)
            case AttributeProto.STRINGS if attribute.strings:
                return [text.decode() for text in attribute.strings]
            case AttributeProto.INTS:
                return []
    except UnicodeDecodeError:
        pass
    return attribute


def make_attribute(name: str, value: Any, schema: onnx.defs.OpSchema | None) -> AttributeProto:
    """An attribute of the type that the op declares, so that `alpha=1` is a float."""
    if isinstance(value, AttributeProto):
        return value
    declared = attribute_types(schema).get(name) if schema else None
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if isinstance(value, list | tuple):
        if declared == AttributeProto.FLOATS and not any(isinstance(v, str) for v in value):
            return AttributeProto(name=name, type=AttributeProto.FLOATS, floats=value)
        if not value:
            return AttributeProto(name=name, type=AttributeProto.INTS)
    elif declared == AttributeProto.FLOAT and isinstance(value, int):
        value = float(value)
    return helper.make_attribute(name, value)


@cache
def attribute_types(schema: onnx.defs.OpSchema) -> dict[str, int]:
    return {name: int(a.type) for name, a in schema.attributes.items()}  # type: ignore[call-overload]


def graph_protos(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from graph_protos(attribute.g)


def tensor_protos(graph: GraphProto) -> Iterator[TensorProto]:
    """Every initializer and tensor attribute, at any depth."""
    for scope in graph_protos(graph):
        yield from scope.initializer
        for node in scope.node:
            yield from (a.t for a in node.attribute if a.type == AttributeProto.TENSOR)


def rename_tensors(graph: GraphProto, names: Mapping[str, str]) -> None:
    for scope in graph_protos(graph):
        for named in chain(scope.input, scope.output, scope.value_info, scope.initializer):
            named.name = names.get(named.name, named.name)
        for node in scope.node:
            for listed in (node.input, node.output):
                listed[:] = [names.get(name, name) for name in listed]


def _as_text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string field that is not UTF-8, as old Windows tools wrote."""
    return field if isinstance(field, str) else field.decode("latin-1")


def repair_text(message: Message) -> None:
    for descriptor, value in message.ListFields():
        entries = list(value) if descriptor.is_repeated else [value]
        if descriptor.type == descriptor.TYPE_MESSAGE:
            for entry in entries:
                repair_text(entry)
        elif descriptor.type == descriptor.TYPE_STRING and bytes in map(type, entries):
            if descriptor.is_repeated:
                value[:] = map(_as_text, entries)
            else:
                setattr(message, descriptor.name, _as_text(value))
