"""The application object and the exit statuses."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from surgery import __version__
from surgery.cli.common import command_first, with_common_options

FAILED, BAD_INPUT, BUG = 1, 2, 3


class _App(typer.Typer):
    def command(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **kwargs)
        return lambda function: register(with_common_options(function))

    def __call__(self, arguments: list[str] | None, **kwargs: Any) -> Any:
        given = sys.argv[1:] if arguments is None else arguments
        return super().__call__(command_first(given), **kwargs)


app = _App(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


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
