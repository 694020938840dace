"""The numbers in a table's cells, whichever decimal mark its locale has."""

import re
from collections.abc import Iterable

from surgery.core.base.errors import SurgeryError

# A spreadsheet saves its truth values in its own language.
WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), 0),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "#nv", "null", "none", "?"), float("nan")),
}
SPELLINGS = str.maketrans(
    {"\u2212": "-", "\uff0e": ".", "\u00a0": None, "\u202f": None, "\u200b": None}
)
# Digits in groups of three, where the same mark could also start the decimals.
MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WHOLE = re.compile(r"[-+]?\d{1,18}")
# Such as 1.234,5 or 10% or $3, and a spreadsheet's #DIV/0!
FORMATTED = re.compile(r"[-+($€£\s]*\d[\d.,'\u2019\s]*[%$€£°)]*|#[A-Z/0]+[!?]|##+")


class Numbers:
    def __init__(self, cells: Iterable[str], delimiter: str | None) -> None:
        """The decimal mark is the one that some cell leaves no doubt of.

        Failing that it is a point, except between semicolons, where a point may group digits.
        """
        clear = [cell for cell in cells if is_value(cell) and not MAY_BE_GROUPED.fullmatch(cell)]
        marks = [mark for mark in ",." if any(mark in cell for cell in clear)]
        usual = None if delimiter == ";" else "."
        self._mark = marks[0] if marks else usual

    def read(self, cell: str, line: int) -> float:
        """Whole numbers keep all their digits."""
        if WHOLE.fullmatch(cell):
            return int(cell)
        has_decimal_mark = self._mark is not None and self._mark in cell
        if is_value(cell) and (has_decimal_mark or not MAY_BE_GROUPED.fullmatch(cell)):
            return _number(cell)
        if is_value(cell):
            message = f'"{cell}" in line {line} could have decimals or thousands'
            raise SurgeryError(message, "leave out the separator, or add a 0 to the decimals")
        help = "write numbers without separators, units or text, and leave out other columns"
        raise SurgeryError(f'"{cell[:40]}" in line {line} is not a plain number', help)


def is_value(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return "_" not in cell


def is_meant_as_value(cell: str) -> bool:
    """Also a number in a format that is not read, which must not pass for a heading."""
    return is_value(cell) or FORMATTED.fullmatch(cell[:40]) is not None


def _number(cell: str) -> float:
    word = cell.translate(SPELLINGS).lower()
    return WORDS[word] if word in WORDS else float(word.replace(",", "."))
