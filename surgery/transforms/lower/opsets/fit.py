"""Whether an opset defines a node as it stands."""

from functools import cache

from onnx import TensorProto
from onnx.defs import OpSchema, get_all_schemas

from surgery.core.graph import Node, Tensor
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import onnx_dtype

VARIADICS_BROADCAST_SINCE = 8


@cache
def standard_ops() -> list[str]:
    return sorted(schema.name for schema in get_all_schemas() if not schema.domain)


def live_schema(op: str, opset: int) -> OpSchema | None:
    schema = find_schema(op, "", opset)
    return None if schema is None or schema.deprecated else schema


def misfit(node: Node, opset: int) -> str | None:
    """Why the opset does not define this node, if it does not."""
    schema = live_schema(node.op, opset)
    if schema is None:
        return f"opset {opset} has no {node.op}"
    if unknown := sorted(node.attrs.keys() - _attributes(schema)):
        return f"in opset {opset}, {node.op} has no attribute {unknown[0]}"
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        return f"in opset {opset}, {node.op} cannot take {len(node.inputs)} inputs"
    if mistyped := mistyped_inputs(node, opset):
        return f"in opset {opset}, {node.op} cannot take {mistyped[0].dtype}"
    if lacks_broadcasting(node, opset):
        return f"in opset {opset}, {node.op} does not broadcast"
    holds_containers = any(tensor.other_type for tensor in (*node.inputs, *node.outputs))
    if holds_containers and not _takes_containers(schema):
        return f"in opset {opset}, {node.op} works on tensors alone"
    return None


def lacks_broadcasting(node: Node, opset: int) -> bool:
    is_old = node.op in ("Max", "Mean", "Min", "Sum") and opset < VARIADICS_BROADCAST_SINCE
    return is_old and len({tensor.shape for tensor in node.inputs}) > 1


def mistyped_inputs(node: Node, opset: int) -> list[Tensor]:
    schema = live_schema(node.op, opset)
    allowed = _input_types(schema) if schema else []
    return [
        tensor
        for index, tensor in enumerate(node.inputs if allowed else ())
        if tensor.dtype is not None
        and _type_name(onnx_dtype(tensor.dtype)) not in allowed[min(index, len(allowed) - 1)]
    ]


def mixed_inputs(node: Node, opset: int) -> list[Tensor]:
    """Two inputs of different types, where the op wants one type for both."""
    schema = live_schema(node.op, opset)
    firsts: dict[str, Tensor] = {}
    for index, tensor in enumerate(node.inputs):
        if schema is None or tensor.dtype is None:
            continue
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        first = firsts.setdefault(formal.type_str, tensor)
        if formal.is_homogeneous and first.dtype != tensor.dtype:
            return [first, tensor]
    return []


@cache
def _attributes(schema: OpSchema) -> frozenset[str]:
    return frozenset(schema.attributes)


@cache
def _input_types(schema: OpSchema) -> list[frozenset[str]]:
    return [frozenset(parameter.types) for parameter in schema.inputs]


@cache
def _takes_containers(schema: OpSchema) -> bool:
    types = (name for parameter in (*schema.inputs, *schema.outputs) for name in parameter.types)
    return not all(name.startswith("tensor") for name in types)


def _type_name(element_type: int) -> str:
    return f"tensor({TensorProto.DataType.Name(element_type).lower()})"
