"""Calibrates on some of the user's examples, and measures the result on the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from surgery.core.base.errors import NativeError, SurgeryError, listing
from surgery.core.contract.accuracy import Examples
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission, Integers, Mismatch
from surgery.emit.tflite.integers.quantiser import Request, quantise
from surgery.emit.tflite.integers.recorded import Recorded, fingerprint
from surgery.emit.tflite.translation import ConvertedFile
from surgery.emit.tflite.written import run_from_first_state
from surgery.tflite import tools
from surgery.tflite.interpreters import Interpreter
from surgery.transforms.quantise.rounding.pairs import Ranges
from surgery.verification.approximation import measure, rollouts
from surgery.verification.executor import Executor

HELD_BACK = 4  # one example in this many
ENOUGH_CALLS = 20
MOST_BESIDE_RANGES = 16
HOW_TO_CALIBRATE = "pass about 100 real examples along axis 0 of --inputs SAMPLE.npz"


def divide_examples(emission: Emission, ranges: Ranges) -> tuple[list[Trace], Examples]:
    """Those that calibrate, and those that measure. With `ranges`, next to nothing needs them."""
    runs, made_up = emission.examples()
    if ranges and runs:
        return runs[:MOST_BESIDE_RANGES], Examples(runs[MOST_BESIDE_RANGES:] or runs, made_up)
    if made_up or sum(map(len, runs)) < 2:
        message = f"{emission.integers or 'int8'} needs examples to calibrate and to measure on"
        raise SurgeryError(message, HOW_TO_CALIBRATE)
    if len(runs) == 1:
        end = len(runs[0]) - max(len(runs[0]) // HELD_BACK, 1)
        runs = [runs[0][:end], runs[0][end:]]
    held = range(min(HELD_BACK, len(runs)) - 1, len(runs), HELD_BACK)
    seen = [run for index, run in enumerate(runs) if index not in held]
    if (count := sum(map(len, seen))) < ENOUGH_CALLS:
        had = f"{count} examples" if count > 1 else "one example"
        emission.notes.append(f"calibration had only {had}; {HOW_TO_CALIBRATE}")
    return seen, Examples([runs[index] for index in held], made_up=False)


def to_integers(
    floats: ConvertedFile,
    emission: Emission,
    integers: Integers,
    examples: tuple[list[Trace], Examples],
    ranges: Ranges,
) -> Interpreter:
    """`ranges` are those of an ONNX file that is quantised already, by tensor."""
    (seen, unseen), reference = examples, floats.reference
    file, path = reference.file, floats.path.with_name("integers.tflite")
    emission.progress(f"calibrating for {integers}")
    calls = [c for run in rollouts(emission.program, seen) for c in reference.with_state(run)]
    probed = file.run(calls[0], [name for name in ranges if name in file.tensors]) if ranges else {}
    request = Request(
        floats.path,
        len(file.outputs),
        floats.labels,
        integers,
        [[call[name] for name in file.inputs] for call in calls],
        [Recorded(*ranges[name], fingerprint(value)) for name, value in probed.items()],
    )
    try:
        worst_layer = tools.call(quantise, request, path)
    except NativeError as error:
        reason = error.message.removeprefix(f"{tools.PROCESS}: ")
        raise Mismatch(f"the .tflite cannot be made {integers}: {reason}") from None
    rounded = replace(floats, path=path, outputs=file.outputs, copies={})
    result = rounded.trimmed_to(file.outputs)
    emission.progress(f"measuring the error of {integers}")
    _measure(result, emission, unseen, integers, worst_layer)
    emission.notes.extend(_floats_left(result))
    return result


def _measure(
    result: Interpreter, emission: Emission, unseen: Examples, integers: Integers, worst_layer: str
) -> None:
    def lossy(feeds: Trace, _: Sequence[str]) -> Trace:
        try:
            return run_from_first_state(result, emission.program, feeds)
        except NativeError as error:
            raise Mismatch(f"as {integers}, {error.message}") from None

    file = emission.model.with_suffix(".tflite").name
    with Executor(Bundle(emission.model, state=emission.bundle.state), strict=True) as exact:
        accuracy = measure(exact.program, exact, lossy, unseen, integers, file)
    emission.accuracy.append(replace(accuracy, worst_layer=worst_layer))


def _floats_left(result: Interpreter) -> list[str]:
    ops = result.contents.operators
    left = Counter(op.kind for op in ops if op.is_float and op.kind != "DEQUANTIZE")
    counted = listing(kind if count == 1 else f"{kind} x{count}" for kind, count in left.items())
    return [f"these ops have no integer form here, and stay float: {counted}"] if left else []
