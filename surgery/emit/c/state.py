"""State in C: a struct, a reset and a carry."""

import math
from dataclasses import replace

from surgery.emit.c.names import CNames, c_type
from surgery.emit.c.tail import CPrinter
from surgery.emit.shared.naming import describe_shape, quoted
from surgery.emit.shared.printing import fill
from surgery.emit.shared.state import State, with_batch

USUAL_CAPACITY = 256
FULL_STATE = ["// Returns 0, or else 1 and keeps nothing if the state would pass its capacity."]


def with_capacities(states: list[State]) -> list[State]:
    """C has no heap, so all that grows has a limit."""
    return [
        state
        if state.growing is None or state.capacity
        else replace(state, capacity=USUAL_CAPACITY)
        for state in states
    ]


class CState:
    """State that grows lies at the start of its buffer, row-major at the length beside it."""

    def __init__(self, states: list[State], names: CNames, batch: int) -> None:
        self.states, self.names, self.batch = with_capacities(states), names, batch
        self.growing = [state for state in self.states if state.growing is not None]
        self.limited = [state for state in self.states if state.capacity]

    def header(self) -> str:
        sizes, fields, next_fields = [], [], []
        for state in self.states:
            field, next_field, macro = self._spell(state)
            kind, shape = c_type(state.input.dtype), [*with_batch(state.shape, self.batch)]
            entries = state.capacity if state in self.growing else None
            sizes.append(f"#define {macro} {max(self._entry_size(state) * (entries or 1), 1)}")
            shown = [f"{field}_length" if i == state.growing else n for i, n in enumerate(shape)]
            remark = f"{quoted(state.input.name)} {describe_shape(tuple(shown))}"
            fields.append(f"{kind} {field}[{macro}];  // {remark}")
            next_fields.append(f"const {kind} *{next_field};  // {quoted(state.output.name)}")
            if state in self.growing:
                fields.append(f"int32_t {field}_length;  // from 0 to {state.capacity}")
                next_fields.append(f"int32_t {next_field}_length;  // its axis {state.growing}")
        return fill(
            "state.h.in",
            name=self.names.prefix,
            sizes=sizes,
            fields=fields,
            next_fields=list(dict.fromkeys(next_fields)),
            result="int" if self.limited else "void",
            when_full=FULL_STATE if self.limited else [],
        )

    def usage(self) -> list[str]:
        name = self.names.prefix
        fields = [self._spell(state)[1] for state in self.states]
        fields += [f"{self._spell(state)[1]}_length" for state in self.growing]
        return [
            f"static {name}_state state;",
            f"{name}_reset(&state);",
            "// Feed the state to the model, and after each run:",
            f"{name}_next_state next = {{",
            *(f"    .{field} = ...," for field in dict.fromkeys(fields)),
            "};",
            f"{name}_carry(&state, &next);",
        ]

    def source(self) -> str:
        reset, carry = [], []
        for state in self.limited:
            length = f"next->{self._spell(state)[1]}{'_length' if state in self.growing else '[0]'}"
            carry.append(f"if ({length} < 0 || {length} > {state.capacity}) return 1;")
        for state in self.states:
            reset += self._reset(state)
            carry += self._carry(state)
        return fill(
            "state.c.in",
            name=self.names.prefix,
            reset=reset,
            carry=[*carry, "return 0;"] if self.limited else carry,
            result="int" if self.limited else "void",
        )

    def _reset(self, state: State) -> list[str]:
        printer, (field, _, macro) = CPrinter({}), self._spell(state)
        if state in self.growing:
            return [f"state->{field}_length = 0;"]
        if not state.initial.ndim:
            value = printer.number(state.initial.item())
            return [f"for (int32_t i = 0; i < {macro}; i++) state->{field}[i] = {value};"]
        values = printer.numbers(state.initial_values(self.batch).ravel().tolist())
        return [
            f"static const {c_type(state.input.dtype)} first_{field}[] = {{{values}}};",
            f"memcpy(state->{field}, first_{field}, sizeof state->{field});",
        ]

    def _carry(self, state: State) -> list[str]:
        field, next_field, _ = self._spell(state)
        if state not in self.growing:
            return [f"memmove(state->{field}, next->{next_field}, sizeof state->{field});"]
        count = f"(size_t)state->{field}_length * {self._entry_size(state)}"
        return [
            f"state->{field}_length = next->{next_field}_length;",
            f"memmove(state->{field}, next->{next_field}, {count} * sizeof *state->{field});",
        ]

    def _entry_size(self, state: State) -> int:
        """In values: all of a fixed state, or what one more entry adds to a growing one."""
        sizes = with_batch(state.shape, self.batch)
        return math.prod(size for axis, size in enumerate(sizes) if axis != state.growing)

    def _spell(self, state: State) -> tuple[str, str, str]:
        field = self.names.field(state.input.name)
        return field, self.names.field(state.output.name), self.names.macro(field, "SIZE")
