"""Reductions and running totals."""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.values.conditions import FINITE, NOT_NAN
from surgery.rewrite import Builder, Declined, known
from surgery.rewrite.blocks import (
    along,
    chain,
    filled_like,
    in_reverse_order,
    subtract_from,
    take,
    widened,
)
from surgery.rewrite.retyping import assume_exact_in
from surgery.transforms.lower.decompositions.table import decomposition

MOST_FACTORS = 64


@decomposition("ReduceL1")
def l1(node: Node, b: Builder) -> Tensor:
    return _reduce(node, b, "ReduceSum", b.op("Abs", node.inputs[0]))


@decomposition("ReduceSumSquare")
def sum_of_squares(node: Node, b: Builder) -> Tensor:
    return _reduce(node, b, "ReduceSum", b.op("Mul", node.inputs[0], node.inputs[0]))


@decomposition("ReduceL2")
def l2(node: Node, b: Builder) -> Tensor:
    dtype = known.dtype_of(node.inputs[0])
    if not is_float(dtype):
        assume_exact_in(b, node, np.dtype(np.float32), {0: node.inputs[0]})
    x = widened(b, b.cast(node.inputs[0], dtype if is_float(dtype) else np.float32))
    return b.cast(b.op("Sqrt", _reduce(node, b, "ReduceSum", b.op("Mul", x, x))), dtype)


@decomposition("ReduceLogSum")
def log_sum(node: Node, b: Builder) -> Tensor:
    return b.op("Log", _reduce(node, b, "ReduceSum", node.inputs[0]))


@decomposition("ReduceLogSumExp")
def log_sum_exp(node: Node, b: Builder) -> Tensor:
    x, axes = node.inputs[0], known.reduced_axes(node)
    if not axes:
        return x
    peak: Tensor = b.reduce("ReduceMax", x, axes, keepdims=True)
    limits = np.finfo(np.result_type(known.dtype_of(x), np.float16))
    peak = b.op("Max", peak, limits.min)
    if b.program.bounds_of(x).allows(math.inf):
        peak = b.op("Min", peak, limits.max)
    total = _reduce(node, b, "ReduceSum", b.op("Exp", b.op("Sub", x, peak)))
    return b.op("Add", b.op("Log", total), peak if _keeps(node) else b.squeeze(peak, axes))


@decomposition("ReduceMean")
def mean(node: Node, b: Builder) -> Tensor:
    x = node.inputs[0]
    count = math.prod(known.size_of(x, axis) for axis in known.reduced_axes(node))
    total = _reduce(node, b, "ReduceSum", widened(b, x))
    return b.cast(b.op("Div", total, max(count, 1)), known.dtype_of(x))


@decomposition("ReduceMin")
def minimum(node: Node, b: Builder) -> Tensor:
    return in_reverse_order(b, _reduce(node, b, "ReduceMax", in_reverse_order(b, node.inputs[0])))


@decomposition("ReduceProd")
def product(node: Node, b: Builder) -> Tensor:
    x, axes = node.inputs[0], known.reduced_axes(node)
    b.assume(x, FINITE)  # in another order, factors may underflow before they meet an infinity
    for axis in axes:
        count = known.size_of(x, axis)
        if not 0 < count <= MOST_FACTORS:
            raise Declined(f"it has {count} factors, and 1 to {MOST_FACTORS} can be written out")
        x = chain(b, "Mul", [take(b, x, axis, [index]) for index in range(count)])
    return x if _keeps(node) or not axes else b.squeeze(x, axes)


@decomposition("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, b: Builder) -> Tensor:
    op = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean"
    if op == "ReduceMax":
        b.assume(node.inputs[0], FINITE)  # onnxruntime's pool starts from the lowest finite number
    return b.reduce(op, node.inputs[0], range(2, known.rank_of(node.inputs[0])), keepdims=True)


@decomposition("ArgMax", "ArgMin")
def index_of_extreme(node: Node, b: Builder) -> Tensor:
    """The entries that reach the extreme are scored by position, and the best score tells which."""
    (x,) = node.inputs
    axis = known.from_front(node.attrs.get("axis", 0), x)
    count, last = known.size_of(x, axis), node.attrs.get("select_last_index")
    if count > 2**24:
        raise Declined("its axis is too long for floats to count along")
    b.assume(x, NOT_NAN)
    reduction, worse = ("ReduceMax", "Less") if node.op == "ArgMax" else ("ReduceMin", "Greater")
    hits = b.op("Not", b.op(worse, x, b.reduce(reduction, x, [axis], keepdims=True)))
    rising = np.arange(count, dtype=np.float32)
    scores = along(rising if last else np.flip(rising), axis, known.rank_of(x))
    scored = b.op("Mul", b.cast(hits, np.float32), scores)
    best = b.reduce("ReduceMax", scored, [axis], keepdims=_keeps(node))
    return b.cast(best if last else subtract_from(b, count - 1, best), np.int64)


@decomposition("CumSum", "CumProd")
def running_total(node: Node, b: Builder) -> Tensor:
    """Each round doubles the reach, so n entries take log2(n) rounds."""
    x = node.inputs[0]
    axis = known.from_front(known.value_of(node.inputs[1]).item(), x)
    count, reverse = known.size_of(x, axis), node.attrs.get("reverse")
    op, neutral = ("Add", 0) if node.op == "CumSum" else ("Mul", 1)
    if op == "Mul":
        b.assume(x, FINITE)  # as for ReduceProd

    def part(of: Tensor, start: int, end: int) -> Tensor:
        """Positions count from where the total starts."""
        entries = range(count - end, count - start) if reverse else range(start, end)
        return take(b, of, axis, entries)

    def join(earlier: Tensor, later: Tensor) -> Tensor:
        return b.concat([later, earlier] if reverse else [earlier, later], axis)

    if node.attrs.get("exclusive") and count > 0:
        first = filled_like(b, part(x, 0, 1), neutral)
        x = join(first, part(x, 0, count - 1)) if count > 1 else first
    reach = 1
    while reach < count:
        combined = b.op(op, part(x, reach, count), part(x, 0, count - reach))
        x, reach = join(part(x, 0, reach), combined), 2 * reach
    return x


def _keeps(node: Node) -> bool:
    return bool(node.attrs.get("keepdims", 1))


def _reduce(node: Node, b: Builder, op: str, x: Tensor) -> Tensor:
    axes = known.reduced_axes(node)
    return b.reduce(op, x, axes, keepdims=_keeps(node)) if axes else x
