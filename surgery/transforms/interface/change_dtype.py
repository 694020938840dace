"""Another element type at the boundary."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.changes import Change, Conversion, Converted, Trace
from surgery.core.contract.steps import transform
from surgery.core.graph import DType, Tensor, is_float
from surgery.core.graph.ops import RESHAPES
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption, within
from surgery.rewrite import Builder, adapt_input, adapt_output
from surgery.rewrite.rounding import declare_lost_digits

TypeName: TypeAlias = Literal[
    "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"
]
INDEX_OPERANDS = dict.fromkeys(("Gather", "GatherElements", "GatherND", "ScatterND"), 1)


@transform("change_dtype")
class ChangeDtype:
    """Give inputs and outputs another element type. Values are cast, never scaled.

    Where the new type may not hold an integer or a float64, the verdict is `conditional`.

    Options:
        inputs: A type per input.
        outputs: A type per output.
    """

    inputs: Mapping[str, TypeName] = field(default_factory=dict)
    outputs: Mapping[str, TypeName] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        inputs = {program.find_input(name): np.dtype(to) for name, to in self.inputs.items()}
        outputs = {program.find_output(name): np.dtype(to) for name, to in self.outputs.items()}
        change = _Recast(
            {t.name: (_astype(to), _astype(t.dtype)) for t, to in inputs.items()},
            {t.name: _astype(to) for t, to in outputs.items()},
        )
        for tensor, dtype in inputs.items():
            if tensor.dtype != dtype:
                _declare_narrowing(program, tensor, dtype)
                cast_back = partial(Builder.cast, dtype=np.dtype(tensor.dtype))
                adapt_input(program, tensor, dtype, tensor.shape, cast_back)
        for output, dtype in outputs.items():
            if output.dtype != dtype:
                new = adapt_output(program, output, partial(Builder.cast, dtype=dtype))
                if assumption := _fitting(output.dtype, dtype):
                    program.half_with(new).assume(_maker(output), output, assumption)
        return change


class _Recast(Converted):
    def divide(self, feeds: Trace) -> list[Trace]:
        """A sample of floats may be rounded on its way, but not overflow or lose its fractions."""
        for call in feeds:
            for name in self.inputs.keys() & call.keys():
                to_new, to_old = self.inputs[name]
                given, back = call[name], to_old(to_new(call[name]))
                if is_float(given.dtype) and not np.allclose(back, given, 1e-3, 1e-4, True):
                    raise NativeError(f'the new type of "{name}" cannot hold its values')
        return super().divide(feeds)


def _declare_narrowing(program: Program, fed: Tensor, new: DType) -> None:
    """A narrower input takes fewer values than the original may be given."""
    half = program.half_with(fed)
    if is_float(new):
        declare_lost_digits(fed, half)
    if fed.dtype is None:
        return
    held, fitting = half.bounds_of(fed), _fitting(fed.dtype, new)
    is_open = fed.dtype.kind in "iu" and not _is_an_index(fed)
    if fitting and fed.consumers and (is_open or fed.name in program.ranges):
        half.assume(fed.consumers[0].name, fed, fitting)
    if fed.dtype.kind in "biu" and new.kind in "iu":
        low, high = max(held.low, np.iinfo(new).min), min(held.high, np.iinfo(new).max)
        if low > high:
            message = f'{new} holds no value of the range that is given for "{fed.name}"'
            raise SurgeryError(message, "subtract an offset before the model, and export it so")
        if (low, high) != (np.iinfo(new).min, np.iinfo(new).max):
            program.ranges[fed.name] = held._replace(low=low, high=high)
    elif fed.dtype.kind in "biu" and np.can_cast(fed.dtype, new):
        program.ranges[fed.name] = held


def _is_an_index(tensor: Tensor) -> bool:
    """Then the original itself fails on a large value."""
    for node in tensor.consumers:
        if node.op in INDEX_OPERANDS and node.input(INDEX_OPERANDS[node.op]) is tensor:
            return True
        if node.op in RESHAPES and node.inputs[0] is tensor and _is_an_index(node.outputs[0]):
            return True
    return False


def _fitting(old: DType | None, new: DType) -> Assumption | None:
    """A narrower type wraps or overflows, and the conversion would hide that from verification."""
    if old is None or new.kind == "b" or np.can_cast(old, new):
        return None
    if new.kind == "f":
        return within(-65504, 65504) if new == np.float16 else None
    return within(np.iinfo(new).min, np.iinfo(new).max)


def _maker(tensor: Tensor) -> str:
    return tensor.producer.name if tensor.producer else tensor.name


def _astype(dtype: DType | None) -> Conversion:
    return np.errstate(all="ignore")(lambda value: value.astype(dtype))
