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
    tolerance: options.Tolerance = None,
) -> None:
    """Compare a written result with its original again."""
    from surgery.report.results import show_verdict
    from surgery.report.terminal import progress
    from surgery.runner import Settings, verify_manifest

    with progress() as update:
        settings = Settings(inputs or (), True, require_verified, tolerance, progress=update)
        verdict = verify_manifest(original, manifest, settings)
    show_verdict(verdict)
    raise typer.Exit(0 if settings.accepts(verdict) else FAILED)
