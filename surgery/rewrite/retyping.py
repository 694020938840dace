"""A node on integers or booleans, computed in another type between casts."""

from collections.abc import Mapping

import numpy as np
from onnx.defs import get_schema

from surgery.core.graph import DType, Node, Tensor, is_float
from surgery.rewrite.blocks import as_type, variant
from surgery.rewrite.builder import Builder
from surgery.rewrite.node_rewrite import Declined


def data_inputs(node: Node) -> list[int]:
    """The positions of the values that a node works on, and not of its sizes, axes or indices."""
    types = [parameter.type_str for parameter in get_schema(node.op).inputs]
    if len(types) == 1 or node.op == "Pow":  # an exponent has a type of its own
        return list(range(len(node.inputs)))
    data_type = types[1] if node.op == "Where" else types[0]
    return [index for index, name in enumerate(types) if name == data_type and node.input(index)]


def compute_in(
    b: Builder, node: Node, dtype: DType, data: Mapping[int, Tensor] | None = None
) -> list[Tensor]:
    """The node's results, in their own types. `data` gives the inputs to convert, by position."""
    data = data or {index: node.inputs[index] for index in data_inputs(node)}
    inputs = [_converted(b, data[i], dtype) if i in data else x for i, x in enumerate(node.inputs)]
    results = variant(b, node, *inputs)
    if node.op == "Pow" and dtype == np.float32 and not is_float(node.inputs[1].dtype):
        results = [b.op("Round", *results)]  # a GPU's 3 ** 2 may be 8.999999
    if node.op == "ReduceMax" and node.inputs[0].dtype == bool and not node.inputs[0].size:
        results = [b.op("Relu", *results)]  # of no entries it is -inf, which would cast to True
    pairs = zip(results, node.outputs, strict=True)
    return [new if old.dtype is None else b.cast(new, old.dtype) for new, old in pairs]


def _converted(b: Builder, x: Tensor, dtype: DType) -> Tensor:
    new = as_type(b, x, dtype)
    # Nothing is wider than float64, and exporters write "no limit" as the largest int64.
    if x.value is None or new.value is None or is_float(x.dtype) or dtype == np.float64:
        return new
    with np.errstate(invalid="ignore"):
        restored = new.value.astype(x.value.dtype)
    if np.any(restored != x.value) or np.any((new.value < 0) != (x.value < 0)):
        raise Declined(f'"{x.name}" holds numbers that are too large for {dtype}')
    return new
