"""A MaxPool that also tells where each maximum lies."""

import math

import numpy as np

from surgery.core.graph import Array, Node
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder, Declined, Results, blocks, known
from surgery.rewrite.windows import Window
from surgery.transforms.lower.decompositions.table import decomposition


@decomposition("MaxPool")
def max_pool_with_indices(node: Node, b: Builder) -> Results:
    """Each window is gathered, and an ArgMax picks from a table of its entries' indices."""
    if not known.is_used(node, 1, b.program):
        raise Declined("there is no exact form in other ops")
    x = node.inputs[0]
    sizes, counts = known.sizes_of(x, 2), known.sizes_of(node.outputs[0], 2)
    taps, area = _taps(Window.of(node), sizes, counts), math.prod(sizes)
    b.assume(x, FINITE)
    windows = b.op("Gather", b.op("Reshape", x, [0, 0, area]), taps, axis=2)
    by_columns = np.arange(area).reshape(sizes[::-1]).T.ravel()
    table = by_columns[taps] if node.attrs.get("storage_order") else taps
    row_starts = np.arange(0, taps.size, taps.shape[1])
    best = b.op("Add", b.op("ArgMax", windows, axis=3, keepdims=0), row_starts)
    planes = b.op("Mul", blocks.positions(b, best, 0), blocks.length(b, x, 1))
    offsets = b.op("Mul", b.op("Add", planes, blocks.positions(b, best, 1)), area)
    indices = b.op("Add", b.op("Gather", table.ravel(), best), offsets)
    maxima = b.reduce("ReduceMax", windows, [3], keepdims=False)
    return [b.op("Reshape", result, [0, 0, *counts]) for result in (maxima, indices)]


def _taps(window: Window, sizes: list[int], counts: list[int]) -> Array:
    """A row of flat indices for each window. A tap in the padding repeats the first real one."""

    def column(values: list[int]) -> Array:
        return np.reshape(values, (-1, 1, 1))

    rank = len(sizes)
    starts = np.indices(counts).reshape(rank, -1, 1) * column(window.strides)
    steps = np.indices(window.kernel).reshape(rank, 1, -1) * column(window.dilations)
    points = starts + steps - column(window.pads()[:rank])
    real = ((points >= 0) & (points < column(sizes))).all(axis=0)
    if not real.size or not real.any(axis=1).all():
        raise Declined("one of its windows holds only padding")
    flat = np.ravel_multi_index(tuple(points), sizes, mode="clip")
    return np.where(real, flat, np.take_along_axis(flat, real.argmax(axis=1)[:, None], 1))
