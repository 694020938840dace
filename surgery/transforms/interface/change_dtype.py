"""Another element type at the boundary."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.contract.changes import Change, Conversion, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import DType, Tensor
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption, within
from surgery.rewrite import Builder, adapt_input, adapt_output

TypeName: TypeAlias = Literal[
    "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"
]


@transform("change_dtype")
class ChangeDtype:
    """Give inputs and outputs another element type. Values are cast, never scaled.

    Options:
        inputs: A type per input.
        outputs: A type per output.
    """

    inputs: Mapping[str, TypeName] = field(default_factory=dict)
    outputs: Mapping[str, TypeName] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        inputs = {program.find_input(name): np.dtype(to) for name, to in self.inputs.items()}
        outputs = {program.find_output(name): np.dtype(to) for name, to in self.outputs.items()}
        change = Converted(
            {t.name: (_astype(to), _astype(t.dtype)) for t, to in inputs.items()},
            {t.name: _astype(to) for t, to in outputs.items()},
        )
        for tensor, dtype in inputs.items():
            if tensor.dtype != dtype:
                if (
                    tensor.dtype is not None
                    and tensor.dtype.kind in "biu"
                    and np.can_cast(tensor.dtype, dtype)
                ):
                    program.ranges[tensor.name] = program.bounds_of(tensor)  # as it was before
                cast_back = partial(Builder.cast, dtype=np.dtype(tensor.dtype))
                adapt_input(program, tensor, dtype, tensor.shape, cast_back)
        for output, dtype in outputs.items():
            if output.dtype != dtype:
                new = adapt_output(program, output, partial(Builder.cast, dtype=dtype))
                if assumption := _fitting(output.dtype, dtype):
                    program.half_with(new).assume(_maker(output), output, assumption)
        return change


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
