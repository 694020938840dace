"""Indices that the graph computes, and then reads or writes at."""

import numpy as np

from benchmarks.op_graphs.patterns.fused import number


def place_of_best(g, x, axis) -> str:
    """Some graphs spell it out, for an importer that has no ArgMax."""
    if g.chance(0.8):
        return g.node(g.pick(["ArgMax", "ArgMax", "ArgMin"]), x, axis=axis)
    is_best = g.node("Not", g.node("Less", x, g.node("ReduceMax", x, axes=[axis])))
    steps = np.arange(x.sizes[axis]).reshape(-1, *[1] * (x.rank - 1 - axis % x.rank))
    marked = g.node("Mul", g.cast(is_best, np.float32), g.constant(steps, np.float32))
    return g.cast(g.node("ReduceMax", marked, axes=[axis]), np.int64)


def best_entries(g, x):
    axis, other = g.axis(x.rank), g.pick([x, g.input(x.shape, np.float32)])
    if g.chance(0.5):
        count = g.between(1, x.sizes[axis])
        k = [count] if g.opset >= 10 else count
        places = g.node("TopK", x, K=k, k=k, axis=axis, outputs=2)[1]
    else:
        places = place_of_best(g, x, axis)
    if g.chance(0.3):
        places = g.cast(places, np.int32)
    reader = g.pick(["GatherElements", "GatherElements", "Gather", "OneHot", "ScatterElements"])
    if reader == "OneHot":
        return g.node(reader, places, depth=x.sizes[axis], values=np.float32([0, 1]))
    if reader == "ScatterElements":
        zeros = g.node("Mul", g.cast(places, np.float32), number(g, 0))
        return g.node(reader, other, places, zeros, axis=axis)
    if reader == "Gather":
        return g.node(reader, g.weight((x.sizes[axis], g.size())), places)
    return g.node(reader, other, places, axis=axis)


def peak_position(g, x):
    """A heat map's largest entry, as a row and a column."""
    flat = place_of_best(g, g.value(g.node("Flatten", x)), 1)
    width = g.constant(x.sizes[-1])
    row = g.node("Div", flat, width)
    if g.opset >= 10 and g.chance(0.5):
        column = g.node("Mod", flat, width)
    else:
        column = g.node("Sub", flat, g.node("Mul", row, width))
    both = g.node("Concat", row, column, axis=0)
    return g.pick([[row, column], both, g.cast(both, np.float32)])


def binned(g, x):
    """Values that are rounded to a row of a table."""
    count = g.size()
    scaled = g.node("Mul", x, number(g, g.pick([1, 2, count])))
    limits = {"min": np.array(0, np.float32), "max": np.array(count - 1, np.float32)}
    within = g.node("Clip", scaled, **limits)
    whole = g.node(g.pick(["Floor", "Ceil", "Round", "Identity"]), within)
    table = g.weight([count, *g.pick([[], [g.size()]])], g.pick([np.float32, np.float32, np.int64]))
    return g.node("Gather", table, g.cast(whole, g.pick([np.int64, np.int32])))


def shifted_indices(g, x):
    """Fed indices that go through arithmetic first, as lengths and token ids do."""
    axis = g.pick(range(x.rank))
    size, shape = x.sizes[axis], g.pick([(), (1,), (g.size(),), x.shape[:1], (g.size(), 2)])
    fed = g.input(shape, np.int64, lambda values: np.abs(values) % max(size, 1))
    way = g.pick(["back", "reversed", "wrapped", "limited", "chosen"])
    if way == "back":
        places = g.node("Sub", fed, g.constant(1))
    elif way == "reversed":
        places = g.node("Sub", g.constant(size - 1), fed)
    elif way == "wrapped":
        places = g.node("Mod", g.node("Mul", fed, g.constant(g.pick([3, -2]))), g.constant(size))
    elif way == "limited":
        places = g.node("Min", g.node("Add", fed, g.constant(1)), g.constant(size - 1))
    else:
        places = g.node("Where", g.node("Equal", fed, g.constant(0)), g.constant(size - 1), fed)
    return g.node("Gather", x, places, axis=axis)


PATTERNS = [best_entries, best_entries, peak_position, binned, shifted_indices, shifted_indices]
