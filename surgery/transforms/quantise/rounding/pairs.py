"""Models in ONNX's QDQ form, where each rounded tensor passes QuantizeLinear and its inverse."""

from typing import TypeAlias

import numpy as np

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.ops import (
    CONVOLUTIONS,
    INTEGER_CONVOLUTIONS,
    INTEGER_PRODUCTS,
    PRODUCTS,
    QUANTISERS,
)
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.known import derived_value
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.quantise.rounding.folding import dense_layers_as_gemms

Ranges: TypeAlias = dict[str, tuple[float, float]]  # by tensor

BYTES = (np.dtype(np.int8), np.dtype(np.uint8))


def stays_int8(program: Program) -> bool:
    """Whether every layer reads rounded values, and all rounding is of a kind that TFLite has."""
    rounding = list(program.nodes(*QUANTISERS, *INTEGER_CONVOLUTIONS, *INTEGER_PRODUCTS))
    layers = program.nodes(*CONVOLUTIONS, *PRODUCTS)
    return (
        any(map(_starts_a_pair, rounding))
        and all(is_fixed(n.outputs[0]) or _starts_a_pair(n) or _ends_a_pair(n) for n in rounding)
        and all(_is_rounded(layer.inputs[0]) and _is_rounded(layer.inputs[1]) for layer in layers)
    )


def is_fixed(tensor: Tensor) -> bool:
    """Whether it is a constant, or the quantised or dequantised form of one."""
    node = tensor.producer
    if node is None:
        return isinstance(tensor, Constant) or not tensor.name
    return node.op in ("DequantizeLinear", "QuantizeLinear") and all(map(is_fixed, node.inputs))


def _is_rounded(tensor: Tensor) -> bool:
    return bool(tensor.producer and tensor.producer.op == "DequantizeLinear")


def _starts_a_pair(node: Node) -> bool:
    levels = node.outputs[0]
    return (
        node.op == "QuantizeLinear"
        and not is_fixed(levels)
        and node.inputs[0].dtype == np.float32
        and levels.dtype in BYTES
        and _range_of(node) is not None
        and bool(levels.consumers)
        and all(r.op == "DequantizeLinear" for r in levels.consumers)
        and all(_range_of(reader, levels) == _range_of(node) for reader in levels.consumers)
    )


def _ends_a_pair(node: Node) -> bool:
    start = node.inputs[0].producer
    return node.op == "DequantizeLinear" and start is not None and _starts_a_pair(start)


def _range_of(node: Node, levels: Tensor | None = None) -> tuple[float, float] | None:
    scale, zero = np.ravel(node.operand(1, "scale")), np.ravel(node.operand(2, "zero_point", 0))
    if scale.size != 1 or zero.size != 1 or None in (scale[0], zero[0]):
        return None
    limits = np.iinfo((levels or node.outputs[0]).dtype)
    return float((limits.min - zero[0]) * scale[0]), float((limits.max - zero[0]) * scale[0])


def strip_rounding(program: Program) -> Ranges:
    """Leave the floats that the integers stand for, and give the range of each rounded tensor."""
    rounded: dict[Tensor, tuple[float, float]] = {}
    floats: dict[Tensor, Tensor] = {}  # for each tensor of integers

    def unround(node: Node, b: Builder) -> Tensor | None:
        x, result = node.inputs[0], node.outputs[0]
        if node.op == "DequantizeLinear":
            return floats[x] if x in floats else b.constant(derived_value(result, program))
        if not is_fixed(result) and (ends := _range_of(node)):
            # Quantisers delete a Relu, as a range that starts at zero does its work.
            is_a_relu = ends[0] == 0 and x.producer and program.bounds_of(x).low < 0
            floats[result] = b.op("Relu", x) if is_a_relu else x
            rounded[floats[result]] = ends
        return None

    rewrite_nodes(program, ["QuantizeLinear", "DequantizeLinear"], unround)
    program.tidy()
    FoldConstants().apply(program)
    dense_layers_as_gemms(program)
    program.tidy()
    return {tensor.name: ends for tensor, ends in rounded.items()}
