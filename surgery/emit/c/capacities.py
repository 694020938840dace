"""Gives every value a capacity, by following sizes and ranges through a lowered graph."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surgery.core.program import Program
from surgery.emit.c.bounds import KERNEL_BOUNDS, LAYER_BOUNDS, Bound, Span, either
from surgery.emit.c.ranges import ANYTHING, Range, hull
from surgery.emit.lowering.statements import VIEW_KERNELS, Call, Lowered, walk
from surgery.emit.lowering.values import Scalar, Value, evaluate

MOST_TRACED_ENTRIES = 64
UNBOUNDED_SIZE = 1024
# Kernels that only move entries, with the arguments that they move. The rest say where to.
MOVED_ARGUMENTS = {
    **dict.fromkeys((*VIEW_KERNELS, "expand", "gather", "slice_axis", "transpose"), slice(0, 1)),
    "concat": slice(1, None),
}


@dataclass(frozen=True)
class Limits:
    """Caps on sizes that depend on data. None leaves the true upper bound."""

    candidates: int | None = None
    detections: int | None = None


class Capacities:
    def __init__(self, lowered: Lowered, inputs: Mapping[Value, Bound], limits: Limits) -> None:
        self.bounds = dict(inputs)
        self.caps: dict[str, int] = {}  # the limits that cut a bound short, by name
        self._limits = limits
        for value in lowered.constants:
            data = np.asarray(value.data)
            dims = [Span(size, size) for size in data.shape]
            is_large = data.size > MOST_TRACED_ENTRIES
            ends = (data.min(), data.max()) if is_large else (data, data)
            self.bounds[value] = _settled(Bound(dims, Range.of(*ends)))
        for loop in lowered.loops:
            self.bounds[loop.counter] = _settled(Bound([], Range.of(0, loop.count - 1)))
        turns = (statement for loop in lowered.loops for statement in walk(loop.body))
        carried = {s.result for s in turns if isinstance(s, Call) and not s.result.kernel}
        for call in lowered.calls:
            bound, other = self._bound(call), self.bounds.get(call.result)
            if call.result in carried:  # what a later turn leaves there is not followed
                bound = replace(bound, entries=ANYTHING)
            self.bounds[call.result] = _settled(either(bound, other) if other else bound)

    def of(self, value: Value) -> int:
        return int(self.bounds[value].size)

    def _bound(self, call: Call) -> Bound:
        arguments = [self._argument(argument) for argument in call.arguments]
        bound = (KERNEL_BOUNDS | LAYER_BOUNDS)[call.kernel](*arguments)
        dims, shape = list(bound.dims), call.result.shape
        if shape is not None and len(shape) == len(dims):
            dims = [
                Span(n, n) if isinstance(n, int) else dim
                for n, dim in zip(shape, dims, strict=True)
            ]
        if call.kernel == "nonzero":
            dims[1] = self._capped(dims[1], "candidates", self._limits.candidates)
        elif call.kernel == "non_max_suppression":
            dims[0] = self._capped(dims[0], "detections", self._limits.detections)
        fallback = self._limits.candidates or UNBOUNDED_SIZE
        dims = [self._capped(d, "candidates", fallback) if math.isinf(d.high) else d for d in dims]
        bound = replace(bound, dims=dims)
        if call.kernel in MOVED_ARGUMENTS and bound.size <= MOST_TRACED_ENTRIES:
            with contextlib.suppress(_Inexact, IndexError, ValueError):
                return replace(bound, entries=_moved_entries(call.kernel, arguments))
        return bound

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Scalar):
            return Span(*map(float, hull(self.bounds[argument.value].entries)))
        return self.bounds[argument] if isinstance(argument, Value) else argument

    def _capped(self, size: Span, name: str, limit: int | None) -> Span:
        if limit is None or size.high <= limit:
            return size
        self.caps[name] = limit
        return Span(min(size.low, limit), limit)


def input_bound(shape: tuple[int, ...], value: Value, is_boolean: bool) -> Bound:
    """`shape` is the largest that the input may have."""
    free = [isinstance(dim, str) for dim in value.shape or ()]
    dims = [Span(0 if is_free else size, size) for size, is_free in zip(shape, free, strict=True)]
    return _settled(Bound(dims, Range.of(0, 1) if is_boolean else ANYTHING))


def fixed_input_bounds(program: Program, lowered: Lowered) -> dict[Value, Bound]:
    """For a whole model, all of whose inputs and state have fixed sizes."""
    tensors = {tensor.name: tensor for tensor in (*program.graph.inputs, *program.inputs)}
    return {
        value: input_bound(tensors[name].static_shape or (), value, tensors[name].dtype == "bool")
        for name, value in lowered.inputs.items()
    }


class _Inexact(Exception):
    """An argument that says where entries go is not known exactly."""


def _settled(bound: Bound) -> Bound:
    """A small tensor of known shape has a range for each entry; any other has one for all."""
    shape = bound.exact_shape
    if shape is not None and bound.size <= MOST_TRACED_ENTRIES:
        with contextlib.suppress(ValueError):
            low, high = (np.broadcast_to(end, shape) for end in bound.entries)
            return replace(bound, entries=Range(low, high))
    return replace(bound, entries=hull(bound.entries))


def _moved_entries(kernel: str, arguments: list[Any]) -> Range:
    """Run the kernel itself, on the lower ends and then on the upper ends."""
    moved = range(len(arguments))[MOVED_ARGUMENTS[kernel]]

    def end_of(index: int, end: int) -> Any:
        argument = arguments[index]
        if isinstance(argument, Span):
            raise _Inexact
        if not isinstance(argument, Bound):
            return argument
        entries = argument.entries
        if entries.low.shape != argument.exact_shape or not (index in moved or entries.is_exact):
            raise _Inexact
        return entries[end] if index in moved else entries[end].astype(np.int64)

    ends = ([end_of(index, end) for index in range(len(arguments))] for end in (0, 1))
    return Range.of(*(evaluate(kernel, given) for given in ends))
