"""A whole model's inputs, outputs and state: their fields, and the steps that move them."""

import math

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.c.capacities import Capacities
from surgery.emit.c.model.planning import Planner
from surgery.emit.c.model.steps import COPY, Formula, Line, Nest, Step, Unsized, walk
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.c.names import CNames, c_type
from surgery.emit.c.tail import CELL_TYPES
from surgery.emit.lowering.statements import Lowered
from surgery.emit.lowering.values import Value
from surgery.emit.lowering.widths import is_read_as_a_limit
from surgery.emit.shared.naming import describe_tensor
from surgery.emit.shared.state import State, state_of

NARROW_TYPES = ("int8_t", "int16_t", "uint8_t", "uint16_t")
CARRY = "carry state"


def require_fixed_sizes(program: Program) -> None:
    for state in state_of(program):
        if state.growing is not None:
            raise SurgeryError(
                f'the state "{state.input.name}" grows, and C with no runtime needs fixed sizes',
                "give a decoder fixed sizes, with `surgery apply decoder --set max_length=N`",
            )
    for tensor in (*program.inputs, *program.graph.inputs):
        if tensor.static_shape is None:
            raise SurgeryError(
                f"the C needs fixed sizes, and the model takes {describe_tensor(tensor)}",
                "add fix_shapes, or let `surgery fix --target no-runtime` plan the steps",
            )


class Ports:
    def __init__(
        self, program: Program, lowered: Lowered, names: CNames, sizes: Capacities
    ) -> None:
        self._program, self._lowered, self._names, self._sizes = program, lowered, names, sizes
        self.states = state_of(program)
        self.inputs = {lowered.inputs[tensor.name]: tensor for tensor in program.inputs}
        self.outputs = {lowered.outputs[tensor.name]: tensor for tensor in program.outputs}

    def field(self, tensor: Tensor) -> str:
        name = self._names.field(tensor.name)
        is_state = any(state.input is tensor for state in self.states)
        return f"{name}_" if is_state and name == "scratch" else name  # its neighbour in the struct

    def cells(self, value: Value) -> int:
        return max(self._sizes.of(value), 1)

    def rank_to_report(self, value: Value) -> int:
        """0 for an output whose shape is fixed."""
        is_fixed = self.outputs[value].static_shape is not None
        return 0 if is_fixed else len(self._sizes.bounds[value].dims)

    def plan(self) -> list[Step]:
        """All the steps of one call."""
        planner = Planner(self._lowered, self._sizes, self._homes())
        read = set(self._lowered.reads)
        for value, tensor in self.inputs.items():
            if value in read:
                planner.steps += self._take(value, tensor, planner)
        planner.plan(self._lowered.body)
        for value, tensor in self.outputs.items():
            if rank := self.rank_to_report(value):
                planner.steps += self._give_shape(value, tensor, rank, planner)
        self._carry(planner)
        return planner.steps

    def _homes(self) -> dict[Value, Buffer]:
        homes = {}
        for value, tensor in self.inputs.items():
            own, size = c_type(tensor.dtype), self._sizes.of(value)
            if own == CELL_TYPES[value.kind] or own in NARROW_TYPES:
                narrow = own if own in NARROW_TYPES else ""
                homes[value] = Buffer(value, size, f"inputs->{self.field(tensor)}", narrow)
        for value, tensor in self.outputs.items():
            homes[value] = Buffer(value, self._sizes.of(value), f"outputs->{self.field(tensor)}")
        for state in self.states:
            value, home = (
                self._lowered.inputs[state.input.name],
                f"model->{self.field(state.input)}",
            )
            homes[value] = Buffer(value, self._sizes.of(value), home, is_rewritten=True)
        return homes

    def _take(self, value: Value, tensor: Tensor, planner: Planner) -> list[Step]:
        """An input of 64 bits is copied to 32."""
        operand, field = planner.operand(value), f"inputs->{self.field(tensor)}"
        if operand.buffer.home:
            return []
        each = f"for (int32_t i = 0; i < {tensor.size}; i++)"
        if value.kind == "float":
            return [Line(tensor.name, f"{each} {{0}}[i] = (float){field}[i];", operand, True)]
        lines = [f"{each} {{0}}[i].i = (int32_t)clamp((int64_t){field}[i], INT32_MIN, INT32_MAX);"]
        if self._program.tail or not is_read_as_a_limit(self._program, tensor):
            fits = f"(double){field}[i] >= INT32_MIN && (double){field}[i] <= INT32_MAX"
            fits = f"{field}[i] == (int32_t){field}[i]" if tensor.dtype == "int64" else fits
            lines.insert(0, f"{each} REQUIRE({fits});")
        return [Line(tensor.name, line, operand, True) for line in lines]

    def _give_shape(self, value: Value, tensor: Tensor, rank: int, planner: Planner) -> list[Step]:
        operand, field = planner.operand(value), f"outputs->{self.field(tensor)}_shape"
        if isinstance(operand, Unsized):
            return [Line(tensor.name, f"give_shape({field}, {rank}, &{{0}});", operand)]
        sizes = (f"{field}[{axis}] = {size};" for axis, size in enumerate(operand.shape))
        return [Line(tensor.name, " ".join(sizes), operand)]

    def _carry(self, planner: Planner) -> None:
        """Each new value is kept as soon as the old one is done with, which frees its scratch.

        Where the state can be full, none is kept before that is known.
        """
        steps, pairs = planner.steps, [self._old_and_new(s, planner) for s in self.states]
        for state, (_, new) in zip(self.states, pairs, strict=True):
            if state.capacity is not None:
                count = "({0})[0].i" if new.buffer.value.kind == "int" else "({0})[0]"
                text = f"if ({count} > {state.capacity}) return OVER_CAPACITY;"
                steps.append(Line(CARRY, text, new))
        earliest = len(steps) if any(state.capacity is not None for state in self.states) else 0
        for old, new in pairs:
            uses = (i for i, step in enumerate(steps) if _touches(step, old.buffer, new.buffer))
            at = max([earliest, *(index + 1 for index in uses)])
            formula = Formula(COPY, (new.squeezed(),), old.squeezed())
            steps.insert(at, Nest(steps[at - 1].node if at else CARRY, formulas=[formula]))

    def _old_and_new(self, state: State, planner: Planner) -> tuple[View, View]:
        result = self._lowered.outputs[state.output.name]
        old, new = planner.operand(self._lowered.inputs[state.input.name]), planner.operand(result)
        assert isinstance(old, View)
        if not isinstance(new, View) or new.size != math.prod(old.shape):
            raise SurgeryError(
                f'the state "{state.input.name}" changes its size from call to call',
                "C with no runtime needs fixed sizes",
            )
        is_plain = new.buffer.is_scratch and not new.buffer.is_rewritten
        if not is_plain or new.squeezed().shape != old.squeezed().shape:
            new = planner.copied(new, result).split(old.shape)
        return old, new


def _touches(step: Step, old: Buffer, new: Buffer) -> bool:
    return any(old in inner.reads or new in inner.writes for inner in walk([step]))
