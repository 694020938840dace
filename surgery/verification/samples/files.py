"""Finds the sample files under a path, and gives each to the reader of its kind."""

from collections.abc import Iterator
from pathlib import Path

from surgery.core.base.errors import SurgeryError, listing, located
from surgery.core.config.saved_text import read_text
from surgery.core.graph.names import match_name
from surgery.core.program import Program
from surgery.verification.samples.arrays import read_arrays
from surgery.verification.samples.documents import read_json
from surgery.verification.samples.examples import UNNAMED, Record
from surgery.verification.samples.images import IMAGE_SUFFIXES, read_image
from surgery.verification.samples.tables import read_table

ARRAY_SUFFIXES = (".npy", ".npz")
JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (*ARRAY_SUFFIXES, *JSON_SUFFIXES, ".csv", ".tsv", *IMAGE_SUFFIXES)
LARGEST_TEXT_BYTES = 50_000_000


def read_path(path: Path, original: Program) -> Iterator[tuple[Path, list[Record]]]:
    """Each file with its records. A folder's files that are called after inputs are one sample."""
    if not path.is_dir():
        yield path, _read_file(path, original)
        return
    files = sorted(file for file in path.rglob("*") if _is_sample(file, path))
    if not files:
        help = f"it should hold files that end in {listing(SUFFIXES[:5])}, or pictures"
        raise SurgeryError("this folder holds no samples", help, str(path))
    joined: dict[Path, Record] = {}
    for file in files:
        records = _read_file(file, original)
        is_part = len(original.graph.inputs) > 1 and [len(record) for record in records] == [1]
        if is_part and _namesake(file, original):
            joined.setdefault(file.parent, {}).update(records[0])
        else:
            yield file, records
    yield from ((folder, [record]) for folder, record in joined.items())


def _is_sample(file: Path, folder: Path) -> bool:
    """macOS leaves a hidden twin beside each file on a foreign disk, and in its archives."""
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
    return file.suffix.lower() in SUFFIXES and not is_hidden and file.is_file()


def _read_file(path: Path, original: Program) -> list[Record]:
    with located(path):
        try:
            records = _parse(path, original)
        except OSError as error:
            reason = error.strerror or "it is damaged"
            raise SurgeryError(f"cannot be read: {reason}", "check the path") from None
        except MemoryError:
            raise SurgeryError("it does not fit in memory", "give fewer examples") from None
    name = _namesake(path, original) or UNNAMED
    return [{key or name: value for key, value in record.items()} for record in records]


def _parse(path: Path, original: Program) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES and path.is_file():
        return read_image(path, original)
    with path.open("rb") as file:
        head = file.read(6)
    if head.startswith(b"PK") and suffix in (".ods", ".xlsx"):
        raise SurgeryError("this is a workbook", "save its sheet as CSV")
    if suffix in ARRAY_SUFFIXES or head.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        return read_arrays(path, original)
    text = read_text(path, LARGEST_TEXT_BYTES)
    if not text.strip():
        raise SurgeryError("the file is empty", "save the sample again")
    if suffix in JSON_SUFFIXES or (suffix != ".csv" and text.lstrip()[0] in "[{"):
        return read_json(text)
    return read_table(text, original, _namesake(path, original))


def _namesake(path: Path, original: Program) -> str | None:
    """The input that a file is called after."""
    return match_name(path.stem, (tensor.name for tensor in original.graph.inputs))
