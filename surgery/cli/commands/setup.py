from enum import StrEnum
from typing import Annotated

import typer

from surgery.cli.app import app


class Tools(StrEnum):
    TFLITE = "tflite"


@app.command()
def setup(tools: Annotated[Tools, typer.Argument(help="What to set up.")]) -> None:
    """Install the converter and the interpreters that `--emit tflite` needs."""
    from surgery.emit.tflite.tools import FOLDER, set_up
    from surgery.report.terminal import progress, say

    with progress() as update:
        update(f"installing the {tools} tools")
        installed = set_up()
    say(f"the {tools} tools are " + (f"now in {FOLDER}" if installed else "already there"))
