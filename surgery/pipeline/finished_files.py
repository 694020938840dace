"""`check` on a `.tflite` for a target that runs one: the file is judged, and never converted."""

from collections.abc import Iterator
from dataclasses import replace

from surgery.checker import Diagnostic, Target
from surgery.checker.checking import check_tflite
from surgery.core.base.errors import located
from surgery.core.contract.footprint import Budget
from surgery.emit.tflite.footprint import footprint_of_file
from surgery.pipeline.budgets import UNCHECKED_BUDGET, describe, measuring_emitter, over_budget
from surgery.readers.tflite import TfliteSource
from surgery.tflite import tools
from surgery.tflite.examination import Attempt
from surgery.tflite.interpreters import Micro
from surgery.tflite.without_micro import UNCHECKED, MicroStandIn, interpreter_for, why_not_in_micro


def check_finished_file(source: TfliteSource, target: Target, budget: Budget) -> list[Diagnostic]:
    budget = budget.over(Budget(target.flash, target.ram))
    measuring_emitter(target, budget)  # which refuses a budget for anything but a microcontroller
    kind = interpreter_for(target.tflite_interpreter)
    with located(source.path):
        tools.require(kind.module, purpose=f"checking a .tflite in {kind.name}")
    interpreter = kind(source.path, source.examination.contents)
    attempt = Attempt(source.examination, interpreter)
    findings = check_tflite(attempt, target)
    if isinstance(interpreter, MicroStandIn):
        message = f"TFLite Micro did not run it, so {UNCHECKED}: {why_not_in_micro()}"
        findings.append(Diagnostic("not-run", "warning", None, message))
    if target.tflite_interpreter == "micro":
        findings += _sizes(attempt, target, budget)
    return [replace(found, file=str(source.path)) for found in findings]


def _sizes(attempt: Attempt, target: Target, budget: Budget) -> Iterator[Diagnostic]:
    """A file that does not run has no arena, and weights that are missed would be given room."""
    if attempt.refusal or attempt.file.external_bytes:
        if any(budget):
            message = "the budget cannot be checked until TFLite Micro runs the file"
            yield Diagnostic(UNCHECKED_BUDGET, "error", None, message)
        return
    model = attempt.interpreter
    arena = model.arena if isinstance(model, Micro) else None
    footprint = footprint_of_file(model.contents, model.path, arena, "reference")
    yield from over_budget([footprint], budget, target)
    yield Diagnostic(
        "footprint", "note", None, f"it needs {' and '.join(describe(footprint, budget))}"
    )
