"""The user's own inputs: `.npz` files that hold the original's inputs by name."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from surgery.core.base.errors import SurgeryError, listing, located, suggest
from surgery.core.contract.changes import Chain, Dropped, Pinned, Renamed, Trace
from surgery.core.graph import Array, Variable, is_float, show_shape
from surgery.core.graph.names import match_name
from surgery.core.program import Port, Program
from surgery.verification.sampling import fits

HOW_TO_SAVE = 'save it with numpy.savez("sample.npz", **{"input name": array})'


def read_sample(path: Path, original: Program) -> dict[str, Array]:
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    sample = {}
    with located(path):
        for key, value in _read_arrays(path).items():
            name = match_name(key, inputs)
            if name is None:
                raise SurgeryError(
                    f'the model has no input "{key}"', suggest(key, inputs, "inputs")
                )
            sample[name] = _conform(value, inputs[name])
        if not sample and inputs:
            raise SurgeryError("the sample is empty", f"it should hold {listing(inputs)}")
    return sample


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        archive = np.load(path, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise SurgeryError("this holds one array without a name", HOW_TO_SAVE)
        with archive:
            return {key: np.asarray(value) for key, value in archive.items()}
    except OSError as error:
        raise SurgeryError(f"cannot be read: {error.strerror}", "check the path") from None
    except (EOFError, NotImplementedError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise SurgeryError(
                "it holds pickled objects, which are never loaded", HOW_TO_SAVE
            ) from None
        raise SurgeryError("this is not a whole .npz file", HOW_TO_SAVE) from None


def require_complete(samples: Mapping[str, Trace], inputs: Iterable[str], changes: Chain) -> None:
    """A sample may leave out only the inputs that the steps pinned or dropped."""
    needed = {name: name for name in inputs}  # by current name
    for change in changes.flat():
        if isinstance(change, Renamed):
            needed = {change.names.get(now, now): first for now, first in needed.items()}
        elif isinstance(change, Dropped | Pinned):
            gone = change.values if isinstance(change, Pinned) else change.inputs
            needed = {now: first for now, first in needed.items() if now not in gone}
    for label, sample in samples.items():
        if missing := [name for name in needed.values() if name not in sample[0]]:
            raise SurgeryError(f"the sample lacks {listing(missing)}", HOW_TO_SAVE, label)


def _conform(value: Array, tensor: Variable) -> Array:
    """NumPy's default float64 and int64 are accepted wherever no value is damaged."""
    help = f"the model takes {Port.of(tensor)}"
    if value.size == 1 and tensor.size == 1:
        value = value.reshape(tensor.static_shape or ())
    if not fits(tensor, value.shape):
        raise SurgeryError(f'"{tensor.name}" has the shape {show_shape(value.shape)}', help)
    if tensor.dtype is None or tensor.dtype.kind == "O":
        return value
    if value.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = value.astype(tensor.dtype)
        if is_float(tensor.dtype) or np.array_equal(converted, value):
            return converted
    raise SurgeryError(f'"{tensor.name}" has the type {value.dtype}', help)
