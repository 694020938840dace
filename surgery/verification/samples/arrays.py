"""NumPy's `.npz` and `.npy`."""

import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.verification.samples.examples import UNNAMED, Record

HOW_TO_SAVE = 'save it with numpy.savez("sample.npz", **{"input name": array})'
POSITIONAL_NAME = re.compile(r"arr_\d+")  # what `savez` calls an array that has none
# An encrypted archive raises RuntimeError, and a damaged header whatever Python's parser does.
DAMAGE = (
    *(EOFError, OverflowError, RuntimeError, SyntaxError, TypeError, ValueError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def read_arrays(path: Path, original: Program) -> list[Record]:
    arrays = load_arrays(path)
    inputs = {tensor.name for tensor in original.graph.inputs}
    if not arrays or not all(map(POSITIONAL_NAME.fullmatch, arrays)) or inputs & arrays.keys():
        return [arrays]
    if len(arrays) > 1 and len(inputs) > 1:
        raise SurgeryError("its arrays have no names, and the model several inputs", HOW_TO_SAVE)
    return [{UNNAMED: value} for value in arrays.values()]


def load_arrays(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            archive = np.load(file, allow_pickle=False)
            if not isinstance(archive, np.ndarray):
                return {key: np.asarray(value) for key, value in archive.items()}
            arrays = [archive]
            while file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX:  # `save` appends to an open file
                file.seek(-len(MAGIC_PREFIX), os.SEEK_CUR)
                arrays.append(np.load(file, allow_pickle=False))
        names = [UNNAMED] if len(arrays) == 1 else [f"arr_{n}" for n in range(len(arrays))]
        return dict(zip(names, arrays, strict=True))
    except DAMAGE as error:
        if "Object arrays" in str(error):
            message = "it holds pickled objects, which are never loaded"
            raise SurgeryError(message, HOW_TO_SAVE) from None
        kind = ".npy" if path.suffix.lower() == ".npy" else ".npz"
        raise SurgeryError(f"this is not a whole {kind} file", HOW_TO_SAVE) from None


def is_archive_of_arrays(path: Path) -> bool:
    """Whether this is a `.npz` file, whatever it is called."""
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") and "/" not in name for name in archive.namelist())
    except DAMAGE:
        return False


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez` does, which cannot take an array that is called `file`, or text."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                array = np.asarray(value, order="C")
                np.save(member, array.astype(str) if array.dtype == object else array)
