"""The user's own inputs: `.npz` files that hold the original's inputs by name."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError, listing, located, suggest
from surgery.core.contract.changes import Chain, Dropped, Pinned, Renamed, Trace
from surgery.core.graph import Array, Variable, is_float, show_shape
from surgery.core.graph.names import match_name
from surgery.core.program import Port, Program
from surgery.core.values.bounds import Bounds
from surgery.verification.sizes import fits

LabelledSamples: TypeAlias = Mapping[str, Trace]  # by file name

HOW_TO_SAVE = 'save it with numpy.savez("sample.npz", **{"input name": array})'


def read_samples(original: Program, paths: Iterable[Path]) -> dict[str, Trace]:
    """One entry for each example, as a file may hold more of them than the model's batch."""
    samples = {}
    for path in paths:
        with located(path):
            examples = _examples(_by_input(_read_arrays(path), original), original)
        for number, example in enumerate(examples, 1):
            samples[f"{path}, example {number}" if len(examples) > 1 else str(path)] = [example]
    return samples


def _by_input(arrays: Mapping[str, Array], original: Program) -> dict[Variable, Array]:
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    sample = {}
    for key, value in arrays.items():
        name = match_name(key, inputs)
        if name is None:
            raise SurgeryError(f'the model has no input "{key}"', suggest(key, inputs, "inputs"))
        sample[inputs[name]] = value
    if not sample and inputs:
        raise SurgeryError("the sample is empty", f"it should hold {listing(inputs)}")
    return sample


def _examples(sample: Mapping[Variable, Array], original: Program) -> list[dict[str, Array]]:
    """An input that has only one example's rows serves them all."""
    counts = {tensor: _example_count(value, tensor) for tensor, value in sample.items()}
    count = max(counts.values(), default=1)
    examples: list[dict[str, Array]] = [{} for _ in range(count)]
    for tensor, value in sample.items():
        if counts[tensor] not in (1, count):
            message = f'"{tensor.name}" holds {counts[tensor]} examples, and another input {count}'
            raise SurgeryError(message, "give each input the same number")
        has_free_rows = tensor.shape and isinstance(tensor.shape[0], str)
        is_split = counts[tensor] > 1 or (
            count > 1 and has_free_rows and value.shape[:1] == (count,)
        )
        parts = np.split(value, count) if is_split else [value] * count
        for example, part in zip(examples, parts, strict=True):
            example[tensor.name] = _conform(part, tensor)
            _require_within(example[tensor.name], tensor.name, original.ranges)
    return examples


def _example_count(value: Array, tensor: Variable) -> int:
    if not tensor.shape or value.ndim != tensor.rank or not isinstance(tensor.shape[0], int):
        return 1
    count, rest = divmod(len(value), tensor.shape[0] or 1)
    rows_fit = fits(tensor, (tensor.shape[0], *value.shape[1:]))
    return count if count and not rest and rows_fit and tensor.shape[0] else 1


def _require_within(value: Array, name: str, ranges: Mapping[str, Bounds]) -> None:
    if (bounds := ranges.get(name)) and (
        stray := value[(value < bounds.low) | (value > bounds.high)]
    ).size:
        message = f'"{name}" holds {stray[0]:g}, outside its range {bounds.low:g}:{bounds.high:g}'
        raise SurgeryError(message, "correct the range or the sample")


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
