"""Another element type at the boundary."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.contract.changes import Change, Conversion, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import DType
from surgery.core.program import Program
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
                cast_back = partial(Builder.cast, dtype=np.dtype(tensor.dtype))
                adapt_input(program, tensor, dtype, tensor.shape, cast_back)
        for output, dtype in outputs.items():
            if output.dtype != dtype:
                adapt_output(program, output, partial(Builder.cast, dtype=dtype))
        return change


def _astype(dtype: DType | None) -> Conversion:
    return lambda value: value.astype(dtype)
