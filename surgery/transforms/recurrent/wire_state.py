"""State that a model already exposes is declared as state."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.state import Wired
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor, Variable
from surgery.core.program import Port, Program, StateWire
from surgery.transforms.recurrent.analysis.buffers import growing_axis
from surgery.transforms.recurrent.analysis.state_pairs import (
    can_feed,
    find_state_pairs,
    unpaired_state,
)

BEFORE_THE_SPLIT = "put this step before split_tail"
HOW_TO_DECLARE = "name them, as in wire_state: {pairs: {h_in: h_out}}"


@transform("wire_state")
class WireState:
    """Declare that an input is fed from an output of the call before.

    Names and packing stay as they are. The manifest lists each pair, generated code carries it
    from call to call, and keeping only some outputs never drops the state that they need.

    Options:
        pairs: The output that feeds each input. If none is given, they are inferred.
        initial: The value of an input at the first call, as a number or nested lists. By default 0.
        growing: The axis along which an input grows from empty, as a cache of keys does. By
            default it is the free axis that the model appends to, if there is one.
        capacity: The most entries that such an axis may hold. Generated code reports a call
            that passes it as an error. By default there is no limit, but in C, where it is 256.
        counters: For an input that counts the calls, the most that there may be.
    """

    pairs: Mapping[str, str] = field(default_factory=dict)
    initial: Mapping[str, Any] = field(default_factory=dict)
    growing: Mapping[str, int] = field(default_factory=dict)
    capacity: int | None = None
    counters: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for limit in (self.capacity, *self.counters.values()):
            if limit is not None and not 0 < limit < 2**31:
                raise SurgeryError(f"a capacity is {limit}", "give a number from 1 up")

    def apply(self, program: Program) -> Change:
        pairs = self.pairs or find_state_pairs(program)
        if not pairs and not program.state:
            raise SurgeryError(
                "no input of the model is evidently fed from an output",
                f"{HOW_TO_DECLARE}, or use step_recurrent if the state is hidden inside the model",
            )
        change = Chain(wire(program, pairs))
        for name, value in self.initial.items():
            _start_from(program, program.find_tensor(name), value)
        for name, axis in self.growing.items():
            _grow_along(program, program.find_tensor(name), axis)
        if self.capacity:
            _limit_growth(program, self.capacity)
        for name, limit in self.counters.items():
            _limit_count(program, program.find_tensor(name), limit)
        return change


def wire(program: Program, pairs: Mapping[str, str]) -> tuple[Wired | None, Derived | None]:
    if not pairs:
        return None, None
    ends = {program.find_input(i): program.find_output(o) for i, o in pairs.items()}
    for taker, giver in ends.items():
        if not can_feed(giver, taker):
            message = f"the output {Port.of(giver)} cannot feed the input {Port.of(taker)}"
            raise SurgeryError(message, "pair an input with an output of the same type and shape")
        if program.tail in (program.half_with(taker), program.half_with(giver)):
            message = f'"{taker.name}" or "{giver.name}" belongs to the tail'
            raise SurgeryError(message, BEFORE_THE_SPLIT)
    if len(set(ends.values())) < len(ends):
        raise SurgeryError("one output is to feed two inputs", "give each input its own output")
    named = {taker.name: giver.name for taker, giver in ends.items()}
    program.state += [
        StateWire(taker.name, giver.name, exposed=True, growing=growing_axis(taker, giver))
        for taker, giver in ends.items()
    ]
    program.notes.append(f"state: {listing(f'{o} feeds {i}' for i, o in named.items())}")
    if growing := [wire.input for wire in program.state if wire.growing is not None]:
        program.notes.append(f"state that starts empty, and grows: {listing(growing)}")
    if left := unpaired_state(program):
        names = listing(tensor.name for tensor in left)
        program.notes.append(f"not carried, though it looks like state: {names}; {HOW_TO_DECLARE}")
    return Wired(named), _keep_an_output(program)


def _keep_an_output(program: Program) -> Derived | None:
    """A bare cell gives nothing but its state, which would leave the application no result."""
    if program.outputs:
        return None
    source = program.find_tensor(program.state[0].output)
    copy = Variable(program.tensor_names.fresh("output"), source.dtype, source.shape)
    program.graph.nodes.append(Node("Identity", "", {}, [source], [copy]))
    program.graph.outputs.append(copy)
    note = f'every output is state, so "{copy.name}" was added as a copy of "{source.name}"'
    program.notes.append(note)
    return Derived({copy.name: Formula((source.name,), np.copy)})


def _start_from(program: Program, tensor: Tensor, value: Any) -> None:
    try:
        initial = np.array(value, tensor.dtype)
        np.broadcast_to(initial, [d if isinstance(d, int) else 1 for d in tensor.shape or ()])
    except (OverflowError, TypeError, ValueError):
        message = f"the initial value does not fit {Port.of(tensor)}"
        raise SurgeryError(message, "give one number, or nested lists of that shape") from None
    _amend(program, tensor, initial=initial)


def _grow_along(program: Program, tensor: Tensor, axis: int) -> None:
    shape = tensor.shape or ()
    if not -len(shape) <= axis < len(shape) or isinstance(shape[axis], int):
        message = f"{Port.of(tensor)} has no free axis {axis} to grow along"
        raise SurgeryError(message, "name a free axis, or export the model with one")
    _amend(program, tensor, growing=axis % len(shape))


def _limit_growth(program: Program, capacity: int) -> None:
    if all(wire.growing is None for wire in program.state):
        raise SurgeryError("no state grows, so none has a capacity", "name its axis in `growing`")
    program.state = [
        wire if wire.growing is None else replace(wire, capacity=capacity) for wire in program.state
    ]


def _limit_count(program: Program, tensor: Tensor, limit: int) -> None:
    if tensor.size != 1:
        raise SurgeryError(
            f"{Port.of(tensor)} is no counter", "name an input that holds one number"
        )
    _amend(program, tensor, capacity=limit)


def _amend(program: Program, tensor: Tensor, **facts: Any) -> None:
    if not any(wire.input == tensor.name for wire in program.state):
        raise SurgeryError(f'"{tensor.name}" is not an input that takes state', "add it to `pairs`")
    program.state = [
        replace(wire, **facts) if wire.input == tensor.name else wire for wire in program.state
    ]
