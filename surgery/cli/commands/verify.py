from pathlib import Path
from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app


@app.command()
def verify(
    original: Annotated[Path, typer.Argument(help="The model that the result was made from.")],
    manifest: Annotated[Path, typer.Argument(help="The result's NAME.manifest.json.")],
    inputs: options.Inputs = None,
    require_verified: options.RequireVerified = False,
    tolerance: options.ToleranceOption = None,
    as_json: options.Json = False,
) -> None:
    """Compare a written result with its original again."""
    from surgery import api
    from surgery.pipeline.runner import Settings
    from surgery.report.results import show_verdict
    from surgery.report.terminal import is_quiet, progress, show_json

    with progress() as update:
        verdict = api.verify(
            original, manifest, inputs=inputs or (), tolerance=tolerance, progress=update
        )
    passed = Settings(require_verified=require_verified).accepts(verdict)
    if as_json:
        show_json(verdict)
    elif not (passed and is_quiet()):
        show_verdict(verdict)
    raise typer.Exit(0 if passed else FAILED)
