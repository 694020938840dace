"""The files below a folder of samples."""

from collections.abc import Collection, Iterator
from pathlib import Path

from surgery.core.base.errors import SurgeryError

# macOS leaves a hidden twin beside each file on a foreign disk, and in its archives.
HIDDEN = (".", "__MACOSX")
# At the root of a disk, where only the system may look.
SYSTEM_FOLDERS = ("$RECYCLE.BIN", "System Volume Information", "lost+found")


def files_below(
    folder: Path, suffixes: Collection[str], entered: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Links are followed, unless they lead back to or above a folder that was `entered`."""
    real = folder.resolve()
    if any(outer.is_relative_to(real) for outer in entered):
        return
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith(HIDDEN) or path.name in SYSTEM_FOLDERS:
                continue
            is_sample = path.suffix.lower() in suffixes
            if path.is_dir():
                yield from files_below(path, suffixes, (*entered, real))
            elif is_sample and path.is_file():
                yield path
            elif (is_sample or not path.suffix) and path.is_symlink() and not path.exists():
                raise SurgeryError("this link leads nowhere", "mend it, or delete it", str(path))
    except OSError as error:
        help = "check its permissions, or move it out of the samples"
        raise SurgeryError(f"cannot be read: {error.strerror}", help, str(folder)) from None
