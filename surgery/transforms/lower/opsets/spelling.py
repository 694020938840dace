"""Settings that moved between attributes and inputs, and attributes that came or went."""

from typing import Any

import numpy as np
from onnx import helper

from surgery.core.graph import Node, Tensor, Variable
from surgery.core.graph.ops import REDUCE_OPS
from surgery.core.graph.protos import find_schema
from surgery.rewrite import Builder, Declined
from surgery.rewrite.known import dtype_of, from_front, setting

NEGATIVE_AXES_SINCE = 11
# The attributes that became inputs, in the order of those inputs. None is the data's own type.
MOVED: dict[str, dict[str, type | None]] = {
    **{op: {"axes": np.int64} for op in (*REDUCE_OPS, "Squeeze", "Unsqueeze")},
    "Clip": {"min": None, "max": None},
    "DFT": {"dft_length": np.int64, "axis": np.int64},
    "Dropout": {"ratio": np.float32},
    "Pad": {"pads": np.int64, "value": None},
    "Slice": {"starts": np.int64, "ends": np.int64, "axes": np.int64},
    "Split": {"split": np.int64},
    "TopK": {"k": np.int64},
}


def respell(node: Node, b: Builder, old: int) -> None:
    """Edit a node of opset `old` towards the program's opset, without changing its meaning."""
    if find_schema(node.op, "", b.program.opset) is None:
        return
    for index, (name, dtype) in enumerate(MOVED.get(node.op, {}).items(), start=1):
        if b.has_attribute(node.op, name):
            _to_attribute(node, index, name)
        elif name in node.attrs:
            value = node.attrs.pop(name)
            value = [value] if node.op == "TopK" else value
            set_input(node, index, b.constant(value, dtype or dtype_of(node.inputs[0]), name))
    while node.op != "Loop" and node.inputs and not node.inputs[-1].name:
        node.inputs.pop()
    for name in [name for name in node.attrs if not b.has_attribute(node.op, name)]:
        if _is_default(node, name, old):
            del node.attrs[name]
    if b.program.opset < NEGATIVE_AXES_SINCE:
        _count_axes_from_front(node)


def set_input(node: Node, index: int, tensor: Tensor | None) -> None:
    while len(node.inputs) <= index:
        node.inputs.append(Variable(""))
    node.inputs[index] = tensor or Variable("")


def _to_attribute(node: Node, index: int, name: str) -> None:
    tensor = node.input(index)
    if tensor is None:
        return
    value = np.ravel(setting(node, index, name)).tolist()
    if node.op in ("Clip", "Pad") and name != "pads":
        if float(np.float32(value[0])) != value[0]:
            raise Declined(f"its {name} does not fit a float attribute")
        node.attrs[name] = float(value[0])
    elif value:
        node.attrs[name] = value[0] if name in ("axis", "k", "ratio") else value
    set_input(node, index, None)


def _is_default(node: Node, name: str, opset: int) -> bool:
    value = node.attrs[name]
    if name == "dilations":
        return set(value) <= {1}
    schema = find_schema(node.op, "", opset)
    attribute = schema.attributes.get(name) if schema else None
    if attribute is None or not attribute.default_value.type:
        return False
    default: Any = helper.get_attribute_value(attribute.default_value)
    return value == (default.decode() if isinstance(default, bytes) else default)


def _count_axes_from_front(node: Node) -> None:
    """Unsqueeze and OneHot count the axes of their output."""
    tensors = node.outputs if node.op in ("OneHot", "Unsqueeze") else node.inputs
    if "axis" in node.attrs:
        node.attrs["axis"] = from_front(node.attrs["axis"], tensors[0])
    elif "axes" in node.attrs:
        node.attrs["axes"] = [from_front(axis, tensors[0]) for axis in node.attrs["axes"]]
