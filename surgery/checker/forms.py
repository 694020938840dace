"""How a node uses its op, in words that a target file can hold: "dilations", "rank 5", "int64"."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import helper
from onnx.defs import OpSchema

from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import ELEMENTWISE, RECURRENT_LAYERS
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import numpy_dtype

ONES_BY_DEFAULT = ("dilations", "steps", "strides")
AXES = ("axis", "axes")


def traits_of(node: Node, opset: int) -> frozenset[str]:
    schema = find_schema(node.op, node.domain, opset)
    version = [f"version {schema.since_version}"] if schema else []
    return frozenset([*version, *_of_attributes(node, schema), *_of_operands(node, schema)])


def has_form(traits: frozenset[str], form: str) -> bool:
    """A form is a list of traits, with commas between them."""
    return traits.issuperset(trait.strip() for trait in form.split(","))


def spelling_of(schema: OpSchema) -> tuple[object, ...]:
    """What tells the versions of an op apart for an importer's parser."""
    return len(schema.inputs), *sorted(schema.attributes)


def _of_attributes(node: Node, schema: OpSchema | None) -> Iterator[str]:
    if schema and "mode" in schema.attributes and "mode" not in node.attrs:
        yield "no mode"
    for name, value in node.attrs.items():
        default = _default_of(name, schema)
        if node.op == "Cast" and name == "to":
            yield f"to {numpy_dtype(value).name}"
        elif isinstance(value, str):
            if value.encode() != default:
                yield f"{name}={value}"
        elif name in AXES or (not isinstance(value, Graph | np.ndarray) and value != default):
            yield from _of_setting(name, value, node)


def _default_of(attribute: str, schema: OpSchema | None) -> Any:
    stated = schema.attributes.get(attribute) if schema else None
    if stated is None or not stated.default_value.type:
        return None
    return helper.get_attribute_value(stated.default_value)


def _of_operands(node: Node, schema: OpSchema | None) -> Iterator[str]:
    operands = [(index, tensor) for index, tensor in enumerate(node.inputs) if tensor.name]
    for index, tensor in operands:
        formal = schema.inputs[min(index, len(schema.inputs) - 1)].name if schema else str(index)
        if not index:
            yield from _of_data(tensor)
        elif tensor.value is None:
            yield f"computed {formal}"
            yield from [f"computed {formal} of rank 1"] if tensor.rank == 1 else []
        elif tensor.dtype is not None and tensor.dtype.kind == "i" and node.op not in ELEMENTWISE:
            yield from _of_setting(formal, tensor.value.tolist(), node)
            yield from [f"scalar {formal}"] if tensor.rank == 0 else []
        else:
            yield f"constant {formal} of rank {tensor.rank}"
    if schema and node.op in RECURRENT_LAYERS:
        absent = (each for index, each in enumerate(schema.inputs) if not node.input(index))
        yield from (f"no {each.name}" for each in absent)
    if node.op in ELEMENTWISE and len({t.shape for _, t in operands if t.size != 1}) > 1:
        yield "broadcast"
    if node.op in ELEMENTWISE and len(operands) > 2:
        yield "three operands"
    if any(tensor.name and tensor.consumers for tensor in node.outputs[1:]):
        yield "second output"


def _of_data(tensor: Tensor) -> Iterator[str]:
    if tensor.rank is not None:
        yield f"rank {tensor.rank}"
    if tensor.dtype is not None:
        yield tensor.dtype.name
    if tensor.producer is None and tensor.value is not None:
        yield "constant data"


def _of_setting(name: str, value: Any, node: Node) -> Iterator[str]:
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "iuf":
        yield name
        return
    neutral = 1 if name in ONES_BY_DEFAULT else 0
    if name in AXES and node.inputs and (rank := node.inputs[0].rank):
        yield from (f"axis {axis % rank}" for axis in numbers.tolist())
        yield from ["several axes"] if numbers.size > 1 else []
    elif name == "perm" and numbers.size and numbers[0]:
        yield "moved batch"
    elif np.any(numbers != neutral):
        yield name
    if np.any(numbers < 0):
        yield f"negative {name}"
    if name == "pads" and numbers[: numbers.size // 2].tolist() * 2 != numbers.tolist():
        yield "uneven pads"
