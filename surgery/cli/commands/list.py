from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import app
from surgery.core.base.errors import SurgeryError, suggest


@app.command("list")
def list_kind(
    kind: Annotated[str | None, typer.Argument(help="Such as steps or recipes.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the steps, the built-in recipes and the like."""
    from surgery.describe.catalogue import KINDS
    from surgery.report.terminal import say, show_json, show_table, table

    kinds = [name for name in KINDS if kind in (None, name, name.removesuffix("s"))]
    if kind and not kinds:
        raise SurgeryError(f'"{kind}" cannot be listed', suggest(kind, KINDS, "kinds"))
    if as_json:
        show_json(KINDS[kinds[0]]() if kind else {name: KINDS[name]() for name in kinds})
        return
    for name in kinds:
        grid = table("", "")
        for entry, description in KINDS[name]().items():
            grid.add_row(entry, description)
        say((name, "bold"))
        show_table(grid)
