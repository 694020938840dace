from pathlib import Path
from typing import Annotated

import typer

from surgery.cli.app import app
from surgery.core.base.errors import SurgeryError


@app.command()
def init(
    model: Annotated[Path, typer.Argument(help="The model to write a recipe for.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE.yaml", help="Where to write; - prints.")
    ] = Path("recipe.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing recipe.")] = False,
) -> None:
    """Write a commented starter recipe for a model."""
    from surgery.describe.starter import starter_recipe
    from surgery.pipeline.staging import write_text
    from surgery.report.terminal import is_quiet, say

    text = starter_recipe(model)
    if out == Path("-"):
        say(text.rstrip())
        return
    if out.exists() and not force:
        raise SurgeryError("this file exists", "choose another with -o, or add --force", str(out))
    write_text(out, text, suffixes=(".yaml", ".yml"))
    if not is_quiet():
        say(f"wrote {out}; see what it does with: surgery apply {out} {model} --dry-run")
