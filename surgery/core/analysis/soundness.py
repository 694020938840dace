"""Refuses nodes that nothing could run or judge: unknown ops, and known ones wrongly formed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from onnx import AttributeProto, defs

from surgery.core.base.errors import SurgeryError, listing, located
from surgery.core.graph import Graph, Node
from surgery.core.graph.from_proto import EXPORT_AGAIN
from surgery.core.graph.functions import called_function
from surgery.core.graph.protos import attribute_types, find_schema, make_attribute
from surgery.core.program import Program

RUNTIME_DOMAINS = ("com.microsoft", "org.pytorch.aten")
# ONNX dropped or never had these, and old exports still hold them.
RETIRED_OPS = frozenset(
    {"Affine", "Crop", "DynamicSlice", "GivenTensorFill", "ImageScaler", "MirrorPad"}
    | {"ParametricSoftplus", "Scale", "ScaledTanh", "SimplifiedLayerNormalization"}
)


def is_known(node: Node, program: Program) -> bool:
    if called_function(node, program.inference.functions):
        return True
    if node.domain.startswith(RUNTIME_DOMAINS) or (not node.domain and node.op in RETIRED_OPS):
        return True
    return defs.has(node.op, node.domain)


def require_sound(program: Program, path: Path) -> None:
    with located(path):
        require_well_formed(program)
        require_known_ops(program)


def require_known_ops(
    program: Program, advise: Callable[[Node, Program], str | None] = lambda *_: None
) -> None:
    for half in program.halves:
        for node in half.nodes():
            if not is_known(node, half):
                message = f'node "{node.name}" has the unknown op {node.full_op}'
                raise SurgeryError(message, advise(node, half) or how_to_do_without(node))


def how_to_do_without(node: Node) -> str:
    """For a node of an unknown op. One that reads only inputs, as a decoder does, is a head."""
    if any(tensor.producer for tensor in node.inputs):
        inputs = listing(tensor.name for tensor in node.inputs if tensor.producer)
        cut = f"end it in front of that node with the step cut: {{outputs: [{inputs}]}}"
    else:
        names = [tensor.name for tensor in node.outputs if tensor.name]
        types, shapes = (", ".join(f"{n}: {form}" for n in names) for form in ("TYPE", "[SIZES]"))
        options = f"inputs: [{', '.join(names)}], dtypes: {{{types}}}, shapes: {{{shapes}}}"
        cut = f"start it behind that node with the step cut: {{{options}}}"
    return f"export the model without custom ops, or {cut}"


def require_well_formed(program: Program) -> None:
    """Transforms rely on this: each node has the operands and attributes that its op demands."""
    for node in program.nodes():
        if fault := malformation(node, program):
            raise SurgeryError(f"{node} {fault}", EXPORT_AGAIN)


def malformation(node: Node, program: Program) -> str:
    schema = find_schema(node.op, node.domain, program.opsets.get(node.domain, 1))
    if schema is None or called_function(node, program.inference.functions):
        late = schema is None and not node.domain and defs.has(node.op)
        return f"does not exist in opset {program.opset}" if late else ""
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        return f"has {len(node.inputs)} inputs, which its op does not take"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        return f"has {len(node.outputs)} outputs, which its op does not give"
    for index in (i for i, tensor in enumerate(node.inputs) if not tensor.name):
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        if formal.option != defs.OpSchema.FormalParameterOption.Optional:
            return f"lacks its input {formal.name}"
    for name, kind in attribute_types(schema).items():
        if name not in node.attrs:
            if name in _required_attributes(schema):
                return f"lacks its attribute {name}"
        elif kind != _attribute_type(name, node, schema):
            return f"has the wrong type for its attribute {name}"
    return ""


@cache
def _required_attributes(schema: defs.OpSchema) -> set[str]:
    return {name for name, attribute in schema.attributes.items() if attribute.required}


def _attribute_type(name: str, node: Node, schema: defs.OpSchema) -> int:
    value = node.attrs[name]
    if isinstance(value, Graph):
        return AttributeProto.GRAPH
    return make_attribute(name, value, schema).type
