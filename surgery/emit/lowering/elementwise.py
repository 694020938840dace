"""Ops that compute each entry on its own. Most activations have no rule, and are decomposed."""

import functools
import math
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import is_float
from surgery.core.graph.ops import CASTS
from surgery.core.graph.weights import numpy_dtype
from surgery.emit.lowering.rules import Op, lowers
from surgery.emit.lowering.values import Value, binary, kind_of, unary, where
from surgery.emit.lowering.wrapping import wrapped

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


def _modulo(a: Value, b: Value, fmod: int = 0) -> Value:
    """The result has the sign of `b`, or with `fmod` that of `a`."""
    if a.kind == "int" and not fmod:
        return binary("remainder", a, b)
    rest = binary("c_remainder", a, b)
    opposed = binary("less", where(binary("less", b, 0), -rest, rest), 0)
    return rest if fmod else where(opposed, rest + b, rest)


FORMULAS: dict[str, Any] = {
    "Abs": absolute,
    "Identity": lambda x: x,
    "IsNaN": lambda x: is_zero(binary("equal", x, x)),
    "Mod": _modulo,
    "Neg": lambda x: -x,
    "Not": is_zero,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: binary("maximum", x, 0),
    "Where": where,
}


@lowers(*BINARY)
def _binary(op: Op) -> Value:
    if "axis" in op.attrs:
        raise SurgeryError("it broadcasts as opsets before 7 did")
    if op.name == "Mul" and op.node.outputs[0].dtype == np.uint16:
        # The whole product may not fit 32 bits. With one factor signed it does, and wraps alike.
        return op.inputs[0] * wrapped(op.inputs[1], np.dtype(np.int16))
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
    return binary("power", base.cast(kind), exponent.cast(kind)).cast(base.kind)


@lowers("Clip")
def _clip(op: Op) -> Value:
    x = op.inputs[0]
    for function, limit in (("maximum", op.operand(1, "min")), ("minimum", op.operand(2, "max"))):
        if limit:
            x = binary(function, x, limit)
    return x


@lowers("IsInf")
def _is_inf(op: Op) -> Value:
    x = op.inputs[0]
    above = binary("equal", x, math.inf) * op.attrs.get("detect_positive", 1)
    return above + binary("equal", x, -math.inf) * op.attrs.get("detect_negative", 1)


@lowers(*CASTS)
def _cast(op: Op) -> Value:
    x, source = op.inputs[0], op.node.inputs[0].dtype
    dtype = numpy_dtype(op.attrs["to"]) if op.name == "Cast" else op.node.inputs[1].dtype
    if dtype == np.bool_:
        return x if source == np.bool_ else is_zero(is_zero(x))
    if dtype is not None and dtype != source and is_float(dtype) and dtype.itemsize == 1:
        raise SurgeryError(f"it rounds to {dtype}")
    return x.cast(kind_of(dtype))
