"""ONNX's own inference for one node, remembered for nodes that are alike."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TypeProto, helper, numpy_helper

from surgery.core.graph import Array, DType, Node, Tensor, Variable
from surgery.core.graph.protos import find_schema, is_other_type, make_attribute, read_type, type_of
from surgery.core.shapes.rules import Dims, ShapeConflict

LONGEST_SETTING = 256
SIZED_BY_FLOATS = frozenset({"OneHot", "Range", "Resize", "Upsample"})
STANDARD_TWINS = ("com.microsoft.DequantizeLinear", "com.microsoft.QuantizeLinear")


class Inferred(NamedTuple):
    dtype: DType | None = None
    shape: Dims | None = None
    other_type: TypeProto | None = None


class OnnxRules:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets
        self._seen: dict[Hashable, list[Inferred]] = {}

    def infer(self, node: Node) -> list[Inferred]:
        """An op or a type from a later opset, which a step may be about to lower, still infers."""
        if node.full_op not in STANDARD_TWINS:
            found = self._infer_in(node.domain, self._opsets.get(node.domain, 1), node)
            if node.domain or any(part is not None for inferred in found for part in inferred):
                return found
        return self._infer_in("", onnx.defs.onnx_opset_version(), node)

    def _infer_in(self, domain: str, opset: int, node: Node) -> list[Inferred]:
        schema = find_schema(node.op, domain, opset)
        if schema is None or any(_is_untyped(tensor) for tensor in node.inputs):
            return [Inferred()] * len(node.outputs)
        settings = [_setting(node, tensor) for tensor in node.inputs]
        key = (
            schema,
            node.attribute_key(),
            *(bool(tensor.name) for tensor in node.outputs),
            *((t.dtype, t.shape, t.other_type and str(t.other_type)) for t in node.inputs),
            *(None if value is None else value.tobytes() for value in settings),
        )
        if key not in self._seen:
            self._seen[key] = _ask_onnx(node, schema, opset, settings)
        return self._seen[key]


def _is_untyped(tensor: Tensor) -> bool:
    return bool(tensor.name) and tensor.dtype is None and tensor.other_type is None


def _setting(node: Node, tensor: Tensor) -> Array | None:
    """The value of an input that may decide a shape."""
    if tensor.dtype is None or tensor.rank not in (0, 1) or (tensor.size or 0) > LONGEST_SETTING:
        return None
    if node.op == "Pad" and tensor.dtype == np.int32 and tensor.value is not None:
        return tensor.value.astype(np.int64)  # ONNX allows int32 axes, but cannot read them
    return tensor.value if tensor.dtype.kind == "i" or node.op in SIZED_BY_FLOATS else None


def _as_onnx_wants(node: Node) -> list[Tensor]:
    """PyTorch exports an STFT's real signal without its last axis, and runtimes accept that."""
    inputs = list(node.inputs)
    if node.op == "STFT" and inputs and (shape := inputs[0].shape) and len(shape) == 2:
        inputs[0] = Variable(inputs[0].name, inputs[0].dtype, (*shape, 1))
    return _broadcast_by_label(node) if node.op == "Einsum" else inputs


def _broadcast_by_label(einsum: Node) -> list[Tensor]:
    """ONNX takes a label's size from the first operand that has it, even if it is 1 there."""
    terms = einsum.attrs.get("equation", "").replace(" ", "").partition("->")[0].split(",")
    if len(terms) != len(einsum.inputs) or any(x.shape is None for x in einsum.inputs):
        return list(einsum.inputs)
    operands = []
    for term, x in zip(terms, einsum.inputs, strict=True):
        labels = term.replace("...", "." * ((x.rank or 0) - len(term) + len("...")))
        if len(labels) != x.rank:
            return list(einsum.inputs)
        operands.append(list(zip(labels, x.shape or (), strict=True)))
    full = {label: size for axes in operands for label, size in axes if size != 1 and label != "."}
    shapes = (tuple(full.get(label, 1) if n == 1 else n for label, n in axes) for axes in operands)
    return [Variable(x.name, x.dtype, s) for x, s in zip(einsum.inputs, shapes, strict=True)]


def _ask_onnx(
    node: Node, schema: onnx.defs.OpSchema, opset: int, settings: list[Array | None]
) -> list[Inferred]:
    proto = NodeProto(
        op_type=node.op,
        domain=schema.domain,
        input=[tensor.name and f"input {i}" for i, tensor in enumerate(node.inputs)],
        output=[tensor.name and f"output {i}" for i, tensor in enumerate(node.outputs)],
        attribute=[make_attribute(name, value, schema) for name, value in node.attrs.items()],
    )
    inputs = list(zip(proto.input, _as_onnx_wants(node), settings, strict=True))
    try:
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            proto,
            {name: type_of(tensor, all_symbols=True) for name, tensor, _ in inputs if name},
            {name: numpy_helper.from_array(v) for name, _, v in inputs if v is not None},
            opset_imports=[helper.make_opsetid(schema.domain, opset)],
        )
    except onnx.shape_inference.InferenceError as error:
        if node.op == "Range":  # runtimes take one-element lists for its scalars
            return [Inferred(node.inputs[0].dtype)]
        raise ShapeConflict(str(error).rpartition("Error] ")[2].strip()) from None
    except (onnx.checker.ValidationError, IndexError, RuntimeError, ValueError):
        return [Inferred()] * len(node.outputs)  # spelt in a way that its opset does not define
    found = [types.get(name, TypeProto()) for name in proto.output]
    smallest = 1 if node.op.endswith(("Conv", "Pool")) else 0
    sizes = [d for t in found for d in t.tensor_type.shape.dim[1:] if d.HasField("dim_value")]
    if any(size.dim_value < smallest for size in sizes):
        raise ShapeConflict("its input is too small")
    return [Inferred(other_type=t) if is_other_type(t) else Inferred(*read_type(t)) for t in found]
