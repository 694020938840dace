"""CSV, as programs and spreadsheets write it: which of its cells are headings, and which data."""

import csv
import io
import re
from collections.abc import Callable
from itertools import dropwhile
from typing import NamedTuple

from surgery.core.base.errors import SurgeryError
from surgery.verification.samples.cells import WHOLE, is_meant_as_value
from surgery.verification.samples.single_column import refuse_doubts

DELIMITERS = "\t;|,"  # a comma last, as it may be the decimal mark beside any other
STATED_DELIMITER = re.compile(r'\A"?sep=(.)"?[^\w\n]*\n', re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|NV\b|[A-Z/0]+[!?]|#+$)")  # and not a spreadsheet's error
COMMA_DECIMAL = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# pandas numbers its rows in a column without a name, and calls it this once it has read it back.
INDEX_HEADING = re.compile(r"(Unnamed: 0(\.\d+)?)?")
QUOTED_GAP = re.compile(r'^""$', re.MULTILINE)  # pandas' missing value, in a single column
GROUPING_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3}(?!\d))")  # which parts no columns
HOW_TO_WRITE = "give a row for each example, and a column for each number of the input"


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    header: list[str]  # empty if there is none
    rows: list[Row]
    delimiter: str | None


class Expected(NamedTuple):
    """What the model takes, which settles some doubts."""

    is_heading: Callable[[str], bool]
    has_text: bool
    may_have_whole_pairs: bool  # so that a line such as 1,5 is two numbers


def read_sheet(text: str, expected: Expected) -> Sheet:
    if not expected.has_text:
        text = QUOTED_GAP.sub("NA", GROUPING_SPACE.sub("", text))
    if stated := STATED_DELIMITER.match(text):
        text = "\n" + text[stated.end() :]
    delimiter = stated[1] if stated else _delimiter(text, expected)
    filled = _rows(text, delimiter)
    header, body = _header_and_body(filled, expected)
    kept = _data_columns(header, body)
    if len(body[0].cells) == 1 and not expected.has_text:
        values = {row.line for row in body}
        others = (row for row in filled if row.line not in values)
        words = {row.line: row.cells[0] for row in others if not COMMENT.match(row.cells[0])}
        refuse_doubts(text, words, sorted(values), expected.is_heading)
    rows = [Row(row.line, [row.cells[i] for i in kept]) for row in body]
    return Sheet([header[i] for i in kept] if header else [], rows, delimiter)


def _delimiter(text: str, expected: Expected) -> str | None:
    """None for runs of blanks, as NumPy writes them. Any other will do for a single column."""
    lines = [line for line in text.split("\n") if line.strip() and not COMMENT.match(line)]
    middle = lines[len(lines) // 2] if lines else ""
    unquoted = re.sub(r'"[^"]*"', "", middle).strip(" ")
    delimiter = next((mark for mark in DELIMITERS if mark in unquoted), None)
    if delimiter == "," and not expected.may_have_whole_pairs and _is_column_of_decimals(lines):
        return ";"
    is_one_column = delimiter is None and (expected.has_text or len(middle.split()) < 2)
    return "\t" if is_one_column else delimiter


def _is_column_of_decimals(lines: list[str]) -> bool:
    """A heading or a whole number, alone on its line, shows that the commas divide nothing."""
    with_commas = [line.strip() for line in lines if "," in line]
    if not all(map(COMMA_DECIMAL.fullmatch, with_commas)):
        return False
    if len(with_commas) == len(lines):
        message = f'a line such as "{with_commas[0][:40]}" could be one number or two'
        raise SurgeryError(message, "add a first line with a heading for each column")
    return True


def _rows(text: str, delimiter: str | None) -> list[Row]:
    """Those that hold anything, with the cells stripped."""
    if delimiter is None:
        rows = [Row(n, line.replace('"', "").split()) for n, line in enumerate(text.split("\n"), 1)]
    else:
        try:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except (csv.Error, ValueError) as error:
            raise SurgeryError(f"this is not a table: {error}", HOW_TO_WRITE) from None
    return [row for row in rows if any(row.cells)]


def _header_and_body(rows: list[Row], expected: Expected) -> tuple[list[str], list[Row]]:
    """Of the rows above the data, the header is the last that names an input, or else the last.

    The others are titles and units.
    """
    start = _start_of_data(rows, expected)
    above = [_uncommented(row.cells) for row in rows[:start]]
    body = [row for row in rows[start:] if expected.has_text or not COMMENT.match(row.cells[0])]
    body = _without(body, [row.cells for row in rows[:start][-2:]])
    if not body:
        raise SurgeryError("this holds no rows of numbers", HOW_TO_WRITE)
    width = max(_filled_width(row.cells) for row in body)
    headers = [cells for cells in above if _filled_width(cells) >= width]
    naming = [cells for cells in headers if any(map(expected.is_heading, cells))]
    if naming or (headers and headers[-1] is above[-1]):
        return (naming or headers)[-1], body
    if (
        len(body) > 1
        and len(body[0].cells) >= width
        and _is_numbering(body[0].cells, body[1].cells)
    ):
        return body[0].cells, _without(body, [body[0].cells])
    return [], body


def _without(rows: list[Row], headers: list[list[str]]) -> list[Row]:
    """Headers come again where files were joined."""
    return [row for row in rows if row.cells not in headers]


def _start_of_data(rows: list[Row], expected: Expected) -> int:
    """The first row that is mostly numbers. Data that may be text needs a header to show it."""
    for index, row in enumerate(rows):
        filled = [cell for cell in row.cells if cell]
        if COMMENT.match(row.cells[0]):
            continue
        if expected.has_text and any(map(expected.is_heading, filled)):
            return index + 1
        if 2 * sum(map(is_meant_as_value, filled)) >= len(filled):
            return index
    return len(rows)


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    if not COMMENT.match(cells[0]):
        return cells
    return cells[1:] if cells[0] == "#" else [cells[0].lstrip("# "), *cells[1:]]


def _is_numbering(cells: list[str], below: list[str]) -> bool:
    """pandas numbers the columns that have no names. A few such numbers could as well be data."""
    numbers = cells if cells[0] else cells[1:]
    if numbers != [str(n) for n in range(len(numbers))] or cells == below:
        return False
    are_unlike_the_data = len(numbers) > 1 and not any(map(WHOLE.fullmatch, below))
    return len(numbers) > 3 or not cells[0] or are_unlike_the_data


def _data_columns(header: list[str], body: list[Row]) -> list[int]:
    """All but an index, and the columns that have neither a heading nor a value."""
    width = max(_filled_width(row.cells) for row in body)
    if len(header) <= len(body[0].cells):
        width = max(width, _filled_width(header))
    for row in body:
        if len(row.cells) < width:
            message = f"line {row.line} has {len(row.cells)} values, and another has {width}"
            raise SurgeryError(message, "give each row as many, and delete any notes below them")
    filled = [i for i in range(width) if (header and header[i]) or any(r.cells[i] for r in body)]
    if not header:  # a gap between values may then be a missing one
        return list(range(filled[0], width))
    return list(dropwhile(lambda i: INDEX_HEADING.fullmatch(header[i]), filled)) or filled


def _filled_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
