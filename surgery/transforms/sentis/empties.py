"""Sums and extremes over no entries."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import DType, Node, Tensor, is_float
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS, REDUCE_OPS
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import length, variant
from surgery.rewrite.known import dtype_of, rank_of, reduced_axes, shape_of


@transform("fill_empty_axes")
class FillEmptyAxes(NodeRewrite):
    """Give an empty axis that a layer or a reduction runs over one neutral entry."""

    ops = CONVOLUTIONS | PRODUCTS | REDUCE_OPS | {"LSTM"}

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        operands, neutral = list(node.inputs), _neutral(node.op, dtype_of(node.inputs[0]))
        for index, sizes in enumerate(_summed_axes(node)):
            x = node.inputs[index]
            empty = {axis % rank_of(x): n for axis, n in sizes.items() if shape_of(x)[axis] == 0}
            if empty:
                operands[index] = _filled(b, x, empty, neutral)
        return None if operands == list(node.inputs) else variant(b, node, *operands)


def _summed_axes(node: Node) -> list[dict[int, int]]:
    """For each operand, the axes that are summed over, each with the least size that it takes."""
    groups = node.attrs.get("group", 1)
    match node.op:
        case "Conv":
            return [{1: groups}, {1: 1}]
        case "ConvTranspose":
            return [{1: groups}, {0: groups}]
        case "Gemm":
            return [{1 - node.attrs.get("transA", 0): 1}, {node.attrs.get("transB", 0): 1}]
        case "LSTM":
            return [{2: 1}, {2: 1}]
        case "MatMul":
            return [{-1: 1}, {max(rank_of(node.inputs[1]) - 2, 0): 1}]
    return [dict.fromkeys(reduced_axes(node), 1)]


def _neutral(op: str, dtype: DType) -> float:
    if op == "ReduceProd":
        return 1
    if op not in ("ReduceLogSumExp", "ReduceMax", "ReduceMin"):
        return 0
    if is_float(dtype):
        return np.inf if op == "ReduceMin" else -np.inf
    if dtype.kind == "b":
        return op == "ReduceMin"
    return np.iinfo(dtype).max if op == "ReduceMin" else np.iinfo(dtype).min


def _filled(b: Builder, x: Tensor, sizes: dict[int, int], number: float) -> Tensor:
    dims = [sizes.get(axis, dim) for axis, dim in enumerate(shape_of(x))]
    fixed = [dim if isinstance(dim, int) else 1 for dim in dims]
    block = b.constant(np.full(fixed, number, dtype_of(x)))
    if fixed == dims:
        return block
    lengths = [
        b.constant([1], np.int64) if isinstance(dim, int) else b.unsqueeze(length(b, x, axis), [0])
        for axis, dim in enumerate(dims)
    ]
    return b.op("Expand", block, b.concat(lengths, 0))
