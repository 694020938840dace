from pathlib import Path
from typing import Annotated

import typer

from surgery.cli import options
from surgery.cli.app import app


@app.command()
def inspect(
    model: Annotated[Path, typer.Argument(help="The model to describe.")],
    tf_input: options.TfInputs = None,
    tf_output: options.TfOutputs = None,
    tf_signature: options.TfSignature = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's interface and ops, and what each output costs."""
    from surgery.describe.inspection import inspect_model
    from surgery.pipeline.user_steps import reading_steps
    from surgery.report.inspection import show_inspection
    from surgery.report.terminal import show_json

    opening = reading_steps({"inputs": tf_input, "outputs": tf_output, "signature": tf_signature})
    (show_json if as_json else show_inspection)(inspect_model(model, opening))
