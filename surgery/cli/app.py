"""The application object and the exit statuses."""

from typing import Annotated

import typer

from surgery import __version__

FAILED, BAD_INPUT, BUG = 1, 2, 3

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"onnx-surgery {__version__}")
        raise typer.Exit


@app.callback()
def surgery(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Make trained models embeddable, and prove that they still compute the same."""
