"""The header and the source file of a whole model."""

from functools import partial

from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.c.capacities import Capacities, Limits, fixed_input_bounds
from surgery.emit.c.model.functions import functions_of
from surgery.emit.c.model.memory import lay_out
from surgery.emit.c.model.ports import Ports
from surgery.emit.c.model.writing import File, literal
from surgery.emit.c.names import RESERVED, CNames, c_type
from surgery.emit.c.tail import CELL_TYPES, DEFINED_NAME, CPrinter
from surgery.emit.c.workspace import CELL_BYTES, within_modest_memory
from surgery.emit.kernels import Library
from surgery.emit.lowering.statements import Lowered
from surgery.emit.lowering.values import constant
from surgery.emit.shared.naming import Scope, describe_tensor, snake
from surgery.emit.shared.printing import fill
from surgery.emit.shared.state import State

# The variables of the loops, and the functions of libm that formulas call.
LOCAL_NAMES = """
    at atanf bottom c ceilf channel column cosf count erff expf fabsf failure floorf fmodf i image
    in inputs isnan j k left logf model outputs place plane powf right rintf row sinf sqrtf sum sums
    top
    w weights window x
""".split()  # noqa: SIM905
NUMBERED_NAMES = [f"{letter}{number}" for letter in "iw" for number in range(32)]


class _Layout:
    """The steps and the memory under one choice of limits."""

    def __init__(self, program: Program, lowered: Lowered, names: CNames, limits: Limits) -> None:
        self.sizes = Capacities(lowered, fixed_input_bounds(program, lowered), limits)
        self.ports = Ports(program, lowered, names, self.sizes)
        self.steps = self.ports.plan()
        self.scratch = lay_out(self.steps)
        self.output_bytes = CELL_BYTES * sum(map(self.ports.cells, self.ports.outputs))
        self.total_bytes = CELL_BYTES * self.scratch.cells + self.output_bytes


class CModel:
    def __init__(self, program: Program, lowered: Lowered, names: CNames, limits: Limits) -> None:
        self.layout = within_modest_memory(partial(_Layout, program, lowered, names), limits)
        self.caps = self.layout.sizes.caps
        self._names, self._ports = names, self.layout.ports
        self._library = Library(("kernels.c", "layers.c"), DEFINED_NAME)
        scope = Scope(snake, [*RESERVED, *LOCAL_NAMES, *NUMBERED_NAMES, *self._library.names])
        file = File(scope, self.layout.scratch.offsets)
        self.functions = functions_of(self.layout.steps, file, names.prefix)

    def usage(self) -> list[str]:
        name, ports = self._names.prefix, self._ports
        return [
            f"static {name}_model model;",
            f"static {name}_model_outputs outputs;",
            f"{name}_model_reset(&model);  // at the start of each sequence",
            "",
            f"{name}_model_inputs inputs = {{",
            *(f"    .{ports.field(tensor)} = ...," for tensor in ports.inputs.values()),
            "};",
            f"if ({name}_model_step(&model, &inputs, &outputs) == 0) ...",
        ]

    def header(self) -> str:
        ports, sizes, inputs, outputs, state = self._ports, {}, [], [], []

        def sized(tensor: Tensor, count: int) -> str:
            word = "CAPACITY" if tensor.static_shape is None else "SIZE"
            macro = self._names.macro(ports.field(tensor), word)
            sizes[macro] = f"#define {macro} {count}"
            return f"{ports.field(tensor)}[{macro}];  // {describe_tensor(tensor)}"

        for value, tensor in ports.inputs.items():
            sized(tensor, ports.cells(value))
            field = f"const {c_type(tensor.dtype)} *{ports.field(tensor)}"
            inputs.append(f"{field};  // {describe_tensor(tensor)}")
        for value, tensor in ports.outputs.items():
            outputs.append(f"{CELL_TYPES[value.kind]} {sized(tensor, ports.cells(value))}")
            if rank := ports.rank_to_report(value):
                outputs.append(f"int32_t {ports.field(tensor)}_shape[{rank}];")
        for each in ports.states:
            entry = CELL_TYPES[constant(each.initial).kind]
            state.append(f"{entry} {sized(each.input, each.input.size or 1)}")
        limits = ", ".join(f"{name} <= {limit}" for name, limit in self.caps.items())
        return fill(
            "whole_model.h.in",
            name=self._names.prefix,
            NAME=self._names.macro(),
            promise=f" They hold while {limits}." if limits else "",
            sizes=list(sizes.values()),
            state=state,
            cells=max(self.layout.scratch.cells, 1),
            inputs=inputs or ["char unused;"],
            outputs=outputs,
        )

    def source(self) -> str:
        ports = self._ports
        unsized = [ports.field(t) for v, t in ports.outputs.items() if ports.rank_to_report(v)]
        entry_points = fill(
            "whole_model.c.in",
            name=self._names.prefix,
            reset=[line for state in ports.states for line in self._reset(state)]
            or ["(void)model;"],
            clear=[f"memset(outputs->{f}_shape, 0, sizeof outputs->{f}_shape);" for f in unsized],
            calls=[function.call for function in self.functions],
        )
        parts = [self.kernels(), *(function.text for function in self.functions), entry_points]
        return "\n\n".join(filter(None, parts))

    def kernels(self) -> str:
        layers = "\n".join(f"{function.code}\n{function.call}" for function in self.functions)
        kernels = self._library.needed_by(layers)
        # One more than any tensor needs, as an If may leave a rank that its bound does not show.
        rank = max(len(bound.dims) for bound in self.layout.sizes.bounds.values()) + 1
        parts = [
            f"#define MAX_RANK {rank}" if "MAX_RANK" in kernels else "",
            kernels,
            fill("unrolled.c.in") if "EACH_CHANNEL" in layers else "",
        ]
        return "\n\n".join(filter(None, parts))

    def _reset(self, state: State) -> list[str]:
        field, first = self._ports.field(state.input), constant(state.initial_values(1))
        each = f"for (int32_t i = 0; i < {state.input.size}; i++) model->{field}[i]"
        assert first.data is not None
        values = first.data.ravel().tolist()
        if not state.initial.ndim:
            return [f"{each} = {literal(value)};" for value in values[:1]]
        table = f"first_{field}[] = {{{CPrinter({}).numbers(values)}}}"
        return [f"static const {CELL_TYPES[first.kind]} {table};", f"{each} = first_{field}[i];"]
