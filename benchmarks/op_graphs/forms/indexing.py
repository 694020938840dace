"""Ops that take or give positions."""

import math

import numpy as np

from benchmarks.op_graphs.forms.table import RANKS, form
from benchmarks.op_graphs.maker import Unfit

INDEX_TYPES = [np.int64, np.int64, np.int64, np.int32]


def positions(g, shape, sizes, dtype=np.int64, live=0.4):
    """Indices below `sizes`, which broadcasts with them. Some count from the end."""
    if 0 in np.ravel(sizes):
        raise Unfit
    lowest = -np.array(sizes) if g.opset >= 11 and g.chance(0.35) else 0
    return g.operand(shape, dtype, lambda like: g.rng.integers(lowest, sizes, like.shape), live)


@form("Gather", RANKS)
def gather(g, op, x):
    axis = g.axis(x.rank) if g.chance(0.8) else None
    shape = [g.size() for _ in range(g.pick([0, 0, 1, 1, 1, 2, 2, 3]))]
    if x.dtype.kind == "f" and g.chance(0.15):
        table = g.weight([g.size() for _ in range(g.between(1, 3))], x.dtype)
        return g.node(op, table, positions(g, x.shape[:2], table.sizes[0], live=1))
    if g.chance(0.02):
        shape = [0]
    return g.node(op, x, positions(g, shape, x.sizes[axis or 0], g.pick(INDEX_TYPES)), axis=axis)


@form("GatherElements", RANKS)
def gather_elements(g, op, x):
    axis = g.maybe(g.axis(x.rank))
    shape = list(g.pick([x.shape, [g.between(1, size) for size in x.sizes]]))
    shape[axis or 0] = g.size()
    return g.node(op, x, positions(g, shape, x.sizes[axis or 0], g.pick(INDEX_TYPES)), axis=axis)


@form("GatherND", RANKS)
def gather_nd(g, op, x):
    shared = g.pick([0, g.between(0, x.rank - 1)]) if g.opset >= 12 else 0
    depth = g.between(1, x.rank - shared)
    shape = [*x.shape[:shared], *(g.size() for _ in range(g.between(0, 2))), depth]
    indices = positions(g, shape, x.sizes[shared : shared + depth])
    return g.node(op, x, indices, batch_dims=shared or None)


def _reduction(g):
    if g.opset < 16:
        return None
    return g.maybe("none", "add", "mul", *(["max", "min"] if g.opset >= 18 else []))


@form("Scatter ScatterElements", RANKS)
def scatter_elements(g, op, x):
    axis, reduction = g.maybe(g.axis(x.rank)), _reduction(g)
    shape, size = [g.between(1, size) for size in x.sizes], x.sizes[axis or 0]
    offset = size if g.opset >= 11 and g.chance(0.3) else 0

    def distinct(like):
        """Without a reduction, ONNX does not say which of two writes to one place wins."""
        return g.rng.random(like.shape).argsort(axis or 0) + size - shape[axis or 0] - offset

    if reduction in (None, "none"):
        indices = g.operand(shape, g.pick(INDEX_TYPES), distinct)
    else:
        indices = positions(g, shape, size)
    return g.node(op, x, indices, g.operand(shape, x.dtype), axis=axis, reduction=reduction)


@form("ScatterND", RANKS)
def scatter_nd(g, op, x):
    depth, reduction = g.between(1, x.rank), _reduction(g)
    sizes = x.sizes[:depth]
    count = g.between(1, min(6, math.prod(sizes)))
    lead = g.pick([[count], [count], [1, count], [count, 1], []])
    offset = np.array(sizes) if g.chance(0.25) else 0

    def places(_):
        flat = g.rng.choice(math.prod(sizes), lead, replace=reduction not in (None, "none"))
        return np.stack(np.unravel_index(flat, sizes), -1) - offset

    indices = g.operand([*lead, depth], np.int64, places, live=0.3)
    updates = g.operand([*lead, *x.shape[depth:]], x.dtype, live=0.7)
    return g.node(op, x, indices, updates, reduction=reduction)


@form("OneHot", (0, 1, 1, 2, 2, 3, 4), operand=None)
def one_hot(g, op, x):
    depth, dtype = g.size(), g.pick([np.float32, np.float32, np.int64, np.int32])
    indices = positions(g, x.shape, depth + g.pick([0, 0, 2]), g.pick([*INDEX_TYPES, "f4"]), live=1)
    count = np.array(g.pick([depth, [depth]]), g.pick([np.int64, np.int64, np.int32, np.float32]))
    values = np.array(g.pick([(0, 1), (0, 1), (-2, 3), (1, 0)]), dtype)
    return g.node(op, indices, depth=count, values=values, axis=g.maybe(g.axis(x.rank + 1)))


@form("Compress", RANKS)
def compress(g, op, x):
    axis = g.axis(x.rank) if g.chance(0.7) else None
    size = math.prod(x.sizes) if axis is None else x.shape[axis]
    length = g.between(1, size) if isinstance(size, int) and g.chance(0.2) else size
    return g.node(op, x, g.operand([length], bool), axis=axis)


@form("NonZero", RANKS)
def non_zero(g, op, x):
    if x.dtype.kind == "f" and g.chance(0.6):
        x = g.node("Greater", x, g.constant(g.pick([0, 0.5, 3]), x.dtype))
    return g.node(op, x)


@form("NonMaxSuppression", [3], operand=1)
def suppression(g, op, x):
    centred = g.maybe(0, 1)

    def boxes(like):
        corners = g.rng.random(like.shape)
        if not centred and g.chance(0.8):
            corners[..., 2:] += corners[..., :2]
        return corners

    def shaped(value, dtype):
        return np.array(g.pick([value, [value]]), dtype)

    def scores(like):
        """ONNX gives no order to boxes of equal score."""
        return g.rng.random(like.shape)

    return g.node(
        op,
        g.input([x.shape[0], x.shape[2], 4], np.float32, boxes),
        g.input(x.shape, np.float32, scores),
        max_output_boxes_per_class=shaped(g.pick([1, 2, 5, 100, 2**63 - 1, 0]), np.int64),
        iou_threshold=shaped(g.pick([0.1, 0.5, 1]), np.float32) if g.chance(0.9) else None,
        score_threshold=g.maybe(shaped(g.pick([0, 0.4, 2]), np.float32)),
        center_point_box=centred,
    )
