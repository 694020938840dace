"""`--emit python`: a module with the class `Model`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.contract.emitters import Emission, emitter
from surgery.core.graph import Shape, Tensor
from surgery.core.program import Port, Program
from surgery.emit.lowering import lower, lower_model
from surgery.emit.lowering.statements import Lowered
from surgery.emit.python.tail import tail_source
from surgery.emit.running.check import check_python
from surgery.emit.running.hosts import Subject
from surgery.emit.running.tail_check import Code
from surgery.emit.shared.printing import fill, write_source
from surgery.emit.shared.state import State, state_of

# Each with what shows that the module needs it.
IMPORTS = {
    "import base64": "base64.",
    "import math": "math.",
    "from pathlib import Path": "Path(",
    "from typing import Any": "Any",
}
RUN_SESSION = [
    "results = self._session.run(self._writes, {name: values[name] for name in self._reads})",
    "values.update(zip(self._writes, results))",
]
WITHOUT_AN_ENGINE: dict[str, object] = {
    "purpose": "A whole model, which needs only NumPy",
    "engine": [],
    "constructor": ["def __init__(self):", "    self.reset()"],
    "run_model": ["values.update(compute(values))"],
    "run_tail": [],
}
CAPACITIES = "# Output: (the axis along which it grows, or None if it counts; its capacity)."
CHECK_CAPACITIES = [
    "for name, (axis, most) in CAPACITIES.items():",
    "    if (values[name].item() if axis is None else values[name].shape[axis]) > most:",
    '        raise OverflowError(f"the state would pass its capacity of {most}; call reset()")',
]


@emitter("python")
def emit_python(emission: Emission) -> dict[str, Any]:
    """A Python class that runs the model, carries its state and runs its tail in NumPy.

    For the target `no-runtime` it computes the whole model in NumPy.
    """
    code = _write(emission.is_whole_model, emission.program, emission.model)
    return {**code.report, **check_python(emission, code)}


def _write(is_whole: bool, program: Program, model: Path) -> Code:
    lowered: Lowered | None
    if is_whole:
        lowered, parts = lower_model(program, integer_bits=64), WITHOUT_AN_ENGINE
    else:
        lowered = lower(program.tail, integer_bits=64) if program.tail else None
        parts = _with_onnxruntime(program, model)
    functions = "\n" + tail_source(lowered, is_whole=is_whole) if lowered else ""
    states = state_of(program)
    limits = {s.output.name: (s.growing, s.capacity) for s in states if s.capacity}
    module = fill(
        "model.py.in",
        imports=[line for line, use in IMPORTS.items() if use in f"{parts['engine']}{functions}"],
        inputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.inputs],
        outputs=[f"{tensor.name!a}: ({_type(tensor)})," for tensor in program.outputs],
        state=list(map(_state_entry, states)),
        capacities=[CAPACITIES, f"CAPACITIES = {limits!a}"] if limits else [],
        check_capacities=CHECK_CAPACITIES if limits else [],
        **parts,
    )
    path, subject = model.with_suffix(".py"), Subject(program, model, is_whole=is_whole)
    write_source(path, module.replace("{\n}", "{}"), functions)
    return Code(
        "Python", subject, lowered, partial(_write, is_whole), report={"files": [path.name]}
    )


def _with_onnxruntime(program: Program, model: Path) -> dict[str, object]:
    place = f"MODEL = Path(__file__).resolve().with_name({model.name!a})"
    return {
        "purpose": "Runs the ONNX file beside this module",
        "engine": ["import onnxruntime", "", place],
        "constructor": [fill("session.py.in")],
        "run_model": RUN_SESSION,
        "run_tail": ["values.update(tail(values))"] if program.tail else [],
    }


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
