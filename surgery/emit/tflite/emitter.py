"""`--emit tflite`."""

import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.emitters import Emission, TfliteInterpreter, emitter
from surgery.core.files.load import load
from surgery.core.files.save import save
from surgery.core.graph.randomness import is_random
from surgery.core.program import Port, Program
from surgery.emit.tflite.footprint import Kernels, arena_for, cmsis_note, footprint_of
from surgery.emit.tflite.integers.route import divide_examples, to_integers
from surgery.emit.tflite.reference import EmittedReference
from surgery.emit.tflite.translation import Translation
from surgery.emit.tflite.wrapper import write_wrapper
from surgery.emit.tflite.written import running
from surgery.tflite import tools
from surgery.tflite.interpreters import Interpreter, Micro
from surgery.tflite.without_micro import UNCHECKED, MicroStandIn, interpreter_for, why_not_in_micro
from surgery.transforms.quantise.rounding.pairs import Ranges, stays_int8, strip_rounding

LET_FIX_PLAN = "let `surgery fix --target tflite-micro` (or litert) plan the steps"


@dataclass(frozen=True)
class TfliteOptions:
    names: bool = False
    kernels: Kernels = "reference"


@emitter("tflite", TfliteOptions)
def emit_tflite(emission: Emission) -> dict[str, Any]:
    """A `.tflite` file, run in the real interpreter and compared.

    Options:
        names: Keep a name on every tensor, as some other tools need. Names cost flash.
        kernels: Those that the firmware links, for its arena and its footprint.
    """
    kind, options = _interpreter_for(emission), emission.options_of(TfliteOptions)
    tools.require(*tools.CONVERTER_MODULES, kind.module)
    _refuse_untestable(emission.program)
    path = emission.bundle.model.with_suffix(".tflite")
    with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
        result, reference = _translate(emission, kind, options, Path(folder))
        shutil.copyfile(result.path, path)
    arena = arena_for(result, options.kernels) if isinstance(result, Micro) else None
    emission.runtimes["tflite"] = partial(running, result, emission)
    facts = {
        "file": path.name,
        "interpreter": result.name,
        "flash_bytes": path.stat().st_size,
        "arena_bytes": arena,
        "ops": list(result.contents.ops),
        "inputs": [asdict(port) for port in result.contents.inputs],
        "outputs": [asdict(port) for port in result.contents.outputs],
        "runs": len(reference.feeds),
        "error": reference.largest_error,
    }
    emission.program.notes += _summary(facts, is_lossy=bool(emission.accuracy))
    if isinstance(result, MicroStandIn):
        emission.unchecked.append(
            f"{path.name} agrees in LiteRT, and TFLite Micro has a kernel for each op, but "
            f"{UNCHECKED}: {why_not_in_micro()}"
        )
    if isinstance(result, Micro | MicroStandIn):
        footprint = footprint_of(emission.program, result.contents, path, arena, options.kernels)
        emission.footprints.append(footprint)
        emission.program.notes += cmsis_note(result.contents, options.kernels)
        if "c" in emission.requests:
            facts["wrapper"] = write_wrapper(emission.program, result.contents, path, arena)
    return facts


def _translate(
    emission: Emission, kind: type[Interpreter], options: TfliteOptions, folder: Path
) -> tuple[Interpreter, EmittedReference]:
    """Integers are made only from a file of floats that matches, so no fault hides in them."""
    integers, exact, ranges = emission.integers, emission, Ranges()
    if stays_int8(emission.program) and not emission.exact_only:
        integers = integers or "int8"
        exact, ranges = _as_floats(emission, folder / "floats.onnx")
    if integers:
        tools.require(tools.QUANTISER_MODULE)
    examples = divide_examples(emission, ranges) if integers else None
    reference = EmittedReference(exact)
    with reference.executor:
        translation = Translation(reference, kind, folder, options.names, emission.progress)
        floats = translation.find()
        emission.program.notes += translation.notes
        if integers and examples:
            return to_integers(floats, emission, integers, examples, ranges), reference
        return floats.trimmed_to(reference.file.outputs), reference


def _as_floats(emission: Emission, path: Path) -> tuple[Emission, Ranges]:
    program = load(emission.model)
    ranges = strip_rounding(program)
    save(program, path)
    return replace(emission, bundle=Bundle(path)), ranges


def _interpreter_for(emission: Emission) -> type[Interpreter]:
    """Where the target names none, C code beside the model suggests a microcontroller."""
    usual: TfliteInterpreter = "micro" if "c" in emission.requests else "litert"
    return interpreter_for(emission.tflite_interpreter or usual)


def _refuse_untestable(program: Program) -> None:
    for tensor in program.graph.inputs:
        if tensor.static_shape is None:
            message = f"a .tflite needs fixed sizes, and the model takes {Port.of(tensor)}"
            raise SurgeryError(message, f"add fix_shapes, or {LET_FIX_PLAN}")
    for node in program.nodes():
        if is_random(node):
            raise SurgeryError(f"{node} is random", f"add noise_inputs, or {LET_FIX_PLAN}")


def _summary(facts: dict[str, Any], *, is_lossy: bool) -> list[str]:
    subject = f"before it was quantised, {facts['file']} matched" if is_lossy else ""
    return [
        f"{subject or facts['file'] + ' matches'} in {facts['interpreter']}: "
        f"the largest error in {facts['runs']} runs is {facts['error']:.1e}",
        f"it has {facts['flash_bytes']:,} bytes, and the ops {', '.join(facts['ops']) or 'none'}",
    ]
