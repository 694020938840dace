"""Runs of nodes that an importer's optimiser fuses or removes, with their near misses."""

import math

import numpy as np

from benchmarks.op_graphs.forms import FORMS
from benchmarks.op_graphs.forms.movement import factors
from benchmarks.op_graphs.maker import Unfit
from benchmarks.op_graphs.values import not_zero

ACTIVATIONS = ["Relu", "Relu", "Tanh", "Sigmoid", "Neg", "Sqrt", "Exp", "Log", "Abs", "Softplus"]
ACTIVATIONS += ["LeakyRelu", "Elu", "Clip", "Softmax"]


def layer(g, op, x):
    if x.rank not in FORMS[op].ranks:
        raise Unfit
    outputs = FORMS[op].add(g, op, x)
    return g.value(outputs if isinstance(outputs, str) else outputs[0])


def number(g, value):
    return g.constant(np.full(g.pick([(), (), (), (1,)]), value), np.float32)


def plain_layer(g, x):
    """A Conv or Gemm as exporters write it."""
    if x.rank not in (2, 3, 4, 5):
        raise Unfit
    width = g.size()
    if x.rank == 2:
        return g.value(
            g.node("Gemm", x, g.weight((width, x.sizes[1])), g.weight([width]), transB=1)
        )
    kernel = [g.pick([1, 3])] * (x.rank - 2)
    weights, pads = g.weight((width, x.sizes[1], *kernel)), [size // 2 for size in kernel * 2]
    return g.value(g.node("Conv", x, weights, g.weight([width]), kernel_shape=kernel, pads=pads))


def with_constant(g, x):
    op = g.pick(["Add", "Sub", "Mul", "Div"])
    operands = [x, g.weight(g.broadcast_shape(x.shape), x.dtype, not_zero)]
    return g.value(g.node(op, *g.pick([operands, operands, operands[::-1]])))


def linear_run(g, x):
    """Linear layers in a row. One in the middle may be an output too."""
    seen = []
    for _ in range(g.between(2, 4)):
        product = "Gemm" if x.rank == 2 else "Conv"
        op = g.pick([product, "MatMul", "BatchNormalization", "plain", *["constant"] * 4])
        if op in FORMS:
            x = layer(g, op, x)
        else:
            x = plain_layer(g, x) if op == "plain" else with_constant(g, x)
        seen.append(x.name)
    return [x.name, g.pick(seen[:-1])] if g.chance(0.2) else x.name


def scalar_run(g, x):
    if g.chance(0.3):
        x = g.input(x.shape, g.pick([np.int32, np.int64]))
    y = x
    for _ in range(g.between(2, 4)):
        op, scalar = g.pick(["Add", "Sub", "Mul", "Div"]), g.constant(g.pick([1, 2, -3]), x.dtype)
        y = g.node(op, scalar, y) if op != "Div" and g.chance(0.3) else g.node(op, y, scalar)
    return y


def activated(g, x):
    before = g.pick([plain_layer, plain_layer, with_constant])(g, x)
    after = layer(g, g.pick(ACTIVATIONS), before)
    if g.chance(0.3):
        after = g.pick([plain_layer, with_constant])(g, after)
    return g.pick([after.name, after.name, [after.name, before.name]])


def dense(g, x):
    product = g.value(g.node("MatMul", x, g.weight((x.sizes[-1], g.size()))))
    shape = g.pick([product.shape[-1:], g.broadcast_shape(product.shape)])
    operands = [product, g.operand(shape, live=0.15)]
    return g.node(g.pick(["Add", "Add", "Sub"]), *g.pick([operands, operands[::-1]]))


def flattened_into_dense(g, x):
    y = plain_layer(g, x)
    rows = g.pick([g.node("Flatten", y), g.node("Reshape", y, shape=[0, -1])])
    if g.chance(0.5):
        rows = g.node("Concat", rows, g.input((x.shape[0], g.size()), np.float32), axis=1)
    return plain_layer(g, g.value(rows)).name


def transposes(g, x):
    for _ in range(g.between(2, 3)):
        x = layer(g, "Transpose", x)
        if g.chance(0.3):
            x = g.value(g.node("Relu", x))
    return x.name


def channels_last(g, x):
    """Layers between the Transposes that a converter from TensorFlow leaves."""
    inner = list(range(1, x.rank - 1))
    y = plain_layer(g, g.value(g.node("Transpose", x, perm=[0, x.rank - 1, *inner])))
    y = g.value(g.node("Transpose", y, perm=[0, *(axis + 1 for axis in inner), 1]))
    ops = ["Add", "Concat", "Identity", "Mul", "Pad", "ReduceMean", "Reshape", "Slice", "Softmax"]
    return layer(g, g.pick(ops), y).name


def shape_gather_reshape(g, x):
    order = g.pick([[0, *range(2, x.rank), 1], g.rng.permutation(x.rank).tolist()])
    return g.node("Reshape", x, g.node("Gather", g.node("Shape", x), g.constant(order)))


def reshapes(g, x):
    for _ in range(2):
        shape = [0, *factors(g, math.prod(x.sizes[1:]), g.between(1, 4))]
        x = g.value(g.node("Reshape", x, shape=shape))
        x = layer(g, g.pick(["Transpose", "Identity", "Flatten", "Unsqueeze"]), x)
    return x.name


def twins(g, x):
    """The same op twice on one tensor, which differs at most in its attributes or constants."""
    op = g.pick(["LeakyRelu", "Softmax", "Clip", "ReduceSum", "Transpose", "Mul", "Slice", "Pad"])
    return [layer(g, op, x).name for _ in range(2)]


def no_op(g, x):
    ones = [1] * x.rank
    op, settings = g.pick(
        [
            ("Concat", {"axis": g.axis(x.rank)}),
            ("Transpose", {"perm": list(range(x.rank))}),
            ("Reshape", {"shape": [0] * x.rank}),
            ("Expand", {"shape": g.pick([ones, [1], [1, *ones]])}),
            ("Tile", {"repeats": ones}),
            ("Pad", {"pads": [0] * 2 * x.rank}),
            ("Slice", {"starts": [0], "ends": [2**31 - 1], "axes": [g.axis(x.rank)]}),
            ("Cast", {"to": 1}),
            ("Identity", {}),
        ]
    )
    y = g.node(op, x, **settings)
    return g.pick([y, g.node("Relu", y), [y, g.node("Identity", y)]])


def swish(g, x):
    gate = g.node("Sigmoid", g.pick([x, x, x, g.node("Neg", x)]))
    return g.node("Mul", *g.pick([(x, gate), (gate, x)]))


def gelu(g, x):
    if g.chance(0.5):
        curve = g.node("Erf", g.node("Div", x, number(g, g.pick([2**0.5, 2**0.5, 1.5]))))
    else:
        cube = g.node("Mul", g.node("Pow", x, number(g, 3)), number(g, 0.044715))
        curve = g.node("Tanh", g.node("Mul", g.node("Add", x, cube), number(g, (2 / np.pi) ** 0.5)))
    gate, half = g.node("Add", curve, number(g, 1)), number(g, g.pick([0.5, 0.5, 0.6]))
    first, second = g.pick([(gate, half), (half, gate)])
    return g.node("Mul", g.node("Mul", x, first), second)


def normalised(g, x):
    """LayerNormalization and RMSNormalization, spelt out."""
    axes = g.pick([[-1], [-1], [x.rank - 1], g.axes(x.rank)])
    scale, bias = (
        g.operand(g.pick([x.shape[-1:], g.broadcast_shape(x.shape)]), live=0.1) for _ in range(2)
    )
    is_centred = g.chance(0.6)
    y = g.node("Sub", x, g.node("ReduceMean", x, axes=axes)) if is_centred else x
    variance = g.node("ReduceMean", g.node("Pow", y, number(g, 2)), axes=axes)
    spread = g.node("Sqrt", g.node("Add", variance, number(g, g.pick([1e-5, 0.1]))))
    if is_centred:
        return g.node("Add", g.node("Mul", g.node("Div", y, spread), scale), bias)
    inverse = g.node("Div", number(g, 1), spread) if g.chance(0.5) else g.node("Reciprocal", spread)
    return g.node("Mul", *g.pick([(scale, y := g.node("Mul", y, inverse)), (y, scale)]))


def rounded_quotient(g, x):
    quotient = g.node("Div", x, g.operand(g.broadcast_shape(x.shape), domain=not_zero))
    if g.chance(0.5):
        return g.node("Floor", quotient)
    return g.cast(g.cast(quotient, g.pick([np.int32, np.int64])), np.float32)


def two_in_one(g, x):
    if g.chance(0.5):
        return g.node("Reciprocal", g.node("Sqrt", g.node("Abs", x)))
    return g.node("Not", layer(g, "Equal", g.input(x.shape, g.element_type("Equal"))))


def padded_window(g, x):
    return layer(g, g.pick(["Conv", "MaxPool", "AveragePool"]), layer(g, "Pad", x)).name


PATTERNS = [
    *[linear_run] * 5,
    *(scalar_run, activated, activated, dense, dense, flattened_into_dense, transposes),
    *(channels_last, channels_last, shape_gather_reshape, reshapes, twins, no_op),
    *(swish, gelu, normalised, normalised, rounded_quotient, two_in_one, padded_window),
]
