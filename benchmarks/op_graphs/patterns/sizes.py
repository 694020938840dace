"""Shapes, bounds and factors that the graph works out from its tensors' sizes."""

import numpy as np

from benchmarks.op_graphs.forms import FORMS
from benchmarks.op_graphs.patterns.fused import layer, number


def size_of(g, x, axis) -> str:
    """As a vector of one entry."""
    way, shape = g.pick(["scalar", "scalar", "vector", "cut"]), g.node("Shape", x)
    if way == "cut":
        return g.node("Slice", shape, starts=[axis], ends=[axis + 1], axes=[0])
    if way == "vector":
        return g.node("Gather", shape, g.constant([g.spelt(axis, x.rank)]))
    return g.node("Unsqueeze", g.node("Gather", shape, g.constant(g.spelt(axis, x.rank))), axes=[0])


def altered(g, size) -> str:
    way = g.pick(["Add", "Sub", "Mul", "Div", "Div", "Mod", "Min", "Max", "scaled", "scaled"])
    if way != "scaled":
        return g.node(way, size, g.constant(g.pick([1, 2, [2], 3])))
    scaled = g.node("Mul", g.cast(size, np.float32), number(g, g.pick([0.5, 0.75, 1.5, 2])))
    return g.cast(g.node(g.pick(["Floor", "Ceil", "Identity"]), scaled), np.int64)


def regrouped(g, x):
    """Two neighbouring axes are merged, and perhaps parted again behind an op."""
    sizes, axis = [size_of(g, x, axis) for axis in range(x.rank)], g.pick(range(x.rank - 1))
    merged = g.pick([g.node("Mul", *sizes[axis : axis + 2]), g.constant([-1])])
    y = g.node("Reshape", x, g.node("Concat", *sizes[:axis], merged, *sizes[axis + 2 :], axis=0))
    if g.chance(0.4):
        return y
    shape = g.pick([g.node("Shape", x), g.node("Concat", *sizes, axis=0)])
    return g.node("Reshape", g.node(g.pick(["Relu", "Tanh", "Softmax"]), y), shape)


def resized_by_size(g, x):
    """An op whose bounds, repeats or shape come from a size."""
    axis = g.pick(range(x.rank))
    size = altered(g, size_of(g, x, axis))

    def among(other):
        entries = [size if each == axis else other(each) for each in range(x.rank)]
        return g.node("Concat", *entries, axis=0)

    op = g.pick(["Slice", "Slice", "Tile", "Pad", "ConstantOfShape", "Expand", "Resize", "Range"])
    if op == "Slice":
        bounds = [(g.constant([0]), size), (size, g.constant([2**63 - 1]))]
        bounds.append((g.node("Neg", size), size_of(g, x, axis)))
        return g.node(op, x, *g.pick(bounds), axes=[axis])
    if op == "Tile":
        return g.node(op, x, among(lambda _: g.constant([1])))
    if op == "Pad":
        ends = among(lambda _: g.constant([0]))
        return g.node(op, x, g.node("Concat", g.constant([0] * x.rank), ends, axis=0))
    if op == "Range":
        steps = g.node(op, start=0, limit=g.node("Squeeze", size, axes=[0]), delta=1)
        within = g.node("Mod", steps, size_of(g, x, axis))
        return g.node("Gather", x, within, axis=axis)
    shape = among(lambda each: size_of(g, x, each))
    if op == "Resize":
        return g.node(op, x, sizes=shape, mode=g.pick(["nearest", "linear"]))
    block = g.node(op, shape) if op == "ConstantOfShape" else g.node(op, number(g, 2), shape)
    return g.node("Concat", x, block, axis=axis)


def scaled_by_size(g, x):
    size = size_of(g, x, g.pick(range(x.rank)))
    for _ in range(g.between(0, 2)):
        size = altered(g, size)
    factor = g.node(g.pick(["Sqrt", "Identity", "Neg"]), g.cast(size, np.float32))
    y = g.node(g.pick(["Mul", "Add", "Div"]), x, factor)
    return g.pick([y, y, [y, size]])


def on_sizes(g, x):
    """Any ops on the vector of sizes, whose entries an importer follows."""
    y = g.value(g.node("Shape", x))
    if g.chance(0.4):
        y = g.value(g.cast(y, np.float32))
    return _joined(g, x, _any_ops(g, y))


def on_constants(g, x):
    """Any ops on a constant, which an importer folds."""
    dtype = g.pick([np.float32, np.float32, np.float32, np.int64])
    return _joined(g, x, _any_ops(g, g.weight(g.pick([x.shape, x.shape[-1:]]), dtype)))


def _any_ops(g, y):
    usual = ["Add", "Cast", "Concat", "Div", "Equal", "Expand", "Gather", "Mul", "ReduceProd"]
    usual += ["Reshape", "Slice", "Sub", "Transpose", "Unsqueeze", "Where"]
    with g.nothing_fed():
        for _ in range(g.between(1, 3)):
            y = layer(g, g.pick(g.pick([usual, sorted(FORMS)])), y)
    return y


def _joined(g, x, made):
    if g.chance(0.2):
        return [made.name, g.node("Neg", x)]
    floats = made if made.dtype == np.float32 else g.cast(made, np.float32)
    return g.node(g.pick(["Add", "Mul"]), g.input(made.shape, np.float32), floats)


PATTERNS = [*[regrouped] * 2, *[resized_by_size] * 3, scaled_by_size, *[on_sizes, on_constants] * 3]
