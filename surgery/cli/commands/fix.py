from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app


@app.command()
def fix(
    models: options.Models,
    target: options.Target,
    out: options.Out,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep only these outputs.")
    ] = None,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,3,416,416", help="Fix an input's shape.")
    ] = None,
    dim: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="Fix a named dimension.")
    ] = None,
    pin: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Make an input a constant.")
    ] = None,
    allow_inexact: Annotated[
        bool, typer.Option("--allow-inexact", help="Also apply fixes that change values.")
    ] = False,
    inputs: options.Inputs = None,
    emit: options.Emit = None,
    no_verify: options.NoVerify = False,
    require_verified: options.RequireVerified = False,
    tolerance: options.Tolerance = None,
) -> None:
    """Plan a recipe from the findings, run it, verify it and check again."""
    from surgery.choices import chosen_steps
    from surgery.fixing import fix_model
    from surgery.report.findings import show_plan
    from surgery.report.results import show_outcome
    from surgery.report.terminal import progress
    from surgery.runner import Settings
    from surgery.validate import load_target

    loaded = load_target(target)
    first = chosen_steps(
        keep or (),
        options.assignments("--shape", shape),
        options.assignments("--dim", dim),
        options.assignments("--pin", pin),
    )
    succeeded = True
    for model in models:
        with progress() as update:
            settings = Settings(
                inputs or (), not no_verify, require_verified, tolerance, emit or (), update
            )
            fixed = fix_model(model, loaded, out, settings, first, allow_inexact=allow_inexact)
        show_plan(fixed.plan)
        show_outcome(fixed.outcome)
        succeeded &= fixed.succeeded
    raise typer.Exit(0 if succeeded else FAILED)
