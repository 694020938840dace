"""Commands that look at models, and leave them as they are."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from surgery.cli import options
from surgery.cli.app import FAILED, app
from surgery.core.base.errors import SurgeryError


class Format(StrEnum):
    text = "text"
    json = "json"
    github = "github"


@app.command()
def check(
    models: options.Models,
    target: options.TargetOption = None,
    judge: options.Judge = None,
    judge_calls: options.JudgeCalls = None,
    judge_timeout: options.JudgeTimeout = None,
    inputs: Annotated[
        list[Path] | None, Option(metavar="SAMPLE", help="Real inputs, for the judge.")
    ] = None,
    save_piece: Annotated[
        Path | None, Option(metavar="FILE.onnx", help="Save the piece that the judge fails on.")
    ] = None,
    format: Annotated[Format, Option(help="How to print the findings.")] = Format.text,
    select: Annotated[options.Texts, Option(metavar="RULE", help="Run only these rules.")] = None,
    ignore: options.Ignore = None,
    flash: options.Flash = None,
    ram: options.Ram = None,
    tf_input: options.TfInputs = None,
    tf_output: options.TfOutputs = None,
    tf_signature: options.TfSignature = None,
    report: options.Report = None,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
) -> None:
    """List everything that a target's importer refuses or gets wrong."""
    from surgery.checker.findings import has_errors
    from surgery.cli.find_models import find_models
    from surgery.cli.sweep import Sweep
    from surgery.core.contract.footprint import Budget
    from surgery.judging.choosing import JudgeOptions
    from surgery.pipeline.checking import Check
    from surgery.pipeline.user_steps import reading_steps, target_or_none
    from surgery.report.contents import describe_check
    from surgery.report.findings import show_annotations, show_check
    from surgery.report.results import show_backups

    loaded = target_or_none(target, judge)
    narrowed = loaded.narrowed(select or (), ignore or ())
    opening = reading_steps({"inputs": tf_input, "outputs": tf_output, "signature": tf_signature})
    sweep = Sweep(find_models(models), jobs, report, as_json or format is Format.json)
    if save_piece and (sweep.models[1:] or not (judge or loaded.judge)):
        raise SurgeryError(
            "--save-piece needs one model and a judge", "name those, or leave it out"
        )
    judging = JudgeOptions(judge, judge_calls, judge_timeout)
    budget = Budget.read(flash, ram)
    request = Check(loaded, narrowed, opening, judging, inputs or (), save_piece, budget)
    tasks = [partial(request.run, model, sweep.progress) for model in sweep.models]
    for model, prognosis in sweep.results(tasks):
        findings = prognosis.findings
        if sweep.judge(model, passed=not has_errors(findings)):
            if format is Format.github:
                show_annotations(findings)
            else:
                show_check(model, loaded.name, prognosis, all_rules=not (select or ignore))
        show_backups(prognosis.backups, stderr=sweep.as_json)
        sweep.records += findings
        if report:
            sweep.chapters.append(describe_check(model, loaded.name, findings))
    sweep.finish()


@app.command()
def diff(
    first: Annotated[Path, Argument(metavar="A", help="One model.")],
    second: Annotated[Path, Argument(metavar="B", help="The other.")],
    inputs: options.Inputs = None,
    tolerance: options.ToleranceOption = None,
    as_json: options.Json = False,
) -> None:
    """Compare two models. Exits 1 if their interfaces or values differ."""
    from surgery.describe.difference import diff_models
    from surgery.report.difference import show_difference
    from surgery.report.terminal import is_quiet, show_json

    difference = diff_models(first, second, inputs or (), tolerance)
    if as_json:
        show_json({**vars(difference), "interchangeable": difference.interchangeable})
    elif not (is_quiet() and difference.interchangeable):
        show_difference(difference)
    raise Exit(0 if difference.interchangeable else FAILED)


@app.command()
def inspect(
    model: Annotated[Path, Argument(help="The model to describe.")],
    tf_input: options.TfInputs = None,
    tf_output: options.TfOutputs = None,
    tf_signature: options.TfSignature = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's interface and ops, and what each output costs."""
    from surgery.describe.inspection import inspect_model
    from surgery.pipeline.user_steps import reading_steps
    from surgery.report.inspection import show_inspection
    from surgery.report.terminal import show_json

    opening = reading_steps({"inputs": tf_input, "outputs": tf_output, "signature": tf_signature})
    (show_json if as_json else show_inspection)(inspect_model(model, opening))


@app.command()
def verify(
    original: Annotated[Path, Argument(help="The model that the result was made from.")],
    manifest: Annotated[Path, Argument(help="The result's NAME.manifest.json.")],
    inputs: options.Inputs = None,
    require_verified: options.RequireVerified = False,
    ranges: options.Ranges = None,
    tolerance: options.ToleranceOption = None,
    as_json: options.Json = False,
) -> None:
    """Compare a written result with its original again."""
    from surgery import api
    from surgery.checker import Diagnostic
    from surgery.pipeline.runner import Settings
    from surgery.report.findings import show_findings
    from surgery.report.results import show_verdict
    from surgery.report.terminal import is_quiet, progress, show_json

    with progress() as update:
        verdict = api.verify(
            original,
            manifest,
            inputs=inputs or (),
            tolerance=tolerance,
            ranges=options.assignments("--range", ranges),
            progress=update,
        )
    passed = Settings(require_verified=require_verified).accepts(verdict)
    if as_json:
        show_json(verdict)
    elif not (passed and is_quiet()) or verdict.status in ("conditional", "approximate"):
        show_verdict(verdict, has_ranges=bool(ranges))
        show_findings(list(map(Diagnostic.of_caution, verdict.cautions)))
    raise Exit(0 if passed else FAILED)
