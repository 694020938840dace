"""`--emit selftest`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.emitters import Caution, Emission, emitter
from surgery.core.program import Program
from surgery.emit.c.names import CNames
from surgery.emit.selftest import c, csharp
from surgery.emit.selftest.runs import Run, choose_runs, varying_outputs
from surgery.verification.executor import Executor

WHAT_IT_TESTS = (
    "add --emit csharp; or for C, --emit c with --emit tflite or with --target no-runtime"
)


@emitter("selftest")
def emit_selftest(emission: Emission) -> dict[str, Any]:
    """A test of the generated C# or C on your own device, against the original's answers."""
    program, model, reports = emission.program, emission.model, emission.reports
    names = CNames(program, model)
    api = _c_api(emission, names)
    if not api and "csharp" not in reports:
        raise SurgeryError("the self-test needs code that runs the whole model", WHAT_IT_TESTS)
    if not emission.cases:
        raise SurgeryError(
            "the self-test takes its inputs from the verification, which ran on none",
            "leave out --no-verify, or pass real inputs with --inputs SAMPLE.npz",
        )
    files = []
    in_onnxruntime = partial(Executor, emission.bundle, strict=False)
    if "csharp" in reports:
        with in_onnxruntime() as written:
            runs = choose_runs(emission, written, csharp.BUDGET, csharp.compressible)
        data = csharp.packed(program, runs)
        files.append(csharp.write_csharp(program, model, reports["csharp"], data))
        program.notes.append(_summary(program, files[-1], runs, len(data)))
        if len(data) > csharp.MOST_BYTES:
            message = f"{files[-1]} takes much of the 16 MB that an assembly has for strings"
            help = "if the project stops compiling with CS8103, give it an assembly of its own"
            emission.cautions.append(Caution("large-selftest", message, help))
    if api:
        runtime = in_onnxruntime if emission.is_whole_model else emission.runtimes["tflite"]
        with runtime() as on_the_board:
            runs = choose_runs(emission, on_the_board, c.BUDGET)
        files.append(c.write_c(program, model, names, api, runs))
        program.notes.append(_summary(program, files[-1], runs, sum(run.nbytes for run in runs)))
    elif "c" in reports:
        program.notes.append("the C has no self-test, as it does not run the model itself")
    return {"files": files}


def _c_api(emission: Emission, names: CNames) -> c.Api | None:
    if "c" in emission.reports and emission.is_whole_model:
        return c.whole_model_api(names)
    if "wrapper" in (tflite := emission.reports.get("tflite", {})):
        return c.tflite_micro_api(emission.program, names, tflite)
    return None


def _summary(program: Program, file: str, runs: Sequence[Run], size: int) -> str:
    calls = [call for run in runs for call in run.calls]
    answers = [answer for run in runs for answer in run.answers if answer.largest]
    share = max((answer.allowed / answer.largest for answer in answers), default=0)
    allowed = f"an error of {share:.2g} of an output's largest value" if share else "no error"
    count = len(calls)
    summary = f"{file} makes {count} call{'s' if count > 1 else ''}, on {size:,} bytes of data"
    asked = {name for call in calls for name in call.answers}
    left_out = [tensor.name for tensor in varying_outputs(program) if tensor.name not in asked]
    but = f"; it cannot check {listing(left_out)}, which chance or rounding decides"
    return f"{summary}, and allows {allowed}{but if left_out else ''}"
