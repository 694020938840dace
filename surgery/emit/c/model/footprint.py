"""What a whole model's C takes on a Cortex-M4F.

Weights and buffers are exact. Code and stack are counted from the source, at rates that were fitted
to 48 images from gcc 12 at -O2 with newlib-nano. `benchmarks/cortex_m` shows how near they come.
"""

import re

from surgery.core.contract.footprint import Footprint, LayerBytes
from surgery.core.program import Program
from surgery.emit.c.model.source import CModel
from surgery.emit.c.names import c_dtype
from surgery.emit.c.workspace import CELL_BYTES

START_UP_BYTES = 490
# The bytes of code that each match in the layers' source stands for.
CODE_BYTES = {
    r"\bfor \(": 25,
    r"\[": 2,
    r"window \+= ": 30,
    r"\b(sigmoid|hyperbolic_tangent)\(": 190,
    r"\b(taps_within|copy_floats|fill_floats)\(| \? ": 17,
    r"\b(FIXED|ROOM|renewed)\(": 45,
}
BYTES_A_SUM, BYTES_A_KERNEL_STATEMENT = 15, 6
LIBM_BYTES = {
    "atanf": 480,
    "ceilf": 150,
    "cosf": 4160,
    "erff": 2550,
    "expf": 670,
    "floorf": 160,
    "fmodf": 480,
    "logf": 650,
    "pow": 6920,
    "powf": 2440,
    "rintf": 200,
    "sinf": 4160,
    "sqrtf": 130,
    "tanhf": 970,
}
ERRNO_BYTES = 104  # of RAM, which libm brings in
LEAST_STACK, STACK_OF_A_WALK, STACK_A_TENSOR, STACK_A_SUM = 120, 305, 25, 10


def footprint_of(model: CModel, program: Program, file: str) -> Footprint:
    layout, functions = model.layout, model.functions
    layers, kernels = "\n".join(function.code for function in functions), model.kernels()
    libm = sum(
        size for name, size in LIBM_BYTES.items() if re.search(rf"\b{name}\(", layers + kernels)
    )
    code = sum(size * len(re.findall(pattern, layers)) for pattern, size in CODE_BYTES.items())
    code += BYTES_A_SUM * sum(map(int, re.findall(r"\bs\d\[(\d+)\]", layers)))
    if "status" in kernels:
        code += BYTES_A_KERNEL_STATEMENT * kernels.count(";")
    tables = [table for function in functions for table in function.tables]
    inputs = ((t.size or 0) * c_dtype(t.dtype).itemsize for t in layout.ports.inputs.values())
    ram = {
        "state": CELL_BYTES * sum(state.input.size or 0 for state in layout.ports.states),
        "scratch": CELL_BYTES * layout.scratch.cells,
        "inputs and outputs": sum(inputs) + layout.output_bytes,
        "stack": _stack(model, kernels) + (ERRNO_BYTES if libm else 0),
    }
    ops = {node.name: str(node) for half in program.halves for node in half.nodes()}
    by_layer = [
        LayerBytes(
            ops.get(function.node, f'"{function.node}"'),
            sum(table.size for table in function.tables),
            CELL_BYTES * layout.scratch.by_node.get(function.node, 0),
        )
        for function in functions
    ]
    return Footprint(
        file,
        {"weights": sum(table.size for table in tables), "code": START_UP_BYTES + code + libm},
        ram,
        by_layer,
        float_weights=sum(table.size for table in tables if table.holds_float_weights),
    )


def _stack(model: CModel, kernels: str) -> int:
    codes = [function.code for function in model.functions]
    tensors = (len(re.findall(r"\b(FIXED|ROOM)\(|\btensor \w+;", code)) for code in codes)
    sums = (int(count) for code in codes for count in re.findall(r"float sums\[(\d+)", code))
    walk = STACK_OF_A_WALK if "} walk;" in kernels else 0
    return (
        LEAST_STACK
        + walk
        + STACK_A_TENSOR * max(tensors, default=0)
        + STACK_A_SUM * max(sums, default=0)
    )
