"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgery.core.base.errors import SurgeryError

Texts = list[str] | None  # the values of an option that may be repeated

Models = Annotated[
    list[Path], Argument(metavar="MODEL...", readable=False, help="Files, folders or patterns.")
]
OUT = Option("--out", "-o", help="A folder, or a path ending in .onnx for one result.")
Inputs = Annotated[
    list[Path] | None,
    Option(
        metavar="SAMPLE",
        help="The original's inputs, to verify on: .npz, .npy, JSON, CSV, a picture or a folder.",
    ),
]
Emit = Annotated[Texts, Option(metavar="KIND", help="Also write this; see `list`.")]
NoVerify = Annotated[bool, Option("--no-verify", help="Do not compare with the original.")]
RequireVerified = Annotated[
    bool, Option("--require-verified", help="Fail unless the verdict is `verified`.")
]
ToleranceOption = Annotated[
    float | None,
    Option(min=0, help="The error allowed, as a share of each output's largest value."),
]
Ranges = Annotated[
    Texts, Option("--range", metavar="NAME=LO:HI", help="The values that an input can hold.")
]
TargetOption = Annotated[
    str | None, Option("--target", "-t", help="A built-in target, or the path of a target file.")
]
JUDGE = Option(metavar="COMMAND", help="Runs the real importer: COMMAND MODEL INPUTS OUTPUTS.")
Judge = Annotated[str | None, JUDGE]
JudgeCalls = Annotated[
    int | None, Option(metavar="N", min=1, help="The most calls of the judge for one model.")
]
JudgeTimeout = Annotated[
    float | None, Option(metavar="SECONDS", min=0.01, help="The longest that one call may take.")
]
Flash = Annotated[
    str | None, Option(metavar="SIZE", help="Fail if it needs more flash, as in 512K.")
]
Ram = Annotated[str | None, Option(metavar="SIZE", help="Fail if it needs more RAM.")]
Ignore = Annotated[Texts, Option(metavar="RULE", help="Leave these rules out.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[
    int, Option("--jobs", "-j", min=0, help="Models to work on at once; 0 is one a core.")
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write a report for a browser.")
]
TfInputs = Annotated[Texts, Option(metavar="NAME", help="Start a TensorFlow graph here.")]
TfOutputs = Annotated[Texts, Option(metavar="NAME", help="End a TensorFlow graph here.")]
TfSignature = Annotated[str | None, Option(metavar="NAME", help="A SavedModel's signature.")]


def assignments(option: str, texts: Texts) -> dict[str, str]:
    """The values of an option that is written `NAME=VALUE`."""
    values = {}
    for text in texts or ():
        name, equals, values[name] = text.partition("=")
        if not name or not equals:
            raise SurgeryError(f'"{text}" is not NAME=VALUE', f"write {option} NAME=VALUE", option)
    return values
