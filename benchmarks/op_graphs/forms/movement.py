"""Ops that rearrange, cut or repeat a tensor."""

import math

import numpy as np

from benchmarks.op_graphs.forms.table import MATRICES, RANKS, form

FAR = [2**63 - 1, 2**31 - 1, 1000]


def factors(g, count, rank):
    """`rank` sizes whose product is `count`."""
    sizes = []
    for _ in range(rank - 1):
        sizes.append(g.pick(size for size in range(1, count + 1) if count % size == 0))
        count //= sizes[-1]
    return g.rng.permutation([*sizes, count]).tolist()


@form("Reshape")
def reshape(g, op, x):
    if x.sizes == x.shape and g.chance(0.4):
        count = math.prod(x.sizes)
        target = factors(g, count, g.pick(RANKS)) if count else [0, g.size()]
        if count == 1 and g.chance(0.3):
            return g.node(op, x, shape=[])
        if count and g.chance(0.4):
            target[g.pick(range(len(target)))] = -1
        return g.node(op, x, shape=target, allowzero=g.maybe(0, 1))
    rest = list(x.sizes[1:])
    shuffled = g.rng.permutation(rest).tolist()
    target = g.pick([factors(g, math.prod(rest), g.between(1, 4)), shuffled, [math.prod(rest)]])
    if x.rank and g.chance(0.3):
        batch = g.node("Gather", g.node("Shape", x), g.constant(0))
        first = g.node("Unsqueeze", batch, axes=[0])
        return g.node(op, x, g.node("Concat", first, g.constant(target), axis=0))
    return g.node(op, x, shape=g.pick([[0, *target], [-1, *target], [0, *target[1:], -1], [-1]]))


@form("Flatten")
def flatten(g, op, x):
    return g.node(op, x, axis=g.maybe(g.between(-x.rank, x.rank)))


@form("Squeeze", RANKS)
def squeeze(g, op, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if g.chance(0.2):
        return g.node(op, x)
    axes = [ones[place] for place in g.axes(len(ones))]
    return g.node(op, x, axes=[g.spelt(axis, x.rank) for axis in axes])


@form("Unsqueeze")
def unsqueeze(g, op, x):
    count = g.pick([1, 1, 1, 2, 3])
    axes = g.rng.permutation(x.rank + count)[:count].tolist()
    return g.node(op, x, axes=[g.spelt(axis, x.rank + count) for axis in axes])


@form("Transpose", RANKS)
def transpose(g, op, x):
    order = g.pick([g.rng.permutation(x.rank), [0, *g.rng.permutation(x.rank - 1) + 1]])
    return g.node(op, x, perm=list(map(int, order)) if g.chance(0.9) else None)


@form("Concat", RANKS)
def concat(g, op, x):
    axis, parts = g.axis(x.rank), [x]
    for _ in range(g.pick([0, 1, 1, 1, 1, 2, 3])):
        shape = list(x.shape)
        shape[axis] = 0 if g.chance(0.08) else g.size()
        is_fixed = all(isinstance(size, int) for size in shape)
        parts.append(x if g.chance(0.2) else g.operand(shape, x.dtype, live=0.5 if is_fixed else 1))
    g.rng.shuffle(parts)
    return g.node(op, *parts, axis=axis)


@form("Split", RANKS)
def split(g, op, x):
    axis, count = g.axis(x.rank) if g.chance(0.85) else None, g.pick([1, 2, 2, 2, 3, 4])
    if g.chance(0.35):
        return g.node(op, x, axis=axis, num_outputs=count, outputs=count)
    size = x.sizes[axis or 0]
    ends = g.rng.choice(np.arange(1, size + count), count - 1, replace=size < count)
    sizes = np.diff([0, *sorted(ends % (size + 1)), size]).tolist()
    return g.node(op, x, axis=axis, split=sizes, outputs=count)


@form("Slice", RANKS)
def sliced(g, op, x):
    axes = g.axes(x.rank) if g.chance(0.85) else None
    spans = [_span(g, x.sizes[axis]) for axis in axes or range(x.rank)]
    starts, ends, steps = map(list, zip(*spans, strict=True))
    if set(steps) == {1} and g.chance(0.5):
        steps = None
    settings = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    dtype = np.int32 if max(map(abs, ends)) < 2**31 and g.chance(0.15) else np.int64
    return g.node(op, x, **{key: np.array(v, dtype) for key, v in settings.items() if v})


def _span(g, size):
    if g.chance(0.05):
        return g.between(-size - 2, size + 2), g.between(-size - 2, size + 2), 1
    step = g.pick([1, 1, 1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1
    first = g.between(0, size - 1)
    last = g.between(first, size - 1)
    if step > 0:
        end = g.pick([last + 1, last + 1 - size or size, g.pick(FAR)])
        return g.pick([first, first - size, 0]), end, step
    return g.pick([last, last - size, -1]), g.pick([first - 1 - size, -g.pick(FAR)]), step


@form("Expand")
def expand(g, op, x):
    if g.chance(0.25):
        return g.node(op, g.operand(g.broadcast_shape(x.shape), x.dtype), g.node("Shape", x))
    wider = [g.size() if size == 1 else size for size in x.shape]
    shape = g.pick([wider, g.broadcast_shape(wider), [g.size(), *wider]])
    return g.node(op, x, shape=[size if isinstance(size, int) else 1 for size in shape])


@form("Tile", RANKS)
def tile(g, op, x):
    repeats = [0 if g.chance(0.01) else g.pick([1, 1, 2, 3]) for _ in x.shape]
    return g.node(op, x, repeats=repeats)


@form("Pad", RANKS)
def pad(g, op, x):
    mode = g.maybe("constant", "reflect", "edge", *(["wrap"] if g.opset >= 19 else []))
    axes = g.axes(x.rank) if g.opset >= 18 and g.chance(0.3) else None
    first = g.pick([0, 1, 2, 2]) if axes is None and x.rank > 2 else 0
    lowest = -1 if g.chance(0.15) else 0
    sizes = [x.sizes[axis] for axis in axes or range(x.rank)]
    most = [min(3, size - 1) if mode == "reflect" else 3 for size in sizes]
    pads = [
        g.between(lowest, limit) if axis >= first else 0
        for _ in range(2)
        for axis, limit in enumerate(most)
    ]
    fill = g.maybe(*np.array([0, 1.5, -2]).astype(x.dtype))
    fill = None if fill is None else np.array(fill)
    return g.node(op, x, pads=pads, mode=mode, value=fill, constant_value=fill, axes=axes)


@form("DepthToSpace SpaceToDepth", [4])
def blocks(g, op, x):
    sizes = [
        size
        for size in (2, 3, 4)
        if (
            x.sizes[1] % size**2 == 0
            if op == "DepthToSpace"
            else math.gcd(*x.sizes[2:]) % size == 0
        )
    ]
    size = 1 if g.chance(0.02) else g.pick(sizes)
    return g.node(op, x, blocksize=size, mode=g.maybe("DCR", "CRD"))


@form("Trilu", MATRICES)
def triangle(g, op, x):
    return g.node(op, x, k=g.maybe(0, 1, -1, 2, -9), upper=g.maybe(0, 1))
