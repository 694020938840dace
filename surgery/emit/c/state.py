"""State in C: a struct, a reset and a carry."""

from surgery.emit.c.names import CNames, c_type
from surgery.emit.c.tail import CPrinter
from surgery.emit.shared.naming import describe_shape, quoted
from surgery.emit.shared.printing import fill
from surgery.emit.shared.state import State


class CState:
    def __init__(self, states: list[State], names: CNames, batch: int) -> None:
        self.states, self.names, self.batch = states, names, batch

    def header(self) -> str:
        sizes, fields, next_fields = [], [], []
        for state in self.states:
            field, next_field, macro = self._spell(state)
            kind, values = c_type(state.input.dtype), state.initial_values(self.batch)
            sizes.append(f"#define {macro} {max(values.size, 1)}")
            remark = f"{quoted(state.input.name)} {describe_shape(values.shape)}"
            fields.append(f"{kind} {field}[{macro}];  // {remark}")
            next_fields.append(f"const {kind} *{next_field};  // {quoted(state.output.name)}")
        return fill(
            "state.h.in",
            name=self.names.prefix,
            sizes=sizes,
            fields=fields,
            next_fields=list(dict.fromkeys(next_fields)),
        )

    def usage(self) -> list[str]:
        name = self.names.prefix
        fields = dict.fromkeys(f"    .{self._spell(state)[1]} = ...," for state in self.states)
        return [
            f"static {name}_state state;",
            f"{name}_reset(&state);",
            "// Feed the state to the model, and after each run:",
            f"{name}_next_state next = {{",
            *fields,
            "};",
            f"{name}_carry(&state, &next);",
        ]

    def source(self) -> str:
        printer, reset, carry = CPrinter({}), [], []
        for state in self.states:
            field, next_field, macro = self._spell(state)
            values = printer.numbers(state.initial_values(self.batch).ravel().tolist())
            if state.initial.ndim:
                kind = c_type(state.input.dtype)
                reset.append(f"static const {kind} first_{field}[] = {{{values}}};")
                reset.append(f"memcpy(state->{field}, first_{field}, sizeof state->{field});")
            else:
                value = printer.number(state.initial.item())
                reset.append(f"for (int32_t i = 0; i < {macro}; i++) state->{field}[i] = {value};")
            carry.append(f"memmove(state->{field}, next->{next_field}, sizeof state->{field});")
        return fill("state.c.in", name=self.names.prefix, reset=reset, carry=carry)

    def _spell(self, state: State) -> tuple[str, str, str]:
        field = self.names.field(state.input.name)
        return field, self.names.field(state.output.name), self.names.macro(field, "SIZE")
