"""The values of a lowered graph: inputs, constants, and kernels applied to other values.

Every value holds either floats or integers; booleans are the integers 0 and 1. A kernel whose
arguments are all constant is evaluated at once.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array, DType, Shape, Tensor, is_float
from surgery.emit.kernels import numpy_kernels

Kind: TypeAlias = Literal["float", "int"]
ValueOrNumber: TypeAlias = "Value | float"
Argument: TypeAlias = "Value | Scalar | Function | float"

LARGEST_INT = 2**31 - 1
MOST_FOLDED_VALUES = 1024
COMPARING_FUNCTIONS = ("equal", "less", "less_or_equal", "greater", "greater_or_equal")
# Each entry of their result is one of their first argument's.
PICKING_KERNELS = ("gather", "reshape", "slice_axis", "squeeze", "transpose", "unsqueeze")
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


@dataclass(eq=False)
class Value:
    kind: Kind
    name: str = ""  # of the tensor that it stands for, if any
    shape: Shape | None = None  # where it is known
    data: Array | None = None  # set for a constant
    kernel: str = ""  # empty for an input, a constant, or what a branch or a loop writes
    arguments: tuple[Argument, ...] = ()
    scales: Array | None = None  # for weights that were int8: the step that each is a multiple of

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise SurgeryError(f'the rank of "{self.name}" is not known')
        return len(self.shape)

    def __add__(self, other: ValueOrNumber) -> "Value":
        return binary("add", self, other)

    def __sub__(self, other: ValueOrNumber) -> "Value":
        return binary("subtract", self, other)

    def __rsub__(self, other: float) -> "Value":
        return binary("subtract", other, self)

    def __mul__(self, other: ValueOrNumber) -> "Value":
        return binary("multiply", self, other)

    def __truediv__(self, other: ValueOrNumber) -> "Value":
        return binary("divide", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return binary("divide", other, self)

    def __neg__(self) -> "Value":
        return self * -1

    def clip(self, low: ValueOrNumber, high: ValueOrNumber) -> "Value":
        return binary("minimum", binary("maximum", self, low), high)

    def cast(self, kind: Kind) -> "Value":
        return self if self.kind == kind else unary(f"to_{kind}", self, kind)

    def sizes(self) -> "Value":
        if self.shape is not None and all(isinstance(size, int) for size in self.shape):
            return constant(self.shape, "int")
        return call("shape_of", self, kind="int")

    def size_along(self, axis: int) -> "Value":
        if self.shape and isinstance(self.shape[axis], int):
            return constant(self.shape[axis])
        return self.sizes().entry(axis)

    def entry(self, index: int) -> "Value":
        return call("gather", self, constant(index), 0)

    def reshape(self, shape: "Value | list[int]") -> "Value":
        sizes = shape if isinstance(shape, Value) else constant(shape, "int")
        return call("reshape", self, sizes, False)

    def squeeze(self, axes: list[int], like: "Value") -> "Value":
        """Several axes go from last to first, which needs the rank that `like` has."""
        if len(axes) > 1:
            axes = sorted({axis % like.rank for axis in axes}, reverse=True)
        x = self
        for axis in axes:
            x = call("squeeze", x, axis)
        return x

    def slice_axis(
        self,
        axis: int,
        start: ValueOrNumber = 0,
        end: ValueOrNumber = LARGEST_INT,
        step: ValueOrNumber = 1,
    ) -> "Value":
        bounds = (scalar(start), scalar(end), scalar(step))
        return self if bounds == (0, LARGEST_INT, 1) else call("slice_axis", self, axis, *bounds)

    def transpose(self, order: Sequence[int]) -> "Value":
        is_sorted = list(order) == sorted(order)
        return self if is_sorted else call("transpose", self, constant(order, "int"))

    def flip(self, axis: int) -> "Value":
        return self.slice_axis(axis, -1, -LARGEST_INT, -1)


@dataclass(frozen=True)
class Scalar:
    """The one entry of a computed value, passed to a kernel as a number."""

    value: Value


@dataclass(frozen=True)
class Function:
    """An elementwise function, by its name in the kernel files and the kind that it reads."""

    name: str
    kind: Kind


def kind_of(dtype: DType | None) -> Kind:
    if dtype is None or not (is_float(dtype) or dtype.kind in "biu"):
        lacking = "sequences, maps or untyped" if dtype is None else str(dtype)
        raise SurgeryError(
            f"host code has no {lacking.replace('object', 'string')} tensors",
            "give the model inputs and outputs that hold numbers",
        )
    return "float" if is_float(dtype) else "int"


def constant(contents: Any, kind: Kind | None = None) -> Value:
    """Integers saturate at 32 bits, which keeps the meaning of "to the end" and "no limit"."""
    data = np.asarray(contents)
    kind = kind or kind_of(data.dtype)
    if kind == "int":
        data = np.clip(data.astype(np.float64), -LARGEST_INT - 1, LARGEST_INT)
    with np.errstate(over="ignore"):
        data = np.asarray(data, np.float32 if kind == "float" else np.int64)
    return Value(kind, shape=data.shape, data=data)


def is_beyond_32_bits(value: Array) -> bool:
    if value.dtype.kind not in "iu" or not value.size:
        return False
    return int(value.max()) > LARGEST_INT or int(value.min()) < -LARGEST_INT - 1


def stored(tensor: Tensor, scales: Array | None = None) -> Value:
    """A large constant of one repeated number is expanded at run time."""
    value = constant(tensor.value)
    data, value.scales = value.data, scales
    if data is not None and data.size > MOST_FOLDED_VALUES and np.all(data == data.flat[0]):
        value = call("expand", constant(data.flat[0]), constant(data.shape))
    value.name, value.shape = tensor.name, tensor.shape
    return value


def call(kernel: str, *arguments: Argument, kind: Kind | None = None) -> Value:
    """The result has the kind of the first tensor among the arguments, unless `kind` is given."""
    kind = kind or next(a.kind for a in arguments if isinstance(a, Value))
    if all(value.data is not None for value in values_among(arguments)):
        # A failure is left for run time: it may lie in a branch that is never taken.
        with np.errstate(all="ignore"), suppress(ArithmeticError, IndexError, ValueError):
            if folded := _folded(kernel, arguments, kind):
                return folded
    return Value(kind, kernel=kernel, arguments=arguments)


def _folded(kernel: str, arguments: tuple[Argument, ...], kind: Kind) -> Value | None:
    """None if the result is large, and larger than what it is made of."""
    given: list[Any] = [a.data if isinstance(a, Value) else a for a in arguments]
    result, room = evaluate(kernel, given), sum(np.size(each) for each in given)
    if result.size > max(room, MOST_FOLDED_VALUES) or is_beyond_32_bits(result):
        return None
    folded, first = constant(result, kind), arguments[0]
    if kernel in PICKING_KERNELS and isinstance(first, Value) and first.scales is not None:
        folded.scales = evaluate(kernel, [first.scales, *given[1:]])
    return folded


def rearranged(weights: Value, move: Callable[[Array], Array]) -> Value:
    """A constant whose entries are in other places, perhaps with zeros between."""
    assert weights.data is not None
    moved = constant(move(weights.data))
    moved.scales = None if weights.scales is None else move(weights.scales)
    return moved


def evaluate(kernel: str, arguments: list[Any]) -> Array:
    given = [getattr(numpy_kernels, a.name) if isinstance(a, Function) else a for a in arguments]
    function = given.pop(0) if kernel in ("unary", "binary") else getattr(numpy_kernels, kernel)
    return np.asarray(function(*given))


def values_among(arguments: tuple[Argument, ...]) -> list[Value]:
    unwrapped = (a.value if isinstance(a, Scalar) else a for a in arguments)
    return [argument for argument in unwrapped if isinstance(argument, Value)]


def scalar(operand: ValueOrNumber) -> Argument:
    if not isinstance(operand, Value):
        return operand
    return Scalar(operand) if operand.data is None else operand.data.item()


def unary(name: str, x: Value, kind: Kind = "float") -> Value:
    return call("unary", Function(name, x.kind), x, kind=kind)


def binary(name: str, first: ValueOrNumber, second: ValueOrNumber) -> Value:
    a, b = _alike(first, second)
    if b.data is not None and b.data.ndim == 0 and b.data == NEUTRAL.get(name):
        return a
    kind: Kind = "int" if name in COMPARING_FUNCTIONS else a.kind
    return call("binary", Function(name, a.kind), a, b, kind=kind)


def where(condition: Value, first: ValueOrNumber, second: ValueOrNumber) -> Value:
    a, b = _alike(first, second)
    return call("where", condition, a, b, kind=a.kind)


def concat(axis: int, *parts: Value) -> Value:
    """The kernel joins up to four parts, so that C# needs no array of them."""
    while len(parts) > 1:
        parts = (call("concat", axis, *parts[:4]), *parts[4:])
    return parts[0]


def count_to(count: Value) -> Value:
    return call("count_to", scalar(count), kind="int")


def _alike(a: ValueOrNumber, b: ValueOrNumber) -> tuple[Value, Value]:
    """A plain number takes the kind of the other operand."""
    kind = next((operand.kind for operand in (a, b) if isinstance(operand, Value)), None)
    first, second = (x if isinstance(x, Value) else constant(x, kind) for x in (a, b))
    return first, second
