"""`--emit python`: a module with the class `Model`."""

from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.contract.emitters import Emission, emitter
from surgery.core.graph import Tensor
from surgery.core.program import Port, Program
from surgery.emit.lowering import lower
from surgery.emit.python.tail import tail_source
from surgery.emit.running.check import check_python
from surgery.emit.running.hosts import Subject
from surgery.emit.running.tail_check import Code
from surgery.emit.shared.printing import fill, write_source
from surgery.emit.shared.state import state_of

TAIL_IMPORTS = ["import math", "from pathlib import Path", "from typing import Any"]


@emitter("python")
def emit_python(emission: Emission) -> dict[str, Any]:
    """A Python class that runs the model, carries its state and runs its tail in NumPy."""
    code = _write(emission.program, emission.model)
    return {**code.report, **check_python(emission, code)}


def _write(program: Program, model: Path) -> Code:
    lowered = lower(program.tail, integer_bits=64) if program.tail else None
    state = [
        f"{s.input.name!a}: ({_type(s.input)}, {s.output.name!a}, {_literal(s.initial)}),"
        for s in state_of(program)
    ]
    module = fill(
        "model.py.in",
        model=ascii(model.name),
        imports=TAIL_IMPORTS if lowered else ["from pathlib import Path"],
        inputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.inputs],
        outputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.outputs],
        state=state,
        run_tail=["values.update(tail(values))"] if lowered else [],
    )
    path = model.with_suffix(".py")
    write_source(path, module.replace("{\n}", "{}"), "\n" + tail_source(lowered) if lowered else "")
    return Code("Python", Subject(program, model), lowered, _write, report={"files": [path.name]})


def _type(tensor: Tensor) -> str:
    port = Port.of(tensor).as_json()
    return f"{None if tensor.other_type else port['dtype']!a}, {port['shape']!a}"


def _literal(values: Any) -> str:
    if np.ndim(values):
        return f"[{', '.join(map(_literal, values))}]"
    return repr(values.item()) if np.isfinite(values) else f"float('{values}')"
