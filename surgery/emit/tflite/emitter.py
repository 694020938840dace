"""`--emit tflite`."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import Emission, emitter
from surgery.core.graph.randomness import is_random
from surgery.core.program import Port, Program
from surgery.emit.tflite import tools
from surgery.emit.tflite.interpreters import Interpreter, LiteRt, Micro
from surgery.emit.tflite.reference import Reference
from surgery.emit.tflite.translation import Translation
from surgery.emit.tflite.wrapper import write_wrapper

LET_FIX_PLAN = "let `surgery fix --target tflite-micro` (or litert) plan the steps"


@emitter("tflite")
def emit_tflite(emission: Emission) -> dict[str, Any]:
    """A `.tflite` file, run in the real interpreter and compared."""
    kind = _interpreter_for(emission)
    tools.require(*tools.CONVERTER_MODULES, kind.module)
    _refuse_untestable(emission.program)
    path = emission.bundle.model.with_suffix(".tflite")
    reference = Reference(emission)
    with reference.executor, tempfile.TemporaryDirectory(prefix="surgery-") as folder:
        translation = Translation(reference, kind, Path(folder))
        result = translation.find()
        shutil.copyfile(result.path, path)
    facts = {
        "file": path.name,
        "interpreter": result.name,
        "flash_bytes": path.stat().st_size,
        "arena_bytes": result.arena if isinstance(result, Micro) else None,
        "ops": list(result.contents.ops),
        "inputs": [asdict(port) for port in result.contents.inputs],
        "outputs": [asdict(port) for port in result.contents.outputs],
        "runs": len(reference.feeds),
        "error": reference.largest_error,
    }
    if "c" in emission.requests and isinstance(result, Micro):
        facts["wrapper"] = write_wrapper(emission.program, result, path)
    emission.program.notes += [*translation.notes, *_summary(facts)]
    return facts


def _interpreter_for(emission: Emission) -> type[Interpreter]:
    """Where the target names none, C code beside the model suggests a microcontroller."""
    usual = "micro" if "c" in emission.requests else "litert"
    return Micro if (emission.tflite_interpreter or usual) == "micro" else LiteRt


def _refuse_untestable(program: Program) -> None:
    for tensor in program.graph.inputs:
        if tensor.static_shape is None:
            message = f"a .tflite needs fixed sizes, and the model takes {Port.of(tensor)}"
            raise SurgeryError(message, f"add fix_shapes, or {LET_FIX_PLAN}")
    for node in program.nodes():
        if is_random(node):
            raise SurgeryError(f"{node} is random", f"add noise_inputs, or {LET_FIX_PLAN}")


def _summary(facts: dict[str, Any]) -> list[str]:
    arena = f" and an arena of {facts['arena_bytes']:,} bytes" if facts["arena_bytes"] else ""
    return [
        f"{facts['file']} matches in {facts['interpreter']}: "
        f"the largest error in {facts['runs']} runs is {facts['error']:.1e}",
        f"it takes {facts['flash_bytes']:,} bytes of flash{arena}",
        f"its ops are {', '.join(facts['ops']) or 'none'}",
    ]
