"""Finds the sample files under a path, and gives each to the reader of its kind."""

from collections.abc import Iterator
from pathlib import Path

from surgery.core.base.errors import SurgeryError, located
from surgery.core.config.saved_text import read_text
from surgery.core.graph.names import match_name
from surgery.core.program import Program
from surgery.verification.samples.arrays import is_archive_of_arrays, read_arrays
from surgery.verification.samples.documents import read_json
from surgery.verification.samples.examples import UNNAMED, Record
from surgery.verification.samples.folders import files_below
from surgery.verification.samples.images import IMAGE_SUFFIXES, read_image
from surgery.verification.samples.tables import read_table

ARRAY_SUFFIXES = (".npy", ".npz")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*ARRAY_SUFFIXES, *JSON_SUFFIXES, ".csv", ".tsv", *IMAGE_SUFFIXES)
AS_ARRAYS = "load it in your own code, and save the arrays with numpy.savez"
# What people also try: their suffixes, what they are, and what to do.
OTHER_KINDS = (
    ((".ods", ".xls", ".xlsm", ".xlsx", ".numbers"), "a workbook", "save its sheet as CSV"),
    ((".avif", ".exr", ".heic", ".psd"), "a kind of picture that is not read", "save it as PNG"),
    ((".flac", ".m4a", ".mp3", ".ogg", ".wav"), "a sound file", AS_ARRAYS),
    ((".h5", ".mat", ".parquet", ".pkl", ".pt", ".pth"), "another library's format", AS_ARRAYS),
    ((".zip",), "an archive", "unpack it, and name the folder"),
)
LARGEST_TEXT_BYTES = 50_000_000


def read_path(path: Path, original: Program) -> Iterator[tuple[Path, list[Record]]]:
    """Each file with its records. A folder's files that are called after inputs are one sample."""
    if not path.is_dir():
        yield path, _read_file(path, original, _namesake(path.stem, original))
        return
    files = list(files_below(path, SUFFIXES))
    if not files:
        help = "it should hold files that end in .npy, .npz, .json or .csv, or pictures"
        raise SurgeryError("this folder holds no samples", help, str(path))
    parts: dict[Path, list[tuple[Path, list[Record]]]] = {}  # by the sample that they make
    for file in files:
        name, sample = _role(file, path, original)
        records = _read_file(file, original, name)
        if len(original.graph.inputs) > 1 and all(record.keys() == {name} for record in records):
            parts.setdefault(sample, []).append((file, records))
        else:
            yield file, records
    yield from ((sample, _joined(found)) for sample, found in parts.items())


def _role(file: Path, root: Path, original: Program) -> tuple[str | None, Path]:
    """The input that a file or its folder is called after, and the sample that it is part of."""
    if name := _namesake(file.stem, original):
        return name, file.parent
    if file.parent != root and (name := _namesake(file.parent.name, original)):
        return name, file.parent.parent / "*" / file.stem
    return None, file


def _joined(parts: list[tuple[Path, list[Record]]]) -> list[Record]:
    """Line by line, for JSON Lines."""
    first_file, first_records = parts[0]
    joined: list[Record] = [{} for _ in first_records]
    for file, records in parts:
        if len(records) != len(joined):
            message = f"it has {len(records)} entries, and {first_file.name} has {len(joined)}"
            raise SurgeryError(message, "give each input the same number", str(file))
        for whole, record in zip(joined, records, strict=True):
            if twice := whole.keys() & record.keys():
                message = f'another file in this folder holds "{twice.pop()}" too'
                raise SurgeryError(message, "keep one of them", str(file))
            whole.update(record)
    return joined


def _read_file(path: Path, original: Program, namesake: str | None) -> list[Record]:
    with located(path):
        try:
            records = _parse(path, original, namesake)
        except OSError as error:
            reason = error.strerror or "it is damaged"
            raise SurgeryError(f"cannot be read: {reason}", "check the path") from None
        except MemoryError:
            raise SurgeryError("it does not fit in memory", "give fewer examples") from None
    name = namesake or UNNAMED
    return [{key or name: value for key, value in record.items()} for record in records]


def _parse(path: Path, original: Program, namesake: str | None) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES and path.is_file():
        return read_image(path, original, namesake)
    with path.open("rb") as file:
        head = file.read(6)
    for suffixes, kind, help in OTHER_KINDS:
        if suffix in suffixes and not is_archive_of_arrays(path):
            raise SurgeryError(f"this is {kind}", help)
    if suffix in ARRAY_SUFFIXES or head.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        return read_arrays(path, original)
    text = read_text(path, LARGEST_TEXT_BYTES)
    if not text.strip():
        raise SurgeryError("the file is empty", "save the sample again")
    if suffix in JSON_SUFFIXES or (suffix != ".csv" and text.lstrip()[0] in "[{"):
        return read_json(text)
    return read_table(text, original, namesake)


def _namesake(name: str, original: Program) -> str | None:
    return match_name(name, (tensor.name for tensor in original.graph.inputs))
