from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import app


@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    words: Annotated[
        list[str],
        typer.Argument(metavar="NAME-OR-ERROR-TEXT", help='"-" reads the text from a pipe.'),
    ],
    as_json: options.Json = False,
) -> None:
    """Explain a rule, step, target or recipe, or an error pasted from Unity's console."""
    import sys

    from surgery.describe import explaining
    from surgery.report.terminal import say, show_json

    text = explaining.explain(sys.stdin.read() if words == ["-"] else " ".join(words))
    if as_json:
        show_json({"explanation": text})
    else:
        say(text)
