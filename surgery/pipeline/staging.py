"""Results are made in a hidden folder, and appear only when they are whole."""

import contextlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.manifest import SUFFIX
from surgery.pipeline.backups import Backup, EarlierResults, back_up, duplicate, has_same_bytes

PREFIX = ".surgery-"
ABANDONED_STAGING_SECONDS = 6 * 3600
ABANDONED_LOCK_SECONDS = 5


@contextlib.contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """A temporary folder on the destination's disk, so that files move by renaming."""
    try:
        missing = [p for p in (destination, *destination.parents) if not p.exists()]
        destination.mkdir(parents=True, exist_ok=True)
        try:
            _remove_abandoned(destination)
            folder = _new_folder(destination)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        finally:
            with contextlib.suppress(OSError):  # they hold results, of this run or another
                for path in missing:
                    path.rmdir()
    except OSError as error:
        help = "choose another output folder with -o, or make room"
        if sys.platform == "win32" and isinstance(error, PermissionError):
            help = "close any program that has a file there open, make them writable, or change -o"
        message = f"cannot write there: {error.strerror}"
        raise SurgeryError(message, help, str(destination)) from None


def refuse_overwriting(paths: Collection[Path], sources: Collection[Path]) -> None:
    for path in filter(os.path.exists, paths):
        if any(source.exists() and path.samefile(source) for source in sources):
            raise SurgeryError(
                "the result would overwrite its source", "choose another output with -o", str(path)
            )
        if path.is_dir():
            raise SurgeryError(
                "a folder is in the result's way", "move it, or change -o", str(path)
            )


def publish(
    staged: Path, destination: Path, sources: Collection[Path]
) -> tuple[list[Path], list[Backup]]:
    """Move the staged files in place of an earlier result, which comes back if that fails.

    Manifests leave first and arrive last, so that one always marks a whole result.
    """
    files = sorted(staged.iterdir(), key=lambda path: (path.name.endswith(SUFFIX), path.name))
    arrivals = {destination / file.name: file for file in files}
    manifests = [file for file in files if file.name.endswith(SUFFIX)]
    refuse_overwriting(arrivals, sources)
    for file in files:
        flush(file)
    with _locked(destination):
        earlier = EarlierResults(destination, manifests)
        stale = [path for path in earlier.leftovers(arrivals) if path.resolve() not in sources]
        theirs = earlier.worth_keeping({**dict.fromkeys(stale), **arrivals})
        with _backed_up(theirs) as backups, _undone_on_failure([*stale, *arrivals], staged):
            for path in (*(destination / manifest.name for manifest in manifests), *stale):
                path.unlink(missing_ok=True)
            return [file.replace(target) for target, file in arrivals.items()], backups


def require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    """So that a slip on the command line cannot overwrite a model."""
    if path.suffix.lower() not in suffixes:
        message = f"this file's name must end in {' or '.join(suffixes)}"
        raise SurgeryError(message, "choose another name", str(path))


def write_text(
    path: Path,
    text: str,
    suffixes: tuple[str, ...],
    is_ours: Callable[[Path], bool] = lambda _: False,
) -> list[Backup]:
    """`is_ours` tells an unedited file from an earlier run, which needs no backup."""
    require_suffix(path, suffixes)
    refuse_overwriting([path], ())
    with staging_folder(path.parent) as staging:
        staged = staging / path.name
        staged.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        flush(staged)
        with _locked(path.parent):
            is_free = not os.path.lexists(path) or has_same_bytes(path, staged) or is_ours(path)
            with _backed_up([] if is_free else [path]) as backups:
                staged.replace(path)
                return backups


def flush(path: Path) -> None:
    """A full disk may show only now, and a rename has then nothing to wait for."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def _backed_up(paths: Sequence[Path]) -> Iterator[list[Backup]]:
    """The files stay in place too. After a failure, a backup goes if its file is as it was."""
    backups: list[Backup] = []
    try:
        backups.extend(map(back_up, paths))
        yield backups
    except BaseException:
        for backup in backups:
            if has_same_bytes(backup.file, backup.moved_to):
                with contextlib.suppress(OSError):
                    backup.moved_to.unlink()
        raise


@contextlib.contextmanager
def _undone_on_failure(paths: list[Path], staged: Path) -> Iterator[None]:
    folder = _new_folder(staged)
    copies = {path: folder / f"{i}.old" for i, path in enumerate(paths) if os.path.lexists(path)}
    for path, copy in copies.items():
        duplicate(path, copy)
    try:
        yield
    except BaseException:
        for path in paths:
            with contextlib.suppress(OSError):
                if path in copies:
                    copies[path].replace(path)
                else:
                    path.unlink()
        raise


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps two runs from interleaving their files. Making a folder is atomic everywhere."""
    lock, deadline = folder / f"{PREFIX}lock", time.monotonic() + ABANDONED_LOCK_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock.rmdir()


def _new_folder(parent: Path) -> Path:
    """Not `mkdtemp`: on Windows its folder admits only the owner, and files take that with them."""
    folder = parent / f"{PREFIX}{secrets.token_hex(4)}"
    folder.mkdir()
    return folder


def _remove_abandoned(folder: Path) -> None:
    """What a killed run left behind."""
    for path in folder.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_STAGING_SECONDS:
                shutil.rmtree(path)
