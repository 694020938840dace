"""Masks: how they are made, brought to a tensor's rank, and applied."""

import numpy as np

from benchmarks.op_graphs.patterns.fused import layer, number, plain_layer

FILLS = [0, 0, 1, -1e4, -1e9, np.finfo(np.float32).min, -np.inf]


def mask_of(g, shape) -> str:
    """Booleans of this shape: fed or stored, cast from numbers, or compared."""
    dtype = g.pick([bool, bool, np.float32, np.int64])
    if dtype is bool:
        mask = g.operand(shape, bool, live=0.7).name
    else:
        flags = g.operand(shape, dtype, lambda values: values > 0, live=0.8)
        test = g.pick(["Cast", "Equal", "Greater"])
        mask = g.cast(flags, bool) if test == "Cast" else g.node(test, flags, g.constant(0, dtype))
    if g.chance(0.2):
        other = g.operand(g.broadcast_shape(shape, may_grow=False), bool)
        mask = g.node(g.pick(["And", "Or", "Xor"]), *g.pick([(mask, other), (other, mask)]))
    return g.node("Not", mask) if g.chance(0.2) else mask


def mask_for(g, x) -> str:
    """One that broadcasts with `x`. It may have been made without the axes that it spreads over."""
    if g.chance(0.5):
        return mask_of(g, g.broadcast_shape(x.shape, may_grow=False))
    spread = sorted(axis % x.rank for axis in g.axes(x.rank))
    kept = [size for axis, size in enumerate(x.shape) if axis not in spread]
    mask = g.node("Unsqueeze", mask_of(g, kept), axes=spread)
    return g.node("Expand", mask, g.node("Shape", x)) if g.chance(0.25) else mask


def applied(g, x, mask) -> str:
    """`x` where the mask holds, and something small or nothing elsewhere."""
    fill, way = number(g, g.pick(FILLS)), g.pick(["choose"] * 3 + ["multiply", "add"])
    if way == "choose":
        return g.node("Where", mask, *g.pick([(x, fill), (x, fill), (fill, x)]))
    flags = g.cast(mask, np.float32)
    if way == "multiply":
        return g.node("Mul", *g.pick([(x, flags), (flags, x)]))
    penalty = g.node("Mul", g.node("Sub", number(g, 1), flags), number(g, g.pick(FILLS[:-1])))
    return g.node("Add", x, penalty)


def masked(g, x):
    y = g.value(applied(g, x, mask_for(g, x)))
    readers = ["Softmax", "LogSoftmax", "ReduceMax", "ReduceSum", "ArgMax", "Exp", "Sigmoid"]
    readers += ["Relu", "Tanh", "TopK", "ReduceLogSumExp", "MaxPool", "Identity", "Identity"]
    return layer(g, g.pick(readers), y).name


def masked_mean(g, x):
    flags = g.node("Expand", g.cast(mask_for(g, x), np.float32), g.node("Shape", x))
    over = {"axes": [g.axis(x.rank)], "keepdims": g.maybe(0, 1)}
    count = g.node("Max", g.node("ReduceSum", flags, **over), number(g, 1e-9))
    return g.node("Div", g.node("ReduceSum", g.node("Mul", x, flags), **over), count)


def counted_mask(g, x):
    """Booleans that are moved or counted."""
    mask = g.value(g.node(g.pick(["Greater", "Less"]), x, number(g, g.pick([0, 0.5]))))
    moves = ["Concat", "Expand", "Gather", "Reshape", "Slice", "Tile", "Transpose", "Unsqueeze"]
    if g.chance(0.6):
        mask = layer(g, g.pick(moves), mask)
    numbers = g.value(g.cast(mask, g.pick([np.float32, np.int64, np.int32])))
    counts = ["ReduceSum", "ReduceMax", "ReduceMin", "ArgMax", "CumSum", "Identity"]
    return [layer(g, g.pick(counts), numbers).name, *g.pick([[], [mask.name]])]


def _causal(g, scores) -> str:
    length = scores.sizes[-1]
    way = g.pick(["stored", "cut", "triangle", "compared"])
    if way == "stored":
        return g.constant(np.tri(length), bool).name
    size = g.node("Gather", g.node("Shape", scores), g.constant(scores.rank - 1))
    if way == "compared":
        steps = g.node("Range", start=0, limit=size, delta=1)
        return g.node(
            "Less", steps, g.node("Unsqueeze", g.node("Add", steps, g.constant(1)), axes=[1])
        )
    both = g.node("Concat", *[g.node("Unsqueeze", size, axes=[0])] * 2, axis=0)
    if way == "cut":
        return g.node("Slice", g.constant(np.tri(64), bool), g.constant([0, 0]), both, axes=[0, 1])
    ones = g.node("Expand", g.constant(1, dtype := g.pick([bool, np.float32])), both)
    lower = g.node("Trilu", ones, upper=0)
    return lower if dtype is bool else g.cast(lower, bool)


def attention(g, x):
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = g.value(g.node("MatMul", x, g.node("Transpose", x, perm=order)))
    if g.chance(0.5):
        scores = g.value(g.node("Div", scores, number(g, x.sizes[-1] ** 0.5 or 1)))
    for make in g.pick([[], [mask_for], [mask_for], [_causal], [_causal, mask_for]]):
        scores = g.value(applied(g, scores, make(g, scores)))
    return g.node("MatMul", g.node("Softmax", scores, axis=x.rank - 1), x)


def selected(g, x):
    """Rows that pass a test, which may be none, and what is done with them."""
    if g.chance(0.2):  # a plain cut, for importers that cannot select
        rows = g.node("Slice", x, starts=[1], ends=[2**31 - 1], axes=[g.pick([0, 1])])
    else:
        scores = g.node("ReduceMax", x, axes=list(range(1, x.rank)), keepdims=0)
        passes = g.node("Greater", scores, g.constant(g.pick([0, 1, 2]), np.float32))
        if g.chance(0.3):
            rows = g.node("Compress", x, passes, axis=0)
        else:
            places = g.node("Transpose", g.node("NonZero", passes), perm=[1, 0])
            by_number = g.node("Gather", x, g.node("Squeeze", places, axes=[1]))
            rows = g.pick([by_number, g.node("GatherND", x, places)]) if g.opset > 10 else by_number
    readers = ["ReduceMax", "ReduceSum", "ReduceMean", "Concat", "Mul", "Softmax", "Slice", "plain"]
    readers += ["Transpose", "Flatten", "Gather", "Shape", "Pad", "Tile", "ArgMax", "MatMul"]
    op, rows = g.pick(readers), g.value(rows)
    return (plain_layer(g, rows) if op == "plain" else layer(g, op, rows)).name


PATTERNS = [*[masked] * 4, masked_mean, *[counted_mask] * 2, *[attention] * 3, *[selected] * 3]
