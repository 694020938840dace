from pathlib import Path
from typing import Annotated

import typer

from surgery.cli.app import app


@app.command()
def schema(
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE.json", help="Write it here.")
    ] = None,
) -> None:
    """Print a JSON Schema by which an editor completes and checks recipes."""
    import json

    from surgery.core.saved_text import write_text
    from surgery.recipe.schema import recipe_schema
    from surgery.validate import builtin_targets

    text = json.dumps(recipe_schema(builtin_targets()), indent=2) + "\n"
    if out:
        write_text(out, text, suffixes=(".json",))
    else:
        print(text, end="")
