"""`--emit python`: a module with the class `Model`."""

from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.contract.emitters import Emission, emitter
from surgery.core.graph import Shape, Tensor
from surgery.core.program import Port, Program
from surgery.emit.lowering import lower
from surgery.emit.python.tail import tail_source
from surgery.emit.running.check import check_python
from surgery.emit.running.hosts import Subject
from surgery.emit.running.tail_check import Code
from surgery.emit.shared.printing import fill, write_source
from surgery.emit.shared.state import State, state_of

TAIL_IMPORTS = ["import math", "from pathlib import Path", "from typing import Any"]
CAPACITIES = "# Output: (the axis along which it grows, or None if it counts; its capacity)."
CHECK_CAPACITIES = [
    "for name, (axis, most) in CAPACITIES.items():",
    "    if (values[name].item() if axis is None else values[name].shape[axis]) > most:",
    '        raise OverflowError(f"the state would pass its capacity of {most}; call reset()")',
]


@emitter("python")
def emit_python(emission: Emission) -> dict[str, Any]:
    """A Python class that runs the model, carries its state and runs its tail in NumPy."""
    code = _write(emission.program, emission.model)
    return {**code.report, **check_python(emission, code)}


def _write(program: Program, model: Path) -> Code:
    lowered = lower(program.tail, integer_bits=64) if program.tail else None
    states = state_of(program)
    limits = {s.output.name: (s.growing, s.capacity) for s in states if s.capacity}
    module = fill(
        "model.py.in",
        model=ascii(model.name),
        imports=TAIL_IMPORTS if lowered else ["from pathlib import Path"],
        inputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.inputs],
        outputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.outputs],
        state=list(map(_state_entry, states)),
        capacities=[CAPACITIES, f"CAPACITIES = {limits!a}"] if limits else [],
        check_capacities=CHECK_CAPACITIES if limits else [],
        run_tail=["values.update(tail(values))"] if lowered else [],
    )
    path = model.with_suffix(".py")
    write_source(path, module.replace("{\n}", "{}"), "\n" + tail_source(lowered) if lowered else "")
    return Code("Python", Subject(program, model), lowered, _write, report={"files": [path.name]})


def _state_entry(state: State) -> str:
    kind = _type(state.input, state.shape)
    return f"{state.input.name!a}: ({kind}, {state.output.name!a}, {_literal(state.initial)}),"


def _type(tensor: Tensor, shape: Shape | None = None) -> str:
    port = Port(tensor.name, tensor.dtype, shape or tensor.shape).as_json()
    return f"{None if tensor.other_type else port['dtype']!a}, {port['shape']!a}"


def _literal(values: Any) -> str:
    if np.ndim(values):
        return f"[{', '.join(map(_literal, values))}]"
    return repr(values.item()) if np.isfinite(values) else f"float('{values}')"
