"""The calls that the child process answers. Importing this module imports no TensorFlow."""

import os
from collections.abc import Mapping, Sequence

from surgery.core.base.errors import SurgeryError
from surgery.core.graph.weights import Array
from surgery.readers.tensorflow.recognition import SavedFiles
from surgery.readers.tensorflow.request import Request


def convert(files: SavedFiles, digest: str, request: Request) -> bytes | SurgeryError:
    """A refusal is returned, since one that is raised would lose its help."""
    _leave_home_alone()
    from surgery.readers.tensorflow import converting

    try:
        return converting.convert(files, digest, request).model
    except SurgeryError as refusal:
        return refusal


def run(
    files: SavedFiles,
    digest: str,
    request: Request,
    feeds: Mapping[str, Array],
    wanted: Sequence[str],
) -> dict[str, Array]:
    _leave_home_alone()
    from surgery.readers.tensorflow import converting

    try:
        return converting.convert(files, digest, request).run(feeds, wanted)
    except Exception as error:  # TensorFlow appends the stack that built the failing op
        raise RuntimeError(str(getattr(error, "message", error)).strip().splitlines()[-1]) from None


def _leave_home_alone() -> None:
    """Keras writes its settings to the home folder on import, and does without if it cannot."""
    os.environ["KERAS_HOME"] = os.devnull
