"""Sums and extremes over no entries."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import DType, Node, Tensor, is_float
from surgery.core.graph.ops import CONVOLUTIONS, FILTERS, PRODUCTS, REDUCE_OPS
from surgery.core.program import Program
from surgery.core.shapes.values import slice_bounds
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import chain, length, variant
from surgery.rewrite.known import dtype_of, rank_of, reduced_axes, shape_of
from surgery.transforms.tail.cutting.plan import dynamic_nodes

LONG_AXIS = 2**30
# Each gives nothing for a count of 0, which matters where the count comes from data.
COUNTING_OPS = ("ConstantOfShape", "Expand", "Range", "Slice", "Tile", "TopK")


@transform("fill_empty_axes")
class FillEmptyAxes(NodeRewrite):
    """Give an empty axis that a layer or a reduction runs over one neutral entry.

    A reduction gets one too on an axis that may turn out empty, such as that of the boxes that
    pass a threshold.
    """

    ops = CONVOLUTIONS | PRODUCTS | REDUCE_OPS | {"LSTM"}

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        operands, neutral = list(node.inputs), _neutral(node.op, dtype_of(node.inputs[0]))
        for index, sizes in enumerate(_summed_axes(node)):
            x = node.inputs[index]
            empty = {axis % rank_of(x): n for axis, n in sizes.items() if shape_of(x)[axis] == 0}
            if empty:
                operands[index] = _filled(b, x, empty, neutral)
        if operands != list(node.inputs):
            return variant(b, node, *operands)
        return _with_spare_entries(node, b, neutral) if node.op in REDUCE_OPS else None


def sizes_that_may_vanish(program: Program) -> set[str]:
    """The free sizes that can be 0 though no input is empty."""
    graph = program.graph
    counted = {node for node in dynamic_nodes(program) if node.op in COUNTING_OPS}
    seen = {dim for tensor in graph.inputs for dim in _free_sizes(tensor)}
    found: set[str] = set()
    for node in graph.nodes:
        new = {dim for tensor in node.outputs for dim in _free_sizes(tensor)} - seen
        seen |= new
        if new and (node in counted or _may_give_nothing(node, found)):
            found |= new
    return found


def _free_sizes(tensor: Tensor) -> set[str]:
    return {dim for dim in tensor.shape or () if isinstance(dim, str)}


def _may_give_nothing(node: Node, vanishing: set[str]) -> bool:
    if node.op == "Concat":
        axis = node.attrs["axis"]
        return all(x.shape and x.shape[axis] in (0, *vanishing) for x in node.inputs)
    if node.op in FILTERS or (node.op == "Slice" and _may_miss(node)):
        return True
    return any(_free_sizes(x) & vanishing for x in node.inputs)


def _may_miss(cut: Node) -> bool:
    """Whether fixed bounds leave nothing of a free axis at some size, as `x[1:]` does at 1."""
    starts, ends, shape = cut.operand(1, "starts"), cut.operand(2, "ends"), cut.inputs[0].shape
    if not (starts and ends and shape):
        return False
    axes = cut.operand(3, "axes", range(len(starts))) or ()
    steps = cut.operand(4, "steps", [1] * len(starts)) or ()
    return any(
        not slice_bounds(start, end, step, size)
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=False)
        for size in (1, LONG_AXIS)
        if step and isinstance(shape[axis], str)
    )


def vanishing_axes(reduction: Node, vanishing: set[str]) -> list[int]:
    """Those that it runs over. If its axes are fed, that is not known."""
    shape, axes = reduction.inputs[0].shape, reduction.input(1)
    if not shape or (axes and axes.value is None):
        return []
    return [axis for axis in reduced_axes(reduction) if shape[axis] in vanishing]


def _with_spare_entries(node: Node, b: Builder, neutral: float) -> Results | None:
    x, *rest = node.inputs
    if x.static_shape is not None:
        return None
    axes = vanishing_axes(node, sizes_that_may_vanish(b.program))
    if not axes:
        return None
    longer = x
    for axis in axes:
        longer = b.concat([longer, _filled(b, longer, {axis: 1}, neutral)], axis)
    if node.op != "ReduceMean":
        return variant(b, node, longer, *rest)
    every = reduced_axes(node)
    total = b.reduce("ReduceSum", longer, every, keepdims=bool(node.attrs.get("keepdims", 1)))
    count = b.cast(chain(b, "Mul", (length(b, x, axis) for axis in every)), np.float32)
    return b.op("Div", total, b.cast(b.op("Max", count, 1), dtype_of(x)))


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
