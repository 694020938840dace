"""From arrays as they were saved to examples that the model takes."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.graph import Array, Variable, is_float, show_shape
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.graph.names import match_name
from surgery.core.program import Port, Program
from surgery.core.values.bounds import Bounds
from surgery.verification.sizes import fits

Record: TypeAlias = dict[str, Array]  # by input name, for one example or for many
UNNAMED = ""
HOW_TO_NAME = "call its file after the input, or save the arrays by name in a .npz or in JSON"


def split_examples(record: Record, original: Program) -> list[dict[str, Array]]:
    """An input that has only one example's rows serves them all."""
    sample = _by_input(record, original)
    sample = {tensor: with_batch(value, tensor) for tensor, value in sample.items()}
    counts = {tensor: _example_count(value, tensor) for tensor, value in sample.items()}
    count = max(counts.values(), default=1)
    examples: list[dict[str, Array]] = [{} for _ in range(count)]
    for tensor, value in sample.items():
        if counts[tensor] not in (1, count):
            message = f'"{tensor.name}" holds {counts[tensor]} examples, and another input {count}'
            raise SurgeryError(message, "give each input the same number")
        for example, part in zip(examples, _parts(value, tensor, count), strict=True):
            example[tensor.name] = _conform(part, tensor)
            _require_within(example[tensor.name], tensor.name, original.ranges)
    return examples


def with_batch(value: Array, tensor: Variable) -> Array:
    """With the batch axis put back, if one is missing."""
    return next((each for each in _with_one_more_axis(value, tensor) if holds(each, tensor)), value)


def holds(value: Array, tensor: Variable) -> bool:
    """Whether these are one or more examples of the input."""
    return (
        fits(tensor, value.shape) or _example_count(value, tensor) > 1 or _is_stack(value, tensor)
    )


def _with_one_more_axis(value: Array, tensor: Variable) -> Iterator[Array]:
    """The batch comes first, or else after time, as in PyTorch's recurrent layers."""
    if tensor.rank == value.ndim + 1:
        axes = [1] if _is_time_first(tensor) else range(min(tensor.rank, 2))
        yield from (np.expand_dims(value, axis) for axis in axes)


def _is_time_first(tensor: Variable) -> bool:
    first, second, *_ = map(str, (*(tensor.shape or ()), 1, 1))
    return bool(TIME_NAME.fullmatch(first) and BATCH_NAME.fullmatch(second))


def _by_input(record: Record, original: Program) -> dict[Variable, Array]:
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    if UNNAMED in record:
        return {_taker(record[UNNAMED], original.graph.inputs): record[UNNAMED]}
    sample = {}
    for key, value in record.items():
        name = match_name(key, inputs)
        if name is None:
            raise SurgeryError(f'the model has no input "{key}"', suggest(key, inputs, "inputs"))
        sample[inputs[name]] = value
    if not sample and inputs:
        raise SurgeryError("the sample is empty", f"it should hold {listing(inputs)}")
    return sample


def _taker(value: Array, inputs: list[Variable]) -> Variable:
    """The only input, or else the only one that has this shape."""
    fitting = [t for t in inputs if len(inputs) == 1 or holds(with_batch(value, t), t)]
    if len(fitting) != 1:
        ports = listing(map(Port.of, inputs)) or "no input"
        message = f"this holds one array of {show_shape(value.shape)} without a name"
        raise SurgeryError(f"{message}, and the model takes {ports}", HOW_TO_NAME)
    return fitting[0]


def _is_stack(value: Array, tensor: Variable) -> bool:
    """Whether whole inputs lie along a new first axis."""
    is_deeper = tensor.rank == value.ndim - 1
    return is_deeper and len(value) > 0 and fits(tensor, value.shape[1:])


def _example_count(value: Array, tensor: Variable) -> int:
    if _is_stack(value, tensor) and value.size:
        return len(value)
    if not tensor.shape or value.ndim != tensor.rank or not isinstance(tensor.shape[0], int):
        return 1
    count, rest = divmod(len(value), tensor.shape[0] or 1)
    rows_fit = fits(tensor, (tensor.shape[0], *value.shape[1:]))
    return count if count and not rest and rows_fit and tensor.shape[0] and value.size else 1


def _parts(value: Array, tensor: Variable, count: int) -> list[Array]:
    if _is_stack(value, tensor) and len(value) in (1, count):
        return [np.asarray(value[index % len(value)]) for index in range(count)]
    has_free_rows = tensor.shape and isinstance(tensor.shape[0], str)
    has_a_row_each = count > 1 and has_free_rows and value.shape[:1] == (count,)
    is_split = has_a_row_each or _example_count(value, tensor) > 1
    return np.split(value, count) if is_split else [value] * count


def _require_within(value: Array, name: str, ranges: Mapping[str, Bounds]) -> None:
    if (bounds := ranges.get(name)) and (
        stray := value[(value < bounds.low) | (value > bounds.high)]
    ).size:
        message = f'"{name}" holds {stray[0]:g}, outside its range {bounds.low:g}:{bounds.high:g}'
        raise SurgeryError(message, "correct the range or the sample")


def _conform(value: Array, tensor: Variable) -> Array:
    """NumPy's default float64 and int64 are accepted wherever no value is damaged."""
    help = f"the model takes {Port.of(tensor)}"
    takes_numbers = tensor.dtype is not None and tensor.dtype.kind != "O"
    if takes_numbers and value.dtype.kind not in "biuf":
        kind = "holds text" if value.dtype.kind in "SU" else f"has the type {value.dtype}"
        raise SurgeryError(f'"{tensor.name}" {kind}', help)
    if value.size == 1 and tensor.size == 1:
        value = value.reshape(tensor.static_shape or ())
    if not fits(tensor, value.shape):
        raise SurgeryError(f'"{tensor.name}" has the shape {show_shape(value.shape)}', help)
    if not takes_numbers:
        return value
    with np.errstate(all="ignore"):
        converted = value.astype(tensor.dtype)
    if not is_float(tensor.dtype) and (changed := value[converted != value]).size:
        message = f'"{tensor.name}" holds {changed[0]}, which {tensor.dtype} cannot'
        raise SurgeryError(message, help)
    return converted
