from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import app


class Format(StrEnum):
    text = "text"
    json = "json"
    github = "github"


@app.command()
def check(
    models: options.Models,
    target: options.TargetOption,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.text,
    select: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Run only these rules.")
    ] = None,
    ignore: options.Ignore = None,
    tf_input: options.TfInputs = None,
    tf_output: options.TfOutputs = None,
    tf_signature: options.TfSignature = None,
    report: options.Report = None,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
) -> None:
    """List everything that a target's importer refuses or gets wrong."""
    from surgery import api
    from surgery.checker import load_target
    from surgery.checker.findings import has_errors
    from surgery.cli.find_models import find_models
    from surgery.cli.sweep import Sweep
    from surgery.report.contents import describe_check
    from surgery.report.findings import show_annotations, show_check

    name = load_target(target).narrowed(select or (), ignore or ()).name
    check_one = partial(
        api.check,
        target=target,
        select=select or (),
        ignore=ignore or (),
        tensorflow={"inputs": tf_input, "outputs": tf_output, "signature": tf_signature},
    )
    sweep = Sweep(find_models(models), jobs, report, as_json or format is Format.json)
    for model, findings in sweep.results([partial(check_one, model) for model in sweep.models]):
        if sweep.judge(model, passed=not has_errors(findings)):
            if format is Format.github:
                show_annotations(findings)
            else:
                show_check(model, name, findings)
        sweep.records += findings
        if report:
            sweep.chapters.append(describe_check(model, name, findings))
    sweep.finish()
