from enum import StrEnum
from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app


class Format(StrEnum):
    text = "text"
    json = "json"
    github = "github"


@app.command()
def check(
    models: options.Models,
    target: options.Target,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.text,
    select: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Run only these rules.")
    ] = None,
    ignore: options.Ignore = None,
) -> None:
    """List everything that a target's importer refuses or gets wrong."""
    from surgery.report.findings import show_annotations, show_check
    from surgery.report.terminal import show_json
    from surgery.validate import check_file, load_target
    from surgery.validate.findings import has_errors

    loaded = load_target(target).narrowed(select or (), ignore or ())
    findings = []
    for model in models:
        findings += (own := check_file(model, loaded))
        if format is Format.text:
            show_check(model, loaded.name, own)
    if format is not Format.text:
        (show_json if format is Format.json else show_annotations)(findings)
    raise typer.Exit(FAILED if has_errors(findings) else 0)
