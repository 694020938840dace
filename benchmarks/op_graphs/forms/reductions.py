"""Ops that work along axes."""

import numpy as np

from benchmarks.op_graphs.forms.table import RANKS, form
from benchmarks.op_graphs.values import positive


@form("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
@form("ReduceSumSquare")
@form("ReduceLogSum", domain=positive)
def reduce(g, op, x):
    if x.rank and g.chance(0.8):
        return g.node(op, x, axes=g.axes(x.rank), keepdims=g.maybe(0, 0, 1))
    axes = None if "axes" in g.schema(op).attributes else g.maybe([])
    return g.node(op, x, axes=axes, keepdims=g.maybe(0, 1), noop_with_empty_axes=g.maybe(0, 1))


@form("ArgMax ArgMin", RANKS)
def position(g, op, x):
    axis = g.axis(x.rank) if g.chance(0.8) else None
    return g.node(op, x, axis=axis, keepdims=g.maybe(0, 0, 1), select_last_index=g.maybe(0, 1))


@form("Hardmax LogSoftmax Softmax", RANKS)
def softmax(g, op, x):
    return g.node(op, x, axis=g.axis(x.rank) if g.chance(0.7) else None)


@form("CumSum", RANKS)
def running_sum(g, op, x):
    axis = np.array(g.axis(x.rank), g.pick([np.int32, np.int64]))
    return g.node(op, x, axis=axis, exclusive=g.maybe(0, 1), reverse=g.maybe(0, 1))


@form("TopK", RANKS)
def top(g, op, x):
    axis = g.maybe(g.axis(x.rank))
    k = g.between(1, x.sizes[-1 if axis is None else axis])
    # Without `sorted` ONNX promises no order, so there would be nothing to compare.
    both = g.node(op, x, k=k, K=[k], axis=axis, largest=g.maybe(0, 1), sorted=g.maybe(1), outputs=2)
    return g.pick([both, both, both[:1], both[1:]])
