"""Channels first or channels last at the boundary."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Literal, TypeAlias

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change, Conversion, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import show_shape
from surgery.core.program import Program
from surgery.rewrite import Builder, adapt_input, adapt_output

Layout: TypeAlias = Literal["NCHW", "NHWC"]

PERMUTATION_TO = {"NHWC": (0, 2, 3, 1), "NCHW": (0, 3, 1, 2)}
OPPOSITE = {"NHWC": "NCHW", "NCHW": "NHWC"}


@transform("change_layout")
class ChangeLayout:
    """Turn rank-4 inputs and outputs between NCHW and NHWC.

    Options:
        inputs: The new layout per input, which is taken to have the other one now.
        outputs: The new layout per output, likewise.
    """

    inputs: Mapping[str, Layout] = field(default_factory=dict)
    outputs: Mapping[str, Layout] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        inputs = {program.find_input(name): layout for name, layout in self.inputs.items()}
        outputs = {program.find_output(name): layout for name, layout in self.outputs.items()}
        for port in (*inputs, *outputs):
            if port.rank != 4:
                message = f'"{port.name}" is {show_shape(port.shape)}, and a layout needs rank 4'
                raise SurgeryError(message, "name an image input or a feature map")
        change = Converted(
            {t.name: (_array_to(to), _array_to(OPPOSITE[to])) for t, to in inputs.items()},
            {t.name: _array_to(to) for t, to in outputs.items()},
        )
        for tensor, layout in inputs.items():
            shape = tuple((tensor.shape or ())[axis] for axis in PERMUTATION_TO[layout])
            turn_back = partial(Builder.transpose, perm=PERMUTATION_TO[OPPOSITE[layout]])
            adapt_input(program, tensor, tensor.dtype, shape, turn_back)
        for output, layout in outputs.items():
            adapt_output(program, output, partial(Builder.transpose, perm=PERMUTATION_TO[layout]))
        return change


def _array_to(layout: str) -> Conversion:
    return lambda value: value.transpose(PERMUTATION_TO[layout]).copy()
