"""Finds the sample files under a path, and gives each to the reader of its kind."""

import os
from collections.abc import Iterable, Iterator, Mapping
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


def read_paths(paths: Iterable[Path], original: Program) -> Iterator[tuple[str, list[Record]]]:
    """Each sample's files, and its records. Neighbours called after inputs are one sample."""
    samples: dict[Path, dict[Path, list[Record]]] = {}  # the records of each sample's files
    named: set[tuple[Path, str | None]] = set()  # the inputs that each sample has been given
    for file, path in _once_each(paths):
        name, whole = _role(file, path if path.is_dir() else file.parent, original)
        records, whole = _read_file(file, original, name), Path(os.path.realpath(whole))
        is_part = len(original.graph.inputs) > 1 and all(r.keys() == {name} for r in records)
        if is_part and (file != path or (whole, name) not in named):
            samples.setdefault(whole, {})[file] = records
            named.add((whole, name))
        else:
            samples[file] = {file: records}
    return ((" + ".join(map(str, parts)), _joined(parts)) for parts in samples.values())


def _once_each(paths: Iterable[Path]) -> Iterable[tuple[Path, Path]]:
    """Each file, with the path that first led to it."""
    found: dict[tuple[str, str], tuple[Path, Path]] = {}
    for path in paths:
        for file in _files(path):
            found.setdefault((os.path.realpath(file.parent), file.name), (file, path))
    return found.values()


def _files(path: Path) -> list[Path]:
    files = list(files_below(path, SUFFIXES)) if path.is_dir() else [path]
    if not files:
        help = "it should hold files that end in .npy, .npz, .json or .csv, or pictures"
        raise SurgeryError("this folder holds no samples", help, str(path))
    return files


def _role(file: Path, root: Path, original: Program) -> tuple[str | None, Path]:
    """The input that a file or its folder is called after, and the sample that it is part of."""
    if name := _namesake(file.stem, original):
        return name, file.parent
    if file.parent != root and (name := _namesake(file.parent.name, original)):
        return name, file.parent.parent / "*" / file.stem
    return None, file


def _joined(parts: Mapping[Path, list[Record]]) -> list[Record]:
    """Line by line, for JSON Lines."""
    first_file, first_records = next(iter(parts.items()))
    joined: list[Record] = [{} for _ in first_records]
    for file, records in parts.items():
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
