"""ONNX's own definition of an op in other ops: the route of last resort."""

from typing import Any

from onnx import FunctionProto, NodeProto, helper

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.functions import index_functions, instantiate
from surgery.core.graph.protos import find_schema, make_attribute, type_of
from surgery.rewrite import Builder, Declined, Results


def has_function_body(op: str, opset: int) -> bool:
    schema: Any = find_schema(op, "", opset)
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def function_body(node: Node, b: Builder) -> Results:
    if node.bodies:
        raise Declined("ONNX defines it with control flow")
    function = _definition(node, b.program.opset)
    body = instantiate(node, node.inputs, index_functions([function]))
    built: dict[Tensor, Tensor] = {tensor: tensor for tensor in node.inputs}
    try:
        for inner in body.nodes:
            if inner.bodies:
                raise Declined("ONNX defines it with control flow")
            for tensor in inner.inputs:
                if isinstance(tensor, Constant) and tensor not in built:
                    built[tensor] = b.constant(tensor.value)
            inputs = [built.get(tensor) for tensor in inner.inputs]
            twin = b.node(inner.op, *inputs, outputs=len(inner.outputs), **inner.attrs)
            built.update(zip(inner.outputs, twin.outputs, strict=True))
    finally:
        for inner in body.nodes:
            inner.disconnect()
    pairs = zip(body.outputs, node.outputs, strict=False)
    return [built.get(result) if output.name else None for result, output in pairs]


def _definition(node: Node, opset: int) -> FunctionProto:
    schema: Any = find_schema(node.op, "", opset)  # ONNX's stubs leave out its functions
    function = FunctionProto()
    if schema.has_function:
        version = _newest(schema.function_opset_versions, opset)
        function.ParseFromString(schema.get_function_with_opset_version(version))
    else:
        call = NodeProto(
            op_type=node.op,
            input=[tensor.name for tensor in node.inputs],
            output=[tensor.name for tensor in node.outputs],
            attribute=[make_attribute(name, value, schema) for name, value in node.attrs.items()],
        )
        version = _newest(schema.context_dependent_function_opset_versions, opset)
        types = [type_of(tensor).SerializeToString() for tensor in node.inputs]
        define = schema.get_context_dependent_function_with_opset_version
        function.ParseFromString(define(version, call.SerializeToString(), types))
    if not function.node:
        raise Declined("ONNX does not define it in other ops for these inputs")
    function.name, function.domain = node.op, ""
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            default = helper.get_attribute_value(attribute.default_value)
            function.attribute_proto.append(make_attribute(name, default, schema))
    made = {name for inner in function.node for name in inner.output}
    for name in set(function.output) - made:  # an optional output that was not asked for
        function.node.add(op_type="Identity", input=function.input[:1], output=[name])
    return function


def _newest(versions: list[int], opset: int) -> int:
    usable = [version for version in versions if version <= opset]
    if not usable:
        raise Declined(f"ONNX defines it in other ops only from opset {min(versions)}")
    return max(usable)
