"""Ops that compute each entry on its own."""

import functools
import math
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph.weights import numpy_dtype
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Value, binary, cast, clip, kind_of, unary, where

BINARY = {
    "Add": "add",
    "And": "bit_and",
    "BitwiseAnd": "bit_and",
    "BitwiseOr": "bit_or",
    "BitwiseXor": "bit_xor",
    "Div": "divide",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_or_equal",
    "Less": "less",
    "LessOrEqual": "less_or_equal",
    "Max": "maximum",
    "Min": "minimum",
    "Mul": "multiply",
    "Or": "bit_or",
    "Sub": "subtract",
    "Sum": "add",
    "Xor": "bit_xor",
}
UNARY = {
    "Atan": "arctangent",
    "Ceil": "round_up",
    "Cos": "cosine",
    "Erf": "error_function",
    "Exp": "exponential",
    "Floor": "round_down",
    "Log": "logarithm",
    "Round": "round_even",
    "Sigmoid": "sigmoid",
    "Sin": "sine",
    "Sqrt": "square_root",
    "Tanh": "hyperbolic_tangent",
}


def absolute(x: Value) -> Value:
    return unary("absolute", x, x.kind)


def is_zero(x: Value) -> Value:
    return binary("equal", x, 0)


def _softplus(x: Value) -> Value:
    return binary("maximum", x, 0) + unary("logarithm", unary("exponential", -absolute(x)) + 1)


def _elu(x: Value, alpha: float) -> Value:
    return where(binary("less", x, 0), (unary("exponential", x) - 1) * alpha, x)


def _modulo(a: Value, b: Value, fmod: int = 0) -> Value:
    """The result has the sign of `b`, or with `fmod` that of `a`."""
    if a.kind == "int" and not fmod:
        return binary("remainder", a, b)
    rest = binary("c_remainder", a, b)
    opposed = binary("less", where(binary("less", b, 0), -rest, rest), 0)
    return rest if fmod else where(opposed, rest + b, rest)


FORMULAS: dict[str, Any] = {
    "Abs": absolute,
    "Elu": lambda x, alpha=1.0: _elu(x, alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: clip(x * alpha + beta, 0, 1),
    "HardSwish": lambda x: x * clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda x: x,
    "IsNaN": lambda x: is_zero(binary("equal", x, x)),
    "LeakyRelu": lambda x, alpha=0.01: where(binary("less", x, 0), x * alpha, x),
    "Mean": lambda *parts: sum(parts[1:], parts[0]) / len(parts),
    "Mish": lambda x: x * unary("hyperbolic_tangent", _softplus(x)),
    "Mod": _modulo,
    "Neg": lambda x: -x,
    "Not": is_zero,
    "PRelu": lambda x, slope: where(binary("less", x, 0), x * slope, x),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: binary("maximum", x, 0),
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: _elu(x, alpha) * gamma,
    "Sign": lambda x: cast(binary("greater", x, 0) - binary("less", x, 0), x.kind),
    "Softplus": _softplus,
    "Softsign": lambda x: x / (absolute(x) + 1),
    "Tan": lambda x: unary("sine", x) / unary("cosine", x),
    "ThresholdedRelu": lambda x, alpha=1.0: where(binary("greater", x, alpha), x, 0),
    "Where": where,
}


@lowers(*BINARY)
def _binary(op: Op) -> Value:
    if "axis" in op.attrs:
        raise SurgeryError("it broadcasts as opsets before 7 did")
    return functools.reduce(functools.partial(binary, BINARY[op.name]), op.inputs)


@lowers(*UNARY)
def _unary(op: Op) -> Value:
    return unary(UNARY[op.name], op.inputs[0])


@lowers(*FORMULAS)
def _formula(op: Op) -> Value:
    attributes = {name: op.attrs[name] for name in op.attrs if name != "consumed_inputs"}
    return FORMULAS[op.name](*op.inputs, **attributes)


@lowers("Pow")
def _power(op: Op) -> Value:
    base, exponent = op.inputs
    kind = base.kind if base.kind == exponent.kind else "float"
    return cast(binary("power", cast(base, kind), cast(exponent, kind)), base.kind)


@lowers("Clip")
def _clip(op: Op) -> Value:
    x = op.inputs[0]
    for function, limit in (("maximum", op.operand(1, "min")), ("minimum", op.operand(2, "max"))):
        x = binary(function, x, limit) if limit else x
    return x


@lowers("IsInf")
def _is_inf(op: Op) -> Value:
    above, below = (binary("equal", op.inputs[0], limit) for limit in (math.inf, -math.inf))
    return above * op.attrs.get("detect_positive", 1) + below * op.attrs.get("detect_negative", 1)


@lowers("Gelu")
def _gelu(op: Op) -> Value:
    x = op.inputs[0]
    if op.attrs.get("approximate") == "tanh":
        step = unary("hyperbolic_tangent", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi))
    else:
        step = unary("error_function", x / math.sqrt(2))
    return x * 0.5 * (step + 1)


@lowers("Cast", "CastLike")
def _cast(op: Op) -> Value:
    x, source = op.inputs[0], op.node.inputs[0].dtype
    dtype = numpy_dtype(op.attrs["to"]) if op.name == "Cast" else op.node.inputs[1].dtype
    if dtype == np.bool_:
        return x if source == np.bool_ else is_zero(is_zero(x))
    x = cast(x, kind_of(dtype))
    if dtype is None or x.kind == "float" or dtype.itemsize >= 4 or source == np.bool_:
        return x
    lowest, span = np.iinfo(dtype).min, 256**dtype.itemsize
    return binary("remainder", x - lowest, span) + lowest
