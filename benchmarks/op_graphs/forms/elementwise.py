"""Ops that work on each element, with broadcasting."""

import numpy as np

from benchmarks.op_graphs.forms.table import form
from benchmarks.op_graphs.maker import type_code
from benchmarks.op_graphs.values import not_zero, positive, unchanged, with_specials

CAST_TYPES = ["float32", "int64", "int32", "bool"] * 3 + ["float16", "float64", "uint8", "int8"]
CAST_TYPES += ["int16", "uint32"]


@form("Abs Asinh Atan BitwiseNot Ceil Cos Cosh Erf Exp Floor HardSwish Identity Mish Neg Not")
@form("Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh")
@form("Log Sqrt", domain=positive)
@form("Reciprocal", domain=not_zero)
@form("Acos Asin Atanh", domain=np.tanh)
@form("Acosh", domain=lambda values: 1 + np.abs(values))
@form("IsNaN", domain=with_specials)
def unary(g, op, x):
    return g.node(op, x)


@form("IsInf", domain=with_specials)
def is_infinite(g, op, x):
    return g.node(op, x, detect_negative=g.maybe(0, 1), detect_positive=g.maybe(0, 1))


@form("Gelu")
def gelu(g, op, x):
    return g.node(op, x, approximate=g.maybe("none", "tanh"))


@form("Celu Elu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu")
def activation(g, op, x):
    settings = {name: g.maybe(0.1, 0.5, 1.0, 2.5, -0.7, 0.0) for name in ("beta", "gamma", "bias")}
    slopes = [0.1, 1 / 6, 1.0, 2.5, -0.7] + ([] if op == "Celu" else [0.0])
    return g.node(op, x, alpha=g.maybe(*slopes), lambd=g.maybe(0.0, 0.3, 1.5), **settings)


def partner(g, x, domain=unchanged):
    """A second operand: the tensor itself, a neutral or extreme constant, or any other."""
    if domain is unchanged and g.chance(0.07):
        return x
    shape = g.broadcast_shape(x.shape)
    if g.chance(0.12):
        extremes = [-np.inf, np.inf, np.finfo(x.dtype).min, 1e-7] if x.dtype.kind == "f" else []
        fill = np.array(g.pick([0, 1, 1, 2, -1, *extremes])).astype(x.dtype)
        return g.weight(shape, x.dtype, lambda values: domain(np.full_like(values, fill)))
    return g.operand(shape, x.dtype, domain)


@form("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual")
@form("Mul Or Sub Xor")
def binary(g, op, x):
    operands = [x, partner(g, x)]
    return g.node(op, *g.pick([operands, operands, operands[::-1]]))


@form("Div Mod")
def division(g, op, x):
    operands = [x, partner(g, x, not_zero)]
    if x.dtype.kind != "f":
        return g.node(op, *operands, fmod=g.maybe(0, 1))
    return g.node(op, *g.pick([operands, operands, operands[::-1]]), fmod=1)


@form("Pow")
def power(g, op, x):
    shape = g.broadcast_shape(x.shape)
    dtype = g.pick([x.dtype, x.dtype, g.element_type(op, 1)])
    if x.dtype.kind != "f" or dtype.kind != "f":
        return g.node(op, x, g.operand(shape, dtype, lambda values: np.abs(values) // 1 % 4))
    if g.chance(0.5):
        return g.node(op, x, g.constant(g.pick([2, 2, 3, 0.5, -1, -0.5, 1, 0, -2, 1.5]), dtype))
    if g.chance(0.3):
        return g.node(op, g.operand(shape, x.dtype, positive), x)
    return g.node(op, x, g.operand(shape, dtype))


@form("Max Mean Min Sum")
def variadic(g, op, x):
    operands = [x, *(partner(g, x) for _ in range(g.pick([0, 1, 1, 1, 2, 3])))]
    g.rng.shuffle(operands)
    return g.node(op, *operands)


@form("PRelu")
def leaky(g, op, x):
    return g.node(op, x, g.operand(g.broadcast_shape(x.shape, may_grow=False), x.dtype, live=0.2))


@form("Where", operand=1)
def choice(g, op, x):
    if x.dtype.kind != "b" and g.chance(0.4):
        mask = g.node(g.pick(["Greater", "Less"]), x, partner(g, x))
    else:
        mask = g.operand(g.broadcast_shape(x.shape), bool, live=0.7)
    branches = [x, partner(g, x)]
    return g.node(op, mask, *g.pick([branches, branches[::-1]]))


@form("Clip")
def clip(g, op, x):
    low, high = g.pick([(0, 6), (-1, 1), (-0.5, 0.25), (1, 3), (0, 0), (2, 1), (-3, -1)])
    if x.dtype.kind == "f" and g.chance(0.1):
        low, high = g.pick([(low, np.inf), (-np.inf, high)])
    bounds = {"min": low, "max": high}
    kept = g.pick([["min", "max"]] * 4 + [["min"], ["max"], []])
    return g.node(op, x, **{key: np.array(bounds[key]).astype(x.dtype) for key in kept})


@form("Cast")
def cast(g, op, x):
    return g.node(op, x, to=type_code(g.pick(CAST_TYPES)))


@form("CastLike")
def cast_like(g, op, x):
    return g.node(op, x, g.operand(g.pick([(), (2,)]), g.pick(CAST_TYPES)))


@form("Dropout")
def dropout(g, op, x):
    ratio = g.maybe(np.array(0.3, np.float32), np.array(0, np.float32))
    training = g.constant(g.chance(0.2), bool) if g.opset >= 12 and g.chance(0.3) else None
    has_mask = g.opset >= 12 and g.chance(0.2)
    return g.node(op, x, ratio=ratio, training_mode=training, outputs=1 + has_mask)
