"""A tail in C: its types in the header, and its function in the source file."""

import math

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.c.capacities import Limits, input_bound
from surgery.emit.c.names import RESERVED, CNames, c_type
from surgery.emit.c.workspace import CELL_BYTES, plan_workspace
from surgery.emit.kernels import Library
from surgery.emit.lowering.statements import Call, Lowered
from surgery.emit.lowering.values import Function, Value
from surgery.emit.lowering.widths import is_read_as_a_limit
from surgery.emit.shared.naming import Scope, describe_tensor, snake
from surgery.emit.shared.printing import Printer, fill
from surgery.emit.shared.variables import name_values

CELL_TYPES = {"float": "float", "int": "int32_t"}
SORTING_KERNELS = ("non_max_suppression", "top_k")
LOCAL_NAMES = ("entry", "failure", "inputs", "outputs", "run", "scratch", "work")
DEFINED_NAME = r"^#define (\w+)|^\w+_FUNCTION\((\w+)|(?s:^typedef .*\} (\w+);)|(\w+)\("


def kernel_library() -> Library:
    return Library("kernels.c", DEFINED_NAME)


class CPrinter(Printer):
    COMMENT = "//"
    IF, ELSE, END = ("if ({}) {",), ("} else {",), ("}",)
    FALSE, TRUE = "0", "1"
    FLOAT, INFINITY, NAN = "{}f", "INFINITY", "NAN"
    heap = "&scratch"  # of the kernels that sort

    def call(self, call: Call) -> str:
        scratch = [self.heap] if call.kernel in SORTING_KERNELS else []
        arguments = [self.argument(argument) for argument in call.arguments]
        if call.kernel == "concat":
            arguments[1:] = [f"PARTS({', '.join(arguments[1:])})"]
        return f"TRY({call.kernel}({', '.join([self.tensor(call.result), *scratch, *arguments])}));"

    def tensor(self, value: Value) -> str:
        return f"&{self.names[value]}"

    def scalar(self, value: Value) -> str:
        return f"{value.kind}_in({self.tensor(value)})"

    def function(self, function: Function) -> str:
        return f"{function.name}_{function.kind}"

    def constant(self, value: Value) -> str:
        assert value.data is not None
        entries = self.numbers(value.data.ravel().tolist() or [0])
        fields = f"{value.kind.upper()}S({entries}), {_shape_fields(value.data.shape)}"
        return f"static const tensor {self.names[value]} = {{{fields}}};"


