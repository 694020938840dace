"""Which of the files in a result's way are ours to replace, and where the others are kept."""

import itertools
import os
import shutil
import stat
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.manifest import RECIPE_SUFFIX, SUFFIX, Manifest, file_digest

BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Backup:
    """What was at `file` is now at `moved_to`."""

    file: Path
    moved_to: Path


class EarlierResults:
    """What a folder's files are, by the manifests that `new_manifests` are about to replace."""

    def __init__(self, folder: Path, new_manifests: Collection[Path]) -> None:
        self._digests: dict[Path, str] = {}
        self._outdated: list[Path] = []
        for path in new_manifests:
            try:
                old, new = Manifest.read(folder / path.name), Manifest.read(path)
            except SurgeryError:
                continue
            self._digests |= {folder / name: digest for name, digest in old.files.items()}
            if (old.source, old.steps) != (new.source, new.steps):
                self._outdated += [folder / name for name in old.files]

    def leftovers(self, replaced: Collection[Path]) -> list[Path]:
        """Files that would not fit the new result, less those that someone is known to have edited.

        A recipe always stays, as it may be the one that is running.
        """
        return [
            path
            for path in self._outdated
            if path not in replaced
            and path.is_file()
            and not path.name.endswith(RECIPE_SUFFIX)
            and (not self._digests[path] or self._is_unedited(path))
        ]

    def worth_keeping(self, successors: Mapping[Path, Path | None]) -> list[Path]:
        """Of the files that are about to go, each with the one that takes its place, if any."""
        present = [path for path in successors if os.path.lexists(path)]
        theirs = {
            path
            for path in present
            if not has_same_bytes(path, successors[path]) and not self._is_unedited(path)
        }
        # A model and its data file are of no use without each other.
        models = {_model_of(path) for path in theirs}
        return [path for path in present if _model_of(path) in models]

    def _is_unedited(self, path: Path) -> bool:
        """Older manifests give a model no digest, so nothing shows that it is still ours."""
        if path.name.endswith(SUFFIX):
            return Manifest.is_as_written(path)
        digest = self._digests.get(path)
        try:
            return bool(digest) and path.is_file() and digest == file_digest(path)
        except PermissionError:
            return False


def has_same_bytes(path: Path, other: Path | None) -> bool:
    """Not `filecmp`, which remembers its answers by name, size and time."""
    try:
        if other is None or not path.is_file() or path.stat().st_size != other.stat().st_size:
            return False
        with path.open("rb") as first, other.open("rb") as second:
            while block := first.read(BLOCK_BYTES):
                if block != second.read(BLOCK_BYTES):
                    return False
        return True
    except OSError:
        return False


def back_up(path: Path) -> Backup:
    """The name ends in `.bak`, so that no importer or build takes it for a source file."""
    numbered = (f"{path.name}.{number}.bak" for number in itertools.count(2))
    places = map(path.with_name, itertools.chain([f"{path.name}.bak"], numbered))
    place = next(place for place in places if not os.path.lexists(place))
    duplicate(path, place)
    return Backup(path, place)


def duplicate(path: Path, place: Path) -> None:
    """A second name for the same file where the disk allows it, which takes no time or room.

    On Windows no name of an open or read-only file can be removed, so it is a writable copy.
    """
    is_windows = sys.platform == "win32"
    if not is_windows and _link(path, place):
        return
    try:
        shutil.copy2(path, place, follow_symlinks=False)
        if is_windows and not place.is_symlink():
            place.chmod(stat.S_IWRITE)
    except BaseException:
        place.unlink(missing_ok=True)
        raise


def _link(path: Path, place: Path) -> bool:
    try:
        os.link(path, place, follow_symlinks=False)
    except FileExistsError:
        raise
    except (NotImplementedError, OSError):
        return False
    return True


def _model_of(path: Path) -> Path:
    return path.with_suffix("") if path.name.lower().endswith(".onnx.data") else path
