"""Prints a lowered graph as a NumPy function."""

import base64
import builtins
import keyword

from surgery.core.graph import Array
from surgery.emit.kernels import Library
from surgery.emit.lowering.statements import Call, Lowered
from surgery.emit.lowering.values import Function, Value
from surgery.emit.shared.naming import Scope, snake
from surgery.emit.shared.printing import Printer, fill
from surgery.emit.shared.variables import name_values

MOST_INLINE_VALUES = 8
MOST_SPELT_VALUES = 1024  # Python takes 10 s and 1 GB to compile a million numbers
ENCODED_WIDTH = 96
TAIL_OPENING = "@np.errstate"  # how `tail_source` starts
MODULE_NAMES = ("base64", "compute", "inputs", "math", "np", "onnxruntime", "tail")


class PythonPrinter(Printer):
    COMMENT = "#"
    IF, ELSE, END = ("if {}:",), ("else:",), ()
    FOR = ("for {counter} in range({count}):",)
    FALSE, TRUE = "False", "True"
    FLOAT, INFINITY, NAN = "{}", "math.inf", "math.nan"

    def call(self, call: Call) -> str:
        arguments = [self.argument(argument) for argument in call.arguments]
        function = arguments.pop(0) if call.kernel in ("unary", "binary") else call.kernel
        return f"{self.names[call.result]} = {function}({', '.join(arguments)})"

    def tensor(self, value: Value) -> str:
        return self.literal(value) if _is_inline(value) else self.names[value]

    def scalar(self, value: Value) -> str:
        return f"number_in({self.tensor(value)})"

    def function(self, function: Function) -> str:
        return function.name

    def literal(self, value: Value) -> str:
        assert value.data is not None
        if value.data.size > MOST_SPELT_VALUES:
            return _encoded(value.data)
        shape, numbers = value.data.shape, self.numbers(value.data.ravel().tolist())
        dtype = "np.float32" if value.kind == "float" else "np.int64"
        if not shape:
            return numbers if value.kind == "int" else f"{dtype}({numbers})"
        flat = f"{dtype}([{numbers}])"
        return flat if len(shape) == 1 else f"{flat}.reshape{shape}"


def tail_source(lowered: Lowered, *, is_whole: bool = False) -> str:
    """The function `tail`, or for a whole model `compute`, then all that it needs but imports."""
    library = Library("numpy_kernels.py", r"^def (\w+)|^(\w+) =")
    scope = Scope(snake, [*keyword.kwlist, *dir(builtins), *MODULE_NAMES, *library.names])
    names = name_values(lowered, scope, {})
    printer = PythonPrinter(names)
    function = fill(
        "tail.py.in",
        name="compute" if is_whole else "tail",
        what="The whole model"
        if is_whole
        else "The part of the original that is not in the ONNX file",
        inputs=[f"{names[v]} = to_{v.kind}(inputs[{key!a}])" for key, v in lowered.inputs.items()],
        body=printer.block(lowered.body),
        outputs=[f"{key!a}: {names[value]}," for key, value in lowered.outputs.items()],
    )
    tables = (f"{names[v]} = {printer.literal(v)}" for v in lowered.constants if not _is_inline(v))
    return "\n\n\n".join(filter(None, (function, "\n".join(tables), library.needed_by(function))))


def _is_inline(value: Value) -> bool:
    return value.data is not None and value.data.size <= MOST_INLINE_VALUES


def _encoded(data: Array) -> str:
    layout = data.dtype.newbyteorder("<")
    text = base64.b64encode(data.astype(layout).tobytes()).decode()
    rows = (text[at : at + ENCODED_WIDTH] for at in range(0, len(text), ENCODED_WIDTH))
    lines = "\n".join(['base64.b64decode("""', *rows, '""")'])
    return f'np.frombuffer({lines}, "{layout.str}").reshape{data.shape}'
