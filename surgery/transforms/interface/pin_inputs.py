"""Inputs become constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.base.limits import LARGEST_CONSTANT_BYTES
from surgery.core.contract.changes import Change, Pinned
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Variable, is_float, redirect
from surgery.core.program import Port, Program


@transform("pin_inputs")
class PinInputs:
    """Turn inputs such as `sequence_length` or `sr` into constants.

    Options:
        values: A value per input: nested lists, or one number that fills a fixed shape.
    """

    values: Mapping[str, Any]

    def apply(self, program: Program) -> Change:
        tensors = {program.find_input(name): value for name, value in self.values.items()}
        arrays = {tensor: _as_array(value, tensor) for tensor, value in tensors.items()}
        with program.refusing_new_conflicts("pin a value that suits the other inputs' shapes"):
            for tensor, array in arrays.items():
                graph, constant = program.half_with(tensor).graph, Constant(tensor.name, array)
                redirect(tensor, constant)
                graph.inputs.remove(tensor)
                for scope in graph.graphs():
                    scope.outputs = [constant if t is tensor else t for t in scope.outputs]
        return Pinned({tensor.name: array for tensor, array in arrays.items()})


def _as_array(value: Any, tensor: Variable) -> Array:
    refusal = SurgeryError(
        f"{value!r} does not fit the input {Port.of(tensor)}",
        "give numbers of that type and shape; one number can fill a shape that is fixed",
    )
    try:
        given = np.array(value)
        array = given.astype(tensor.dtype)
    except (OverflowError, TypeError, ValueError):
        raise refusal from None
    if given.dtype.kind not in "biuf" or not (is_float(tensor.dtype) or (array == given).all()):
        raise refusal
    if tensor.shape is None:
        return array
    if array.size == 1 and tensor.static_shape is not None:
        if (tensor.size or 0) * array.itemsize > LARGEST_CONSTANT_BYTES:
            message = f"{Port.of(tensor)} is past the limit of 1 GiB for a constant"
            raise SurgeryError(message, "leave it as an input")
        return np.full(tensor.static_shape, array.item(), tensor.dtype)
    if array.ndim == 0 and tensor.rank == 1:
        return array.reshape(1)
    dims = zip(tensor.shape, array.shape, strict=False)
    if array.ndim != tensor.rank or any(isinstance(dim, int) and dim != n for dim, n in dims):
        raise refusal
    return array
