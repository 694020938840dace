"""Recurrent state as ML-Agents carries it: one tensor of [batch, 1, M] each way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, DType, Tensor, Variable
from surgery.core.graph.conventions import state_pairs_by_name
from surgery.core.graph.names import bare
from surgery.core.program import Port, Program
from surgery.rewrite import Builder
from surgery.transforms.interface.split_output import spans
from surgery.transforms.policy.shared.contract import MEMORY_IN, MEMORY_OUT, width_of
from surgery.transforms.policy.shared.edits import batch_of, put_constants, put_output, settle
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs


@dataclass(frozen=True)
class _StateLayout:
    """Where one state tensor keeps its batch, and what it holds for each agent."""

    batch_axis: int
    sizes: tuple[int, ...]
    dtype: DType

    @classmethod
    def of(cls, state: Tensor, *models: Tensor) -> "_StateLayout":
        """Laid out like the first of `models` that has its rank and one free size."""
        for shape in (model.shape or () for model in models if state.rank in (None, model.rank)):
            free = [axis for axis, dim in enumerate(shape) if isinstance(dim, str)]
            if len(free) == 1:
                sizes = tuple(dim for dim in shape if isinstance(dim, int))
                return cls(free[0], sizes, np.dtype(state.dtype))
        message = f"the state {Port.of(state)} needs a free batch and no other free size"
        raise SurgeryError(message, "run free_batch, or fix its other sizes with fix_shapes")

    @property
    def width(self) -> int:
        return math.prod(self.sizes)

    @property
    def from_rows(self) -> list[int]:
        axes = list(range(1, len(self.sizes) + 1))
        axes.insert(self.batch_axis, 0)
        return axes

    def unpack(self, builder: Builder, rows: Tensor) -> Tensor:
        rows = _reshaped(builder, rows, self.sizes)
        return builder.cast(builder.transpose(rows, self.from_rows), self.dtype)

    def pack(self, builder: Builder, state: Tensor) -> Tensor:
        rows = builder.transpose(state, np.argsort(self.from_rows).tolist())
        return builder.cast(_reshaped(builder, rows, (1, self.width)), np.float32)

    def unpack_array(self, columns: range, memory: Array) -> Array:
        rows = memory[..., columns].reshape(-1, *self.sizes)
        return np.ascontiguousarray(rows.transpose(self.from_rows), self.dtype)

    def pack_array(self, state: Array) -> Array:
        return np.moveaxis(state, self.batch_axis, 0).reshape(-1, 1, self.width)


@transform("pack_memory")
class PackMemory:
    """Pack a policy's state into the one `recurrent_in` and `recurrent_out` that ML-Agents carries.

    Both become [batch, 1, M], and `memory_size` becomes M.

    Options:
        state: Each state input with the output that feeds it. By default they are found.
    """

    state: Mapping[str, str] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        settle(program)
        names = state_pairs(program, self.state)
        if not names:
            message = "no input and output are named like a pair of state"
            raise SurgeryError(message, "give them in the option `state`, such as {h_in: h_out}")
        pairs = {program.find_input(i): program.find_output(o) for i, o in names.items()}
        change = _pack(program, pairs)
        size = width_of(program.find_input(MEMORY_IN))
        return Chain([change, put_constants(program, {"memory_size": [size]})])


def state_pairs(program: Program, given: Mapping[str, str]) -> dict[str, str]:
    """A pair by name counts even if its shapes disagree, since packing mends that."""
    inputs, outputs = ([t.name for t in ports] for ports in (program.inputs, program.outputs))
    pairs = given or find_state_pairs(program) | state_pairs_by_name(inputs, outputs)
    return {program.find_input(i).name: program.find_output(o).name for i, o in pairs.items()}


def _pack(program: Program, pairs: Mapping[Variable, Tensor]) -> Change:
    # The output is believed first: early exports declare an input that they cannot run on.
    reading = {fed.name: _StateLayout.of(fed, given, fed) for fed, given in pairs.items()}
    writing = {given.name: _StateLayout.of(given, given, fed) for fed, given in pairs.items()}
    widths = [layout.width for layout in reading.values()]
    if widths != [layout.width for layout in writing.values()]:
        message = f"{listing(writing)} cannot feed {listing(reading)}, as their sizes differ"
        raise SurgeryError(message, "pair them with the option `state`")
    places = dict(zip(reading, spans(widths), strict=True))
    graph, b = program.graph, Builder(program, "memory")
    memory = Variable(MEMORY_IN, np.dtype(np.float32), (batch_of(program), 1, sum(widths)))
    graph.inputs = [tensor for tensor in graph.inputs if tensor not in pairs] + [memory]
    packed = [writing[given.name].pack(b, given) for given in pairs.values()]
    for fed in pairs:
        layout, place = reading[fed.name], places[fed.name]
        fed.name, fed.declared = program.tensor_names.fresh(f"{bare(fed.name)}/unpacked"), None
        rows = memory if len(pairs) == 1 else b.slice(memory, 2, place.start, place.stop)
        b.define(fed, layout.unpack(b, rows))
    put_output(program, MEMORY_OUT, b.concat(packed, 2))
    graph.outputs = [tensor for tensor in graph.outputs if tensor not in pairs.values()]
    unpacked = {
        name: Formula((MEMORY_IN,), partial(layout.unpack_array, places[name]))
        for name, layout in reading.items()
    }
    return Derived({MEMORY_OUT: _joined(writing)}, unpacked, {MEMORY_IN: _joined(reading)})


def _joined(layouts: Mapping[str, _StateLayout]) -> Formula:
    def join(*states: Array) -> Array:
        rows = list(map(_StateLayout.pack_array, layouts.values(), states))
        return np.concatenate(rows, axis=2, dtype=np.float32)

    return Formula(tuple(layouts), join)


def _reshaped(builder: Builder, rows: Tensor, sizes: tuple[int, ...]) -> Tensor:
    return rows if rows.shape and rows.shape[1:] == sizes else builder.reshape(rows, [-1, *sizes])
