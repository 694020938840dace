from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import FAILED, app
from surgery.core.errors import SurgeryError


@app.command()
def apply(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a built-in recipe's name.")],
    models: options.Models,
    out: options.Out,
    params: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter.")
    ] = None,
    inputs: options.Inputs = None,
    emit: options.Emit = None,
    no_verify: options.NoVerify = False,
    require_verified: options.RequireVerified = False,
    tolerance: options.Tolerance = None,
) -> None:
    """Run a recipe on models, and verify the results."""
    from surgery.recipe import load_recipe
    from surgery.report.results import show_outcome
    from surgery.report.terminal import progress
    from surgery.runner import Settings, apply_recipe

    loaded = load_recipe(recipe, options.assignments("--set", params))
    one_file = out.suffix.lower() == ".onnx"
    if len({"" if one_file else model.stem for model in models}) < len(models):
        raise SurgeryError("two results would have one name", "give each its own output folder")
    succeeded = True
    for model in models:
        with progress() as update:
            settings = Settings(
                inputs or (), not no_verify, require_verified, tolerance, emit or (), update
            )
            outcome = apply_recipe(loaded, model, out, settings)
        show_outcome(outcome)
        succeeded &= outcome.succeeded
    raise typer.Exit(0 if succeeded else FAILED)
