"""Elementwise functions as C expressions. They are read from the file of the kernels."""

import functools
import re
from collections.abc import Sequence

from surgery.emit.c.model.steps import CHOOSE
from surgery.emit.c.tail import kernel_library

DEFINITION = re.compile(r"^(FLOAT|INT)_FUNCTION\((\w+), (?:[fi], )?(.*)\)$", re.MULTILINE)
# The other functions of integers report a result that does not fit.
SAFE_FOR_INTEGERS = ("bit_", "equal", "greater", "less", "maximum", "minimum")
# libm's are several times slower on a microcontroller.
FASTER = {
    "hyperbolic_tangent_float": "hyperbolic_tangent(a)",
    "sigmoid_float": "sigmoid(a)",
    "to_float_int": "(float)a",
}
# Where the second operand is a number.
WITH_A_LIMIT = {"maximum_float": "a < b ? b : a", "minimum_float": "a > b ? b : a"}
POWERS = {"2.0f": "a * a", "3.0f": "a * a * a"}
NUMBER = re.compile(r"\(?-?\d[\d.e+-]*f?\)?")


@functools.cache
def _expressions() -> dict[str, str]:
    text = "".join(definition.text for definition in kernel_library().definitions)
    found = {
        name: expression
        for kind, name, expression in DEFINITION.findall(text)
        if kind == "FLOAT" or name.startswith(SAFE_FOR_INTEGERS)
    }
    return found | FASTER | {CHOOSE: "a ? b : c"}


def never_fails(function: str) -> bool:
    return function in _expressions()


def expression(function: str, operands: Sequence[str]) -> str:
    """Each operand is a name, an array's entry or a number."""
    template = _expressions()[function]
    if NUMBER.fullmatch(operands[-1]):
        template = WITH_A_LIMIT.get(function, template)
    if function == "power_float":
        template = POWERS.get(operands[1], template)
    return re.sub(r"\b[abc]\b", lambda name: operands["abc".index(name[0])], template)
