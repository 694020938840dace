"""Nodes spelt the one way that Sentis reads correctly."""

from collections.abc import Callable

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, is_float
from surgery.core.graph.ops import ARITHMETIC
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import (
    as_type,
    in_reverse_order,
    variant,
)
from surgery.rewrite.known import dtype_of, rank_of, size_of, sizes_of, value_of
from surgery.rewrite.windows import Window


def _all_lstm_outputs(node: Node, b: Builder) -> Results | None:
    if len(node.outputs) == 3 and all(tensor.name for tensor in node.outputs):
        return None
    return b.node("LSTM", *node.inputs, outputs=3, **node.attrs).outputs


def _zero_bias(node: Node, b: Builder) -> Results | None:
    if node.input(2):
        return None
    x, scale = node.inputs[:2]
    return variant(b, node, x, scale, b.constant(np.zeros(sizes_of(scale), dtype_of(scale))))


def _integer_depth(node: Node, b: Builder) -> Results | None:
    if not any(is_float(tensor.dtype) for tensor in node.inputs[:2]):
        return None
    indices, depth = (as_type(b, tensor, np.int64) for tensor in node.inputs[:2])
    values = node.inputs[2]
    # With such operands, onnxruntime takes no other integers for the values.
    wide = as_type(b, values, np.int64) if values.dtype == np.int32 else values
    return b.cast(variant(b, node, indices, depth, wide)[0], dtype_of(values))


def _stated_permutation(node: Node, b: Builder) -> Results | None:
    x = node.inputs[0]
    return None if "perm" in node.attrs else b.transpose(x, range(rank_of(x))[::-1])


def _full_shape(node: Node, b: Builder) -> Results | None:
    x, shape = node.inputs
    missing = rank_of(x) - size_of(shape, 0)
    if missing <= 0:
        return None
    return b.op("Expand", x, b.concat([b.constant([1] * missing, np.int64), shape], 0))


def _indices_from_front(node: Node, b: Builder) -> Results | None:
    x, given, updates = node.inputs
    indices = value_of(given)
    if (indices >= 0).all():
        return None
    sizes = sizes_of(x, 0, indices.shape[-1])
    return variant(b, node, x, b.constant(indices % sizes, indices.dtype), updates)


def _equal_ranks(node: Node, b: Builder) -> Results | None:
    rank = max(map(rank_of, node.inputs))
    if all(rank_of(tensor) == rank for tensor in node.inputs):
        return None
    missing = [(x, range(rank - rank_of(x))) for x in node.inputs]
    lifted = (b.unsqueeze(x, axes) if axes else x for x, axes in missing)
    return variant(b, node, *lifted)


def _largest_of_negated(node: Node, b: Builder) -> Results | None:
    if node.attrs.get("largest", 1):
        return None
    x = node.inputs[0]
    b.assume(x, NOT_NAN)
    values, indices = variant(b, node, in_reverse_order(b, x), *node.inputs[1:], largest=1)
    return [in_reverse_order(b, values), indices]


def _crop_after(node: Node, b: Builder) -> Results | None:
    window = Window.of(node)
    pads, count = window.pads(), len(window.kernel)
    if not any(pads):
        return None
    (y,) = variant(b, node, *node.inputs, pads=None, auto_pad=None, output_shape=None)
    for axis, (start, end) in enumerate(zip(pads[:count], pads[count:], strict=True), start=2):
        if start or end:
            y = b.slice(y, axis, start, -end if end else np.iinfo(np.int32).max)
    return y


SPELLINGS: dict[str, Callable[[Node, Builder], Results | None]] = {
    "ConvTranspose": _crop_after,
    "Expand": _full_shape,
    "LSTM": _all_lstm_outputs,
    "LayerNormalization": _zero_bias,
    "OneHot": _integer_depth,
    "ScatterND": _indices_from_front,
    "TopK": _largest_of_negated,
    "Transpose": _stated_permutation,
} | dict.fromkeys(sorted(ARITHMETIC | {"Pow"}), _equal_ranks)


@transform("respell")
class Respell(NodeRewrite):
    """Spell out what nodes leave to ONNX's defaults and conveniences.

    An LSTM names all three outputs, LayerNormalization gets a bias, Transpose a permutation,
    Expand a size for every axis, OneHot integer operands, and ScatterND indices from the front.
    Arithmetic gets operands of one rank, ConvTranspose is cropped by a Slice, and TopK finds the
    smallest values as the largest negated ones.
    """

    ops = tuple(SPELLINGS)

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        return SPELLINGS[node.op](node, b)
