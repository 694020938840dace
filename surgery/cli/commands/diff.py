from pathlib import Path
from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app


@app.command()
def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="One model.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The other.")],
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
    raise typer.Exit(0 if difference.interchangeable else FAILED)
