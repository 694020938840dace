"""The calls that the child process answers. Importing this module imports no TensorFlow."""

from pathlib import Path
from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array
from surgery.readers.tensorflow.recognition import SavedFiles
from surgery.readers.tensorflow.request import Request


def convert(files: SavedFiles, digest: str, request: Request) -> bytes | SurgeryError:
    """A refusal is returned, since one that is raised would lose its help."""
    try:
        return _converted(files, digest, request).model
    except SurgeryError as refusal:
        return refusal


def convert_tflite(path: Path) -> bytes | SurgeryError:
    from surgery.readers.tensorflow import converting

    try:
        return converting.convert_tflite(path)
    except SurgeryError as refusal:
        return refusal


def run(
    files: SavedFiles, digest: str, request: Request, feeds: dict[str, Array], wanted: list[str]
) -> dict[str, Array]:
    try:
        return _converted(files, digest, request).run(feeds, wanted)
    except Exception as error:  # TensorFlow appends the stack that built the failing op
        raise RuntimeError(str(getattr(error, "message", error)).strip().splitlines()[-1]) from None


def tensor_names(files: SavedFiles, digest: str, request: Request) -> set[str]:
    return _converted(files, digest, request).tensor_names()


def _converted(files: SavedFiles, digest: str, request: Request) -> Any:
    from surgery.readers.tensorflow import converting

    return converting.convert(files, digest, request)
