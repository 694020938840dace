"""The user's own inputs: `.npz` files that hold the original's inputs by name."""

import zipfile
from pathlib import Path

import numpy as np

from surgery.core.errors import SurgeryError, listing, suggest
from surgery.core.graph import Variable
from surgery.core.names import match_name
from surgery.core.program import Port, Program
from surgery.core.symbols import show_shape
from surgery.core.weights import Array, is_float

HOW_TO_SAVE = 'save it with numpy.savez("sample.npz", **{"input name": array})'


def read_sample(path: Path, original: Program) -> dict[str, Array]:
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    sample = {}
    try:
        for key, value in _read_arrays(path).items():
            name = match_name(key, inputs)
            if name is None:
                raise SurgeryError(
                    f'the model has no input "{key}"', suggest(key, inputs, "inputs")
                )
            sample[name] = _conform(value, inputs[name])
        if not sample and inputs:
            raise SurgeryError("the sample is empty", f"it should hold {listing(inputs)}")
    except SurgeryError as error:
        raise error.at(path) from None
    return sample


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        archive = np.load(path, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise SurgeryError("this holds one array without a name", HOW_TO_SAVE)
        with archive:
            return dict(archive)
    except OSError as error:
        raise SurgeryError(f"cannot be read: {error.strerror}", "check the path") from None
    except (EOFError, ValueError, zipfile.BadZipFile):
        raise SurgeryError("this is not an .npz file of plain arrays", HOW_TO_SAVE) from None


def _conform(value: Array, tensor: Variable) -> Array:
    """NumPy's default float64 and int64 are accepted wherever no value is damaged."""
    help = f"the model takes {Port.of(tensor)}"
    if tensor.shape is not None:
        if value.size == 1 == tensor.size:
            value = value.reshape(tensor.static_shape or ())
        dims = zip(tensor.shape, value.shape, strict=False)
        if value.ndim != tensor.rank or any(isinstance(d, int) and d != n for d, n in dims):
            raise SurgeryError(f'"{tensor.name}" has the shape {show_shape(value.shape)}', help)
    if tensor.dtype is None or tensor.dtype.kind == "O":
        return value
    if value.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = value.astype(tensor.dtype)
        if is_float(tensor.dtype) or np.array_equal(converted, value):
            return converted
    raise SurgeryError(f'"{tensor.name}" has the type {value.dtype}', help)
