"""Results are made in a hidden folder, and appear only when they are whole."""

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from surgery.core.errors import SurgeryError


@contextlib.contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """A temporary folder on the destination's disk, so that files move by renaming."""
    nearest = next(path for path in (destination, *destination.absolute().parents) if path.exists())
    try:
        folder = Path(tempfile.mkdtemp(prefix=".surgery-", dir=nearest))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise SurgeryError(
            f"cannot write there: {error.strerror}",
            "choose another output folder with -o, or make room",
            str(destination),
        ) from None


def refuse_overwriting(paths: Collection[Path], sources: Collection[Path]) -> None:
    for path in paths:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise SurgeryError(
                "the result would overwrite its source", "choose another output with -o", str(path)
            )


def publish(staged: Path, destination: Path, sources: Collection[Path]) -> list[Path]:
    """Move the staged files. Manifests leave first and arrive last, so one marks a whole result."""
    files = sorted(staged.iterdir(), key=lambda path: (_is_manifest(path), path.name))
    targets = [destination / file.name for file in files]
    refuse_overwriting(targets, sources)
    destination.mkdir(parents=True, exist_ok=True)
    for manifest in filter(_is_manifest, targets):
        manifest.unlink(missing_ok=True)
    return [file.replace(target) for file, target in zip(files, targets, strict=True)]


def _is_manifest(path: Path) -> bool:
    return path.name.endswith(".manifest.json")
