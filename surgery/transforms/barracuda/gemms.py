"""Gemms as Barracuda's Dense layer has them."""

import math

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Node, Tensor, is_float
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import scale
from surgery.rewrite.known import rank_of, sizes_of, value_of

FLATTENERS = ("Flatten", "Reshape")


@transform("plain_gemm")
class PlainGemm(NodeRewrite):
    """Give a Gemm with constant weights a constant bias per column, and no alpha, beta, transA."""

    ops = ("Gemm",)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, bias, attrs = node.inputs[0], node.input(2), node.attrs
        if x.rank not in (2, None):
            raise Declined("its first operand is not a plain matrix")
        weights = _weights(node)
        plain = attrs.get("alpha", 1) == attrs.get("beta", 1) == 1 and not attrs.get("transA")
        if plain and bias and bias.value is not None and bias.shape == weights.shape[1:]:
            return None
        x = b.transpose(x, [1, 0]) if attrs.get("transA") else x
        row, rest = _bias(node, weights, b)
        product = b.op("Gemm", x, weights, row)
        return b.op("Add", product, rest) if rest else product


@transform("split_gemm")
class SplitGemm(NodeRewrite):
    """Replace a Gemm or MatMul that reads a Concat by one Gemm for each part, and their sum."""

    ops = ("Gemm", "MatMul")

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        concat = _rows(node).producer
        if concat is None or concat.op != "Concat" or concat.attrs["axis"] not in (1, -1):
            raise Declined("it does not read a Concat of columns")
        if any(part.value is not None for part in concat.inputs):
            raise Declined("a part of its Concat is a constant")
        weights = _weights(node)
        row, total = _bias(node, weights, b)
        bounds = np.cumsum([sizes_of(part, 1)[0] for part in concat.inputs])[:-1]
        for part, share in zip(concat.inputs, np.split(weights, bounds), strict=True):
            product = b.op("Gemm", part, share, row)
            total, row = b.op("Add", product, total) if total else product, np.zeros_like(row)
        assert total
        return total


@transform("gemm_to_conv")
class GemmToConv(NodeRewrite):
    """Replace a Gemm or MatMul by a Conv, whose weights Barracuda 1.0 never reorders.

    The kernel is 1 x 1, or covers the feature map where the node reads a flattened one.
    """

    ops = ("Gemm", "MatMul")

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        x, weights = _rows(node), _weights(node)
        source = x.producer.inputs[0] if x.producer and x.producer.op in FLATTENERS else x
        dims = (source.shape or ())[1:]
        sizes = [dim for dim in dims if isinstance(dim, int)]
        if len(dims) != 3 or len(sizes) != 3 or math.prod(sizes) != len(weights):
            sizes = [len(weights), 1, 1]
            source = b.op("Reshape", x, [-1, *sizes])
        row, rest = _bias(node, weights, b)
        kernel = np.ascontiguousarray(weights.T).reshape(-1, *sizes)
        result = b.op("Conv", source, kernel, row, kernel_shape=sizes[1:])
        result = b.op("Reshape", result, [-1, len(row)])
        return b.op("Add", result, rest) if rest else result


def _rows(node: Node) -> Tensor:
    if rank_of(node.inputs[0]) != 2 or node.attrs.get("transA"):
        raise Declined("its first operand is not a plain matrix")
    return node.inputs[0]


def _weights(node: Node) -> Array:
    """As [inputs, columns], with alpha applied."""
    weights = value_of(node.inputs[1])
    if weights.ndim != 2:
        raise Declined("its weights are not a matrix")
    if not weights.size:
        raise Declined("its weights are empty")
    if not is_float(weights.dtype):
        raise Declined("it multiplies integers")
    weights = weights.T if node.attrs.get("transB") else weights
    return np.ascontiguousarray(weights * node.attrs.get("alpha", 1), weights.dtype)


def _bias(node: Node, weights: Array, b: Builder) -> tuple[Array, Tensor | None]:
    """One number per column, and whatever has to be added apart from that."""
    row, bias, beta = np.zeros_like(weights[0]), node.input(2), node.attrs.get("beta", 1)
    if bias is None:
        return row, None
    if bias.value is None or math.prod(bias.value.shape[:-1]) != 1:
        return row, scale(b, bias, beta)
    return (row + beta * bias.value.ravel()).astype(row.dtype), None
