"""The C# class that needs no engine: a model's inputs and outputs, its state and its tail."""

from collections.abc import Iterable

from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.csharp.names import KEYWORDS, CSharpNames
from surgery.emit.csharp.tokens import token_methods, tokens_of
from surgery.emit.lowering.statements import Call, Lowered
from surgery.emit.lowering.values import Function, Value, constant, kind_of
from surgery.emit.shared.naming import Scope, camel, describe_tensor, pascal, tensor_words
from surgery.emit.shared.printing import Printer, fill
from surgery.emit.shared.state import State, state_of, with_batch
from surgery.emit.shared.variables import name_values

FULL_STATE = 'throw new OverflowException("the state is full; call Reset()");'


class CSharpPrinter(Printer):
    COMMENT = "//"
    IF, ELSE, END = ("if ({} != 0)", "{"), ("}", "else", "{"), ("}",)
    FOR = ("for ({counter}[0] = 0; {counter}[0] < {count}; {counter}[0]++)", "{")
    FALSE, TRUE = "false", "true"
    FLOAT, INFINITY, NAN = "{}f", "float.PositiveInfinity", "float.NaN"

    def call(self, call: Call) -> str:
        arguments = ", ".join(map(self.argument, (call.result, *call.arguments)))
        return f"{pascal(call.kernel.split('_'))}({arguments});"

    def tensor(self, value: Value) -> str:
        return self.names[value]

    def scalar(self, value: Value) -> str:
        return f"{self.names[value]}[0]"

    def function(self, function: Function) -> str:
        return pascal([*function.name.split("_"), function.kind])

    def declare(self, value: Value, room: tuple[int, ...] = ()) -> str:
        holder, name = f"Values<{value.kind}>", self.names[value]
        if value.data is None:
            return f"readonly {holder} {name} = new {holder}({', '.join(map(str, room))});"
        shape, entries = self.numbers(value.data.shape), self.numbers(value.data.ravel().tolist())
        return f"static readonly {holder} {name} = new {holder}({shape}).Holding({entries});"


def core_class(program: Program, lowered: Lowered | None, names: CSharpNames) -> list[str]:
    """The members of the class."""
    outer = {tensor.name for tensor in (*program.inputs, *program.outputs)}
    inner = [t for t in (*program.graph.inputs, *program.graph.outputs) if t.name not in outer]
    scope, title = scope_for(names), "What passes between the model, its state and its tail."
    groups = interface(program, names, scope, title, inner)
    if lowered:
        assert program.tail
        ports = {lowered.inputs[t.name]: names.field(t) for t in program.tail.graph.inputs}
        ports |= {lowered.outputs[t.name]: names.field(t) for t in program.tail.graph.outputs}
        printer = CSharpPrinter(name_values(lowered, scope, ports))
        groups += [
            fill("tail.cs.in", body=printer.block(lowered.body)),
            "\n".join(map(printer.declare, (*lowered.constants, *lowered.temporaries))),
        ]
    return members_of(groups, names)


def scope_for(names: CSharpNames) -> Scope:
    return Scope(camel, [*KEYWORDS, "batch", "ids", "id", "i", "oneToken", *names.library.names])


def interface(
    program: Program, names: CSharpNames, scope: Scope, inner_title: str, inner: list[Tensor]
) -> list[str]:
    """The groups of members for the ports and the state."""
    outputs, states = [t for t in program.outputs if t not in program.inputs], state_of(program)
    groups = [
        _ports("Inputs: fill these.", program.inputs, names, batch=1, are_inputs=True),
        _ports("Outputs: they hold until the next run.", outputs, names, batch=0),
        _ports(inner_title, inner, names, batch=1),
    ]
    if tokens := tokens_of(program):
        groups.append(token_methods(tokens, names, has_state=bool(states)))
    if states:
        groups.append(_state(states, names, scope))
    return groups


def members_of(groups: list[str], names: CSharpNames) -> list[str]:
    """The groups, and then the kernels that they need."""
    groups = [group for group in groups if group]
    return "\n\n".join([*groups, names.library.needed_by("\n".join(groups))]).splitlines()


def _ports(
    title: str,
    tensors: Iterable[Tensor],
    names: CSharpNames,
    *,
    batch: int,
    are_inputs: bool = False,
) -> str:
    lines = {}
    for tensor in tensors:
        holder = f"Values<{kind_of(tensor.dtype)}>"
        shape = with_batch(tensor.shape, batch) if tensor.shape is not None else (0,)
        sizes = ", ".join(map(str, shape))
        axis = free_axis(tensor) if are_inputs else None
        free = "" if axis is None else f".FreeAlong({axis})"
        lines[tensor.name] = (
            f"// {describe_tensor(tensor)}\n"
            f"public readonly {holder} {names.field(tensor)} = new {holder}({sizes}){free};"
        )
    return "\n".join([f"// {title}", "", *lines.values()]) if lines else ""


def _state(states: list[State], names: CSharpNames, scope: Scope) -> str:
    printer, reset = CSharpPrinter({}), []
    for state in states:
        field, first = names.field(state.input), constant(state.initial)
        printer.names[first] = scope.claim(["first", *tensor_words(state.input.name)])
        free_axes = (axis for axis, dim in enumerate(state.shape) if isinstance(dim, str))
        reset += [f"{field}.FitLike({field}, {axis}, batch);" for axis in free_axes]
        if state.growing is not None:
            reset.append(f"{field}.FitLike({field}, {state.growing}, 0);")
        reset.append(f"Fill({field}, {printer.tensor(first)});")
    carry = full_state_checks(states, names)
    carry += [f"Copy({names.field(s.input)}, {names.field(s.output)});" for s in states]
    free = any(state.input.static_shape is None for state in states)
    return fill(
        "state.cs.in",
        name=names.class_name,
        parameter="int batch = 1" if free else "",
        reset=reset,
        carry=carry,
        firsts=list(map(printer.declare, printer.names)),
    )


def free_axis(tensor: Tensor) -> int | None:
    """The one whose size follows from a number of values. A free batch gives way to a length."""
    free = [axis for axis, dim in enumerate(tensor.shape or ()) if isinstance(dim, str)]
    if len(free) > 1 and free[0] == 0:
        del free[0]
    return free[0] if len(free) == 1 else None


def full_state_checks(states: Iterable[State], names: CSharpNames) -> list[str]:
    return [f"if ({_filled(s, names)} > {s.capacity}) {FULL_STATE}" for s in states if s.capacity]


def _filled(state: State, names: CSharpNames) -> str:
    return names.field(state.output) + (
        "[0]" if state.growing is None else f".Size({state.growing})"
    )
