from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from surgery.cli.app import app


class SchemaKind(StrEnum):
    recipe = "recipe"
    target = "target"


@app.command()
def schema(
    kind: Annotated[SchemaKind, typer.Argument(help="The kind of file.")] = SchemaKind.recipe,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE.json", help="Write it here.")
    ] = None,
) -> None:
    """Print a JSON Schema by which an editor completes and checks recipes or targets."""
    import json

    from surgery.describe.schema import recipe_schema, target_schema
    from surgery.pipeline.staging import write_text

    described = recipe_schema() if kind is SchemaKind.recipe else target_schema()
    text = json.dumps(described, indent=2) + "\n"
    if out:
        write_text(out, text, suffixes=(".json",))
    else:
        print(text, end="")
