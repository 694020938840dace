"""Other shapes at the boundary, for the same elements in the same order."""

import math
from collections.abc import Mapping
from dataclasses import field

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change, Conversion, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import Shape, Tensor, show_shape
from surgery.core.graph.names import find
from surgery.core.program import Port, Program
from surgery.rewrite import adapt_input, adapt_output
from surgery.rewrite.ports import Adapter


@transform("reshape_ports")
class ReshapePorts:
    """Give inputs and outputs other shapes. A free dimension stays free, and is written as -1.

    Options:
        inputs: The new shape per input.
        outputs: The new shape per output. A tensor that only the tail reads may be named too.
    """

    inputs: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    outputs: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        cut = [t for t in program.graph.outputs if t.name in program.internal_outputs]
        inputs = {program.find_input(name): shape for name, shape in self.inputs.items()}
        outputs = {find(n, program.outputs + cut, "output"): s for n, s in self.outputs.items()}
        shapes = {port: _checked(port, shape) for port, shape in (inputs | outputs).items()}
        change = Converted(
            {t.name: (_array_to(shape), _array_to(_dims(t))) for t, shape in inputs.items()},
            {t.name: _array_to(shape) for t, shape in outputs.items()},
        )
        for tensor in inputs:
            adapt_input(program, tensor, tensor.dtype, shapes[tensor], _tensor_to(_dims(tensor)))
        for output, shape in outputs.items():
            _reshape_output(program, output, shape, shapes[output])
        return change


def _reshape_output(
    program: Program, output: Tensor, target: tuple[int, ...], shape: Shape
) -> None:
    """The tail gets the new shape too, and starts by restoring the old one."""
    tail, old = program.tail, _dims(output)
    if tail is None or program.half_with(output) is tail:
        adapt_output(program, output, _tensor_to(target))
        return
    for tensor in [t for t in tail.graph.inputs if t.name == output.name]:
        adapt_input(tail, tensor, tensor.dtype, shape, _tensor_to(old))
    program.tail = None  # or `adapt_output` would go on handing it the old shape
    adapt_output(program, output, _tensor_to(target))
    program.tail = tail


def _checked(tensor: Tensor, target: tuple[int, ...]) -> Shape:
    old = _dims(tensor)
    same_size = math.prod(old) == math.prod(target) and old.count(-1) == target.count(-1)
    if tensor.shape is None or old.count(-1) > 1 or not same_size:
        raise SurgeryError(
            f"{Port.of(tensor)} cannot be reshaped to {show_shape(target)}",
            "keep the number of elements, and fix all free sizes but one with fix_shapes",
        )
    return tuple(tensor.shape[old.index(-1)] if size == -1 else size for size in target)


def _dims(tensor: Tensor) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) else -1 for dim in tensor.shape or ())


def _array_to(shape: tuple[int, ...]) -> Conversion:
    return lambda value: value.reshape(shape)


def _tensor_to(shape: tuple[int, ...]) -> Adapter:
    return lambda builder, tensor: builder.reshape(tensor, shape)