class CTail:
    def __init__(
        self, program: Program, lowered: Lowered, names: CNames, batch: int, limits: Limits
    ) -> None:
        assert program.tail
        self.program, self.lowered, self.names = program.tail, lowered, names
        graph = program.tail.graph
        self.inputs = {lowered.inputs[tensor.name]: tensor for tensor in graph.inputs}
        self.outputs = {lowered.outputs[tensor.name]: tensor for tensor in graph.outputs}
        largest = _largest_shapes(program, batch)
        bounds = {
            v: input_bound(largest[t.name], v, t.dtype == "bool") for v, t in self.inputs.items()
        }
        converted = [v for v, t in self.inputs.items() if c_type(t.dtype) != CELL_TYPES[v.kind]]
        self.workspace = plan_workspace(lowered, bounds, converted, limits)
        self.capacities = self.workspace.capacities
        free = any(tensor.static_shape is None for tensor in self.inputs.values())
        self.caps = ({"batch": batch} if free else {}) | self.capacities.caps

    def header(self) -> str:
        limits = ", ".join(f"{name} <= {limit}" for name, limit in self.caps.items())
        sizes, inputs, outputs = [], [], []
        for value, tensor in self.inputs.items():
            field, macro, rank = self._port(value, tensor)
            sizes.append(f"#define {macro} {self.capacities.of(value)}")
            inputs.append(f"const {c_type(tensor.dtype)} *{field};  // {describe_tensor(tensor)}")
            if tensor.static_shape is None:
                inputs.append(f"int32_t {field}_shape[{rank}];")
        for value, tensor in self.outputs.items():
            field, macro, rank = self._port(value, tensor)
            sizes.append(f"#define {macro} {max(self.capacities.of(value), 1)}")
            array = f"{CELL_TYPES[value.kind]} {field}[{macro}]"
            outputs.append(f"{array};  // {describe_tensor(tensor)}")
            if rank:
                outputs.append(f"int32_t {field}_shape[{rank}];")
        return fill(
            "tail.h.in",
            name=self.names.prefix,
            NAME=self.names.macro(),
            promise=f"They hold while {limits}." if limits else "They hold for any input.",
            sizes=sizes,
            cells=self.workspace.cells,
            bytes=self.workspace.cells * CELL_BYTES,
            inputs=inputs or ["char unused;"],
            outputs=outputs,
        )

    def usage(self) -> list[str]:
        name = self.names.prefix
        fields = []
        for value, tensor in self.inputs.items():
            field = self.names.field(tensor.name)
            fields.append(f"    .{field} = ...,")
            if tensor.static_shape is None:
                largest = (int(dim.high) for dim in self.capacities.bounds[value].dims)
                fields.append(f"    .{field}_shape = {{{', '.join(map(str, largest))}}},")
        return [
            f"static {name}_workspace workspace;",
            f"static {name}_tail_outputs outputs;",
            "// After each run of the model:",
            f"{name}_tail_inputs inputs = {{",
            *fields,
            "};",
            f"if ({name}_tail(&inputs, &outputs, &workspace) == {self.names.macro('OK')}) ...",
        ]

    def source(self) -> str:
        library = kernel_library()
        scope = Scope(snake, [*RESERVED, *LOCAL_NAMES, *library.names])
        printer = CPrinter(name_values(self.lowered, scope, {}))
        inputs = [value for value in self.inputs if value in self.lowered.reads]
        written = [*self.outputs, *self.lowered.temporaries]
        constants = [printer.constant(value) for value in self.lowered.constants]
        buffers = [self._declare(printer.names[value], value) for value in inputs + written]
        if self.workspace.scratch:
            buffers.append(self._declare("scratch", self.workspace.scratch))
        shapes, clear = [], []
        for value, tensor in self.outputs.items():
            field, _, rank = self._port(value, tensor)
            if rank:
                shape = f"outputs->{field}_shape"
                shapes.append(f"give_shape({shape}, {rank}, {printer.tensor(value)});")
                clear.append(f"memset({shape}, 0, sizeof {shape});")
        function = fill(
            "tail.c.in",
            name=self.names.prefix,
            constants=[*constants, ""] if constants else [],
            buffers=buffers,
            inputs=[line for value in inputs for line in self._take(printer.names[value], value)],
            body=printer.block(self.lowered.body),
            shapes=shapes,
            clear=clear,
        )
        # One more than any tensor needs, as an If may leave a rank that its bound does not show.
        rank = max(len(bound.dims) for bound in self.capacities.bounds.values()) + 1
        return "\n\n".join((f"#define MAX_RANK {rank}", library.needed_by(function), function))

    def _port(self, value: Value, tensor: Tensor) -> tuple[str, str, int]:
        field, bound = self.names.field(tensor.name), self.capacities.bounds[value]
        macro = self.names.macro(field, "CAPACITY" if bound.exact_shape is None else "SIZE")
        return field, macro, len(bound.dims)

    def _declare(self, name: str, value: Value) -> str:
        if value in self.workspace.offsets:
            data, capacity = f"work + {self.workspace.offsets[value]}", self.workspace.sizes[value]
        elif tensor := self.inputs.get(value) or self.outputs.get(value):
            holder = "inputs" if value in self.inputs else "outputs"
            data = f"(cell *){holder}->{self.names.field(tensor.name)}"
            capacity = self.capacities.of(value)
        else:
            return f"tensor {name} = {{0}};"
        shape = self.inputs[value].static_shape if value in self.inputs else None
        room = f".capacity = {capacity}" if shape is None else _shape_fields(shape)
        return f"tensor {name} = {{{data}, {room}}};"

    def _take(self, name: str, value: Value) -> list[str]:
        tensor, lines = self.inputs[value], []
        field = f"inputs->{self.names.field(tensor.name)}"
        if tensor.static_shape is None:
            declared = ", ".join(str(d) if isinstance(d, int) else "-1" for d in tensor.shape or ())
            shapes = f"{tensor.rank}, {field}_shape, (const int32_t[]){{{declared}}}"
            lines.append(f"TRY(take_shape(&{name}, {shapes}));")
        is_wide = tensor.dtype in ("int64", "uint32", "uint64")
        if is_wide and not is_read_as_a_limit(self.program, tensor):
            lines.append(f"REQUIRE_32_BITS({name}, {field});")
        if value in self.workspace.offsets:
            lines.append(f"CONVERT_{value.kind.upper()}S({name}, {field});")
        return lines


def _shape_fields(shape: tuple[int, ...]) -> str:
    dims = f", .rank = {len(shape)}, .dims = {{{', '.join(map(str, shape))}}}" if shape else ""
    return f".size = {math.prod(shape)}{dims}"


def _largest_shapes(program: Program, batch: int) -> dict[str, tuple[int, ...]]:
    """The shapes of the tail's inputs when the model's free leading axes are `batch`."""
    twin = program.copy()
    assert twin.tail
    leading = {tensor.shape[0] for tensor in twin.inputs if tensor.shape}
    for tensor in (*twin.graph.inputs, *twin.inputs):
        if tensor.shape:
            dims = (batch if isinstance(d, str) and d in leading else d for d in tensor.shape)
            tensor.shape = tuple(dims)
    twin.tidy()
    shapes = {}
    for tensor in twin.tail.graph.inputs:
        if tensor.static_shape is None:
            raise SurgeryError(
                f"C needs a largest size for the tail's input {describe_tensor(tensor)}",
                "fix the model's input sizes first, with fix_shapes or --shape",
            )
        shapes[tensor.name] = tensor.static_shape
    return shapes
