"""Ops that make values from shapes, from constants or at random."""

import numpy as np
from onnx import numpy_helper

from benchmarks.op_graphs.forms.table import RANKS, form
from benchmarks.op_graphs.maker import type_code
from benchmarks.op_graphs.values import numbers


def joined(g, x, made, dtype=np.float32):
    """What was made, as an output of its own or in arithmetic with `x`."""
    if g.chance(0.25):
        return [made, g.node("Neg", x)]
    return g.node(g.pick(["Add", "Mul"]), x, made if dtype == x.dtype else g.cast(made, x.dtype))


def fixed_sizes(shape):
    return [size if isinstance(size, int) else 1 for size in shape]


@form("Constant", operand=None)
def constant(g, op, x):
    if g.opset >= 12 and g.chance(0.6):
        dtype, kind = g.pick([(np.float32, "float"), (np.int64, "int")])
        shape = g.pick([(), fixed_sizes(x.shape[-1:])])
        name = f"value_{kind}s" if shape else f"value_{kind}"
        return joined(g, x, g.node(op, **{name: numbers(g.rng, shape, dtype)}), dtype)
    dtype = g.element_type("Identity")
    value = numbers(g.rng, fixed_sizes(g.broadcast_shape(x.shape)), dtype)
    return joined(g, x, g.node(op, value=numpy_helper.from_array(value)), dtype)


@form("ConstantOfShape", operand=None)
def filled(g, op, x):
    dtype = g.pick([np.float32, np.float32, np.int64, np.int32, bool])
    fill = numpy_helper.from_array(numbers(g.rng, [1], dtype))
    shape = g.node("Shape", x) if g.chance(0.6) else fixed_sizes(g.broadcast_shape(x.shape))
    value = g.maybe(fill) if dtype is np.float32 else fill
    return joined(g, x, g.node(op, input=shape, value=value), dtype)


@form("Shape Size")
def measured(g, op, x):
    start, end = (g.between(-x.rank - 1, x.rank + 1) if g.chance(0.3) else None for _ in range(2))
    sizes = g.node(op, x, start=start, end=end)
    if g.chance(0.4):
        return sizes
    size = sizes if op == "Size" else g.node("Gather", sizes, g.constant(g.pick([0, -1, [0]])))
    return g.node(g.pick(["Add", "Mul"]), x, g.cast(size, x.dtype))


@form("Range", RANKS, operand=None)
def counted(g, op, x):
    if g.chance(0.5):
        size = g.node("Gather", g.node("Shape", x), g.constant(x.rank - 1))
        return joined(g, x, g.node(op, start=0, limit=size, delta=1), np.int64)
    dtype = g.element_type(op)
    start, delta = g.between(-3, 3), g.pick([1, 2, -1, -3, *([0.5] if dtype.kind == "f" else [])])
    ends = {"start": start, "limit": start + delta * x.sizes[-1], "delta": delta}
    return joined(g, x, g.node(op, **{k: np.array(v, dtype) for k, v in ends.items()}), dtype)


def _distribution(g) -> dict:
    normal = {"mean": g.maybe(0.0, 20.0), "scale": g.maybe(1.0, 0.01, 30.0)}
    uniform = {"low": g.maybe(0.0, -20.0), "high": g.maybe(1.0, 0.01, 30.0)}
    return {"seed": g.maybe(0.0, 7.0), "dtype": g.maybe(type_code(np.float32)), **normal, **uniform}


@form("RandomNormal RandomUniform", RANKS, operand=None)
def noise(g, op, x):
    shape = fixed_sizes(g.pick([x.shape, g.broadcast_shape(x.shape)]))
    return joined(g, x, g.node(op, shape=shape, **_distribution(g)))


@form("RandomNormalLike RandomUniformLike", operand=None)
def noise_like(g, op, x):
    like = x if g.chance(0.8) else g.weight(x.shape)
    return joined(g, x, g.node(op, like, **_distribution(g)))


@form("Bernoulli", domain=lambda values: np.abs(np.tanh(values)))
def coin(g, op, x):
    dtype = g.maybe(*map(type_code, [np.float32, np.int64, bool]))
    return g.node(op, x, seed=g.maybe(7.0), dtype=dtype)


@form("Multinomial", [2])
def classes(g, op, x):
    dtype = g.maybe(type_code(np.int32), type_code(np.int64))
    return g.node(op, x, sample_size=g.maybe(1, 3, 20), seed=g.maybe(7.0), dtype=dtype)
