"""Gives a table's columns to the model's inputs, in the shapes that those have."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array, Variable, is_float
from surgery.core.graph.names import bare, match_name
from surgery.core.program import Port, Program
from surgery.verification.samples.cells import Numbers
from surgery.verification.samples.examples import UNNAMED, Record, holds, with_batch
from surgery.verification.samples.sheets import HOW_TO_WRITE, Expected, read_sheet

COLUMN_NUMBER = re.compile(r"[_ .[]?(\d{1,9})\]?")  # after an input's name


def read_table(text: str, original: Program, namesake: str | None) -> list[Record]:
    """`namesake` is the input that the file is called after."""
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    owner = inputs.get(namesake or (next(iter(inputs)) if len(inputs) == 1 else UNNAMED))
    expected = Expected(
        is_heading=lambda cell: _place(cell, inputs) is not None,
        has_text=_is_text(owner) if owner else any(map(_is_text, inputs.values())),
        may_have_whole_pairs=not owner or not is_float(owner.dtype) or 2 in (owner.shape or ()),
    )
    header, rows, delimiter = read_sheet(text, expected)
    numbers = Numbers([cell for row in rows for cell in row.cells], delimiter)
    whole = {owner.name if owner else UNNAMED: range(len(rows[0].cells))}
    record = {}
    for name, chosen in (_columns_by_input(header, inputs) or whole).items():
        tensor = inputs.get(name)
        if tensor and _is_text(tensor):
            table = np.array([[row.cells[i] for i in chosen] for row in rows])
        else:
            table = np.array(
                [[numbers.read(row.cells[i], row.line) for i in chosen] for row in rows]
            )
        record[name] = _shaped(table, tensor, len(chosen) < len(header)) if tensor else table
    return [record]


def _is_text(tensor: Variable) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "O"


def _place(heading: str, inputs: Collection[str]) -> tuple[str, int] | None:
    """The input and the position in it that a heading such as `speed` or `obs_1` stands for."""
    if name := match_name(heading, inputs):
        return name, 0
    for name in inputs:
        stem = bare(name)
        if heading.startswith(stem) and (number := COLUMN_NUMBER.fullmatch(heading, len(stem))):
            return name, int(number[1])
    return None


def _columns_by_input(
    header: list[str], inputs: Mapping[str, Variable]
) -> Mapping[str, Sequence[int]]:
    """Nothing if no input is named."""
    places: dict[str, list[tuple[int, int]]] = {}
    for index, heading in enumerate(header):
        if place := _place(heading, inputs):
            places.setdefault(place[0], []).append((place[1], index))
    if len(inputs) == 1 and [len(found) for found in places.values()] == [1]:
        (tensor,) = inputs.values()
        if any(isinstance(size, int) and size > 1 for size in tensor.shape or ()):
            return {}  # such as "x" among x, y and z
    return {name: [index for _, index in sorted(found)] for name, found in places.items()}


def _shaped(table: Array, tensor: Variable, is_selection: bool) -> Array:
    for value in _arrangements(table, tensor):
        if holds(with_batch(value, tensor), tensor):
            return value
    rows, width = table.shape
    which = f' whose headings name "{tensor.name}"' if is_selection else ""
    message = f"it has {rows} rows of {width} columns{which}, and the model takes {Port.of(tensor)}"
    raise SurgeryError(message, f"{HOW_TO_WRITE}; leave out ids, times and labels")


def _arrangements(table: Array, tensor: Variable) -> Iterator[Array]:
    """Each row as an example laid flat, or else the whole table as one, or else as it stands."""
    example = (tensor.shape or ())[1:]
    sizes = [size for size in example if isinstance(size, int)]
    if len(sizes) == len(example) and math.prod(sizes) == table.shape[1]:
        yield table.reshape(len(table), *sizes)
    whole = table.ravel() if 1 in table.shape else table  # a column may be a signal
    unit_axes = [axis for axis, size in enumerate(example) if size == 1]
    if whole.ndim + len(unit_axes) == len(example):
        yield np.expand_dims(whole, unit_axes)
    yield whole
    yield table
