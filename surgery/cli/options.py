"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from surgery.core.base.errors import SurgeryError

Models = Annotated[
    list[Path],
    typer.Argument(metavar="MODEL...", readable=False, help="Files, folders or patterns."),
]
OUT = typer.Option("--out", "-o", help="A folder, or a path ending in .onnx for one result.")
Inputs = Annotated[
    list[Path] | None,
    typer.Option("--inputs", metavar="SAMPLE.npz", help="The original's inputs, to verify on."),
]
Emit = Annotated[
    list[str] | None, typer.Option("--emit", metavar="KIND", help="Also write this; see `list`.")
]
NoVerify = Annotated[bool, typer.Option("--no-verify", help="Do not compare with the original.")]
RequireVerified = Annotated[
    bool, typer.Option("--require-verified", help="Fail unless the verdict is `verified`.")
]
ToleranceOption = Annotated[
    float | None,
    typer.Option(min=0, help="The error allowed, as a share of each output's largest value."),
]
TargetOption = Annotated[
    str, typer.Option("--target", "-t", help="A built-in target, or the path of a target file.")
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="RULE", help="Leave these rules out.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=0, help="Models to work on at once; 0 is one a core.")
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a report for a browser.")
]
TfInputs = Annotated[
    list[str] | None,
    typer.Option("--tf-input", metavar="NAME", help="Start a TensorFlow graph here."),
]
TfOutputs = Annotated[
    list[str] | None,
    typer.Option("--tf-output", metavar="NAME", help="End a TensorFlow graph here."),
]
TfSignature = Annotated[
    str | None, typer.Option("--tf-signature", metavar="NAME", help="A SavedModel's signature.")
]


def assignments(option: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The values of an option that is written `NAME=VALUE`."""
    values = {}
    for text in texts or ():
        name, equals, values[name] = text.partition("=")
        if not name or not equals:
            raise SurgeryError(f'"{text}" is not NAME=VALUE', f"write {option} NAME=VALUE", option)
    return values
