from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app


@app.command()
def check(
    models: options.Models,
    target: Annotated[str, typer.Option("--target", "-t", help="A target's name or file.")],
    format: Annotated[str, typer.Option(help="text or json.")] = "text",
) -> None:
    """List everything that a target's importer refuses or gets wrong."""
    from surgery.report.findings import show_findings
    from surgery.report.terminal import show_json
    from surgery.validate import check_file, load_target

    loaded = load_target(target)
    findings = [found for model in models for found in check_file(model, loaded)]
    (show_json if format == "json" else show_findings)(findings)
    raise typer.Exit(FAILED if any(found.severity == "error" for found in findings) else 0)
