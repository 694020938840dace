"""Prints steps as C functions, one for each layer."""

import re
from dataclasses import dataclass

from surgery.emit.c.model.nests import nest_lines
from surgery.emit.c.model.steps import (
    Choice,
    KernelCall,
    Line,
    Nest,
    Operand,
    Step,
    Turns,
    Unsized,
    unsized_in,
)
from surgery.emit.c.model.views import View
from surgery.emit.c.model.writing import File, Table, Writer, loop
from surgery.emit.c.tail import CPrinter
from surgery.emit.lowering.statements import VIEW_KERNELS
from surgery.emit.lowering.values import Value
from surgery.emit.shared.naming import quoted
from surgery.emit.shared.printing import indent
from surgery.emit.shared.variables import words_for

# What a layer may take, with {} for the model's name.
PARAMETERS = {
    "model": "{}_model *model",
    "inputs": "const {}_model_inputs *inputs",
    "outputs": "{}_model_outputs *outputs",
}
CAN_FAIL = re.compile(r"\b(TRY|REQUIRE\w*)\(|return OVER_CAPACITY")


@dataclass(frozen=True)
class Function:
    node: str
    tables: list[Table]  # those that no earlier function reads
    code: str  # with its tiles above it
    call: str

    @property
    def text(self) -> str:
        return "\n\n".join([*(table.text for table in self.tables), self.code])


def functions_of(steps: list[Step], file: File, prefix: str) -> list[Function]:
    return [
        _Layer(layer, Writer(file, layer[0].node)).function(prefix) for layer in _by_layer(steps)
    ]


def _by_layer(steps: list[Step]) -> list[list[Step]]:
    """A tensor whose shape is not fixed is a local variable, so its steps stay together."""
    unsized = [unsized_in(step) for step in steps]
    last_use = {value: index for index, values in enumerate(unsized) for value in values}
    layers: list[list[Step]] = []
    held_until = -1
    for index, step in enumerate(steps):
        if index > held_until and (not layers or step.node != layers[-1][-1].node):
            layers.append([])
        layers[-1].append(step)
        held_until = max([held_until, *(last_use[value] for value in unsized[index])])
    return layers


class _Layer:
    def __init__(self, steps: list[Step], writer: Writer) -> None:
        self._steps, self._writer = steps, writer
        values = dict.fromkeys(value for step in steps for value in unsized_in(step))
        self._unsized = {value: writer.scope.claim(words_for(value)) for value in values}

    def function(self, prefix: str) -> Function:
        writer, node = self._writer, self._steps[0].node
        name = writer.claim_in_file(["layer", *writer.words])
        lines = self._block(self._steps)
        tensors = [f"tensor {tensor};" for tensor in self._unsized.values()]
        body = [*writer.pointers, *tensors, *lines]
        text = "\n".join(body)
        taken = [parameter for parameter in PARAMETERS if f"{parameter}->" in text]
        parameters = ", ".join(PARAMETERS[each].format(prefix) for each in taken) or "void"
        result, call = "void", f"{name}({', '.join(taken)})"
        if CAN_FAIL.search(text):
            result, call, body = "status", f"TRY({call})", [*body, "return OK;"]
        opening = [f"// {quoted(node)}", f"static {result} {name}({parameters}) {{"]
        code = "\n\n".join([*writer.tiles, "\n".join([*opening, *indent(body), "}"])])
        return Function(node, writer.tables, code, f"{call};")

    def _block(self, steps: list[Step]) -> list[str]:
        lines = []
        for step in steps:
            own = self._lines(step)
            has_locals = isinstance(step, Nest) and not own[0].startswith("for (") and own[1:]
            lines += ["{", *indent(own), "}"] if has_locals and steps[1:] else own
        return lines

    def _lines(self, step: Step) -> list[str]:
        match step:
            case Nest():
                return nest_lines(step, self._writer)
            case KernelCall():
                return [self._kernel_call(step)]
            case Line():
                return [step.text.format(self._spell(step.operand) if "{0}" in step.text else "")]
            case Turns():
                return loop(self._writer.name(step.counter), step.count, self._block(step.body))
            case Choice():
                then, otherwise = (
                    indent(self._block(side)) for side in (step.then, step.otherwise)
                )
                opening = f"if (int_in({self._to_read(step.condition)})) {{"
                return [opening, *then, "} else {", *otherwise, "}"]

    def _kernel_call(self, step: KernelCall) -> str:
        names = {value: self._to_read(operand) for value, operand in step.operands.items()}
        names[step.call.result] = self._to_write(step.result, step.call.kernel in VIEW_KERNELS)
        heap = f"ROOM({self._writer.name(step.heap)}, {step.heap.size})" if step.heap else ""
        return _KernelPrinter(names, heap).call(step.call)

    def _spell(self, operand: Operand) -> str:
        if isinstance(operand, Unsized):
            return self._unsized[operand.value]
        return self._writer.address(operand)

    def _to_read(self, operand: Operand) -> str:
        if isinstance(operand, Unsized):
            return f"&{self._spell(operand)}"
        dims = ", ".join(map(str, operand.shape or (0,)))
        data = self._spell(operand) if operand.size else "0"
        return f"FIXED({data}, {operand.size}, {len(operand.shape)}, {dims})"

    def _to_write(self, result: Operand, is_view: bool) -> str:
        room = "0, 0" if is_view else f"{self._writer.name(result.buffer)}, {result.buffer.size}"
        if isinstance(result, View):
            return f"ROOM({room})"
        return f"renewed(&{self._spell(result)}, {room})"


class _KernelPrinter(CPrinter):
    """Its names are whole expressions."""

    def __init__(self, names: dict[Value, str], heap: str) -> None:
        super().__init__(names)
        self.heap = heap

    def tensor(self, value: Value) -> str:
        return self.names[value]
