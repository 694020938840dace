"""CSV, as programs and spreadsheets write it."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array, Variable
from surgery.core.graph.names import match_name
from surgery.core.program import Port, Program
from surgery.verification.samples.cells import Numbers, is_value
from surgery.verification.samples.examples import UNNAMED, Record, holds, with_batch

DELIMITERS = "\t;|,"  # a comma last, as it may be the decimal mark beside any other
STATED_DELIMITER = re.compile(r'\A"?sep=(.)"?[^\w\n]*\n', re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#+$)")  # and not a spreadsheet's error
COLUMN_NUMBER = re.compile(r"[_ .[]?(\d{1,9})\]?")  # after an input's name
HOW_TO_WRITE = "give a row for each example, and a column for each number of the input"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(text: str, original: Program, namesake: str | None) -> list[Record]:
    """`namesake` is the input that the file is called after."""
    header, rows = _header_and_body(_rows(text))
    numbers = Numbers([cell for row in rows for cell in row.cells])
    inputs = {tensor.name: tensor for tensor in original.graph.inputs}
    owner = namesake or (next(iter(inputs)) if len(inputs) == 1 else UNNAMED)
    columns = _columns_by_input(header, list(inputs)) or {owner: range(len(rows[0].cells))}
    record = {}
    for name, chosen in columns.items():
        tensor = inputs.get(name)
        if tensor and tensor.dtype is not None and tensor.dtype.kind == "O":
            table = np.array([[row.cells[i] for i in chosen] for row in rows])
        else:
            table = np.array(
                [[numbers.read(row.cells[i], row.line) for i in chosen] for row in rows]
            )
        record[name] = _shaped(table, tensor) if tensor else table
    return [record]


def _rows(text: str) -> list[Row]:
    """Those that hold anything, with the cells stripped."""
    stated = STATED_DELIMITER.match(text)
    text = "\n" + text[stated.end() :] if stated else text
    lines = [line for line in text.split("\n") if line.strip() and not COMMENT.match(line)]
    middle = lines[len(lines) // 2] if lines else ""
    unquoted = re.sub(r'"[^"]*"', "", middle).strip(" ")
    delimiter = stated[1] if stated else next((d for d in DELIMITERS if d in unquoted), None)
    if delimiter is None:  # one column, or NumPy's spaces
        rows = [Row(n, line.replace('"', "").split()) for n, line in enumerate(text.split("\n"), 1)]
    else:
        try:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except (csv.Error, ValueError) as error:
            raise SurgeryError(f"this is not a table: {error}", HOW_TO_WRITE) from None
    return [row for row in rows if any(row.cells)]


def _header_and_body(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header is the row above the first that is mostly numbers. Any higher one is a title."""
    start = next((i for i, row in enumerate(rows) if _is_data(row.cells)), len(rows))
    if rows[start + 1 :] and _counts_up(rows[start].cells):
        start += 1
    body = [row for row in rows[start:] if not COMMENT.match(row.cells[0])]
    if not body:
        raise SurgeryError("this holds no rows of numbers", HOW_TO_WRITE)
    header = rows[start - 1].cells if start else []
    body = [row for row in body if row.cells != header]  # as where files were joined
    width = max(map(_filled_width, (row.cells for row in body)), default=0)
    if header and COMMENT.match(header[0]):  # NumPy's
        header = [header[0].lstrip("# "), *header[1:]] if header[0] != "#" else header[1:]
    header = header if _filled_width(header) >= width else []
    width = max(width, _filled_width(header) if len(header) <= len(rows[start].cells) else 0)
    for row in body:
        if len(row.cells) < width:
            message = f"line {row.line} has {len(row.cells)} values, and another has {width}"
            raise SurgeryError(message, "give each row as many, and delete any notes below them")
    # pandas numbers its rows in a column without a name, and a sheet may start with empty ones.
    first = 0
    while (header and not header[first]) or (not header and not any(r.cells[first] for r in body)):
        first += 1
    return header[first:width], [Row(row.line, row.cells[first:width]) for row in body]


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return not COMMENT.match(cells[0]) and 2 * sum(map(is_value, filled)) >= len(filled)


def _counts_up(cells: list[str]) -> bool:
    """pandas numbers the columns that have no names. Up to three could as well be data."""
    named = cells[1:] if not cells[0] else cells
    return (len(named) > 3 or not cells[0]) and named == [str(n) for n in range(len(named))]


def _filled_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _columns_by_input(header: list[str], inputs: list[str]) -> dict[str, Sequence[int]]:
    """By headings such as `speed`, or `obs_0` and `obs_1`. Nothing if no input is named."""
    places: dict[str, list[tuple[int, int]]] = {}
    for index, heading in enumerate(header):
        if name := match_name(heading, inputs):
            places.setdefault(name, []).append((0, index))
            continue
        for name in filter(heading.startswith, inputs):
            if number := COLUMN_NUMBER.fullmatch(heading, len(name)):
                places.setdefault(name, []).append((int(number[1]), index))
    if len(inputs) == 1 and header.count(inputs[0]) == 1:
        return {}  # such as "x" among x, y and z
    return {name: [index for _, index in sorted(found)] for name, found in places.items()}


def _shaped(table: Array, tensor: Variable) -> Array:
    """Rows are examples, or else the steps of one. A row may be an example laid flat."""
    rows, width = table.shape
    example = (tensor.shape or ())[1:]
    sizes = [size for size in example if isinstance(size, int)]
    forms = [table.ravel(), table] if 1 in table.shape else [table]  # a column may be a signal
    if len(sizes) == len(example) and math.prod(sizes) == width:
        forms.insert(0, table.reshape(rows, *sizes))
    for value in forms:
        if holds(with_batch(value, tensor), tensor):
            return value
    message = f"it has {rows} rows of {width} columns, and the model takes {Port.of(tensor)}"
    raise SurgeryError(message, f"{HOW_TO_WRITE}; leave out ids, times and labels")
