"""The numbers in a table's cells, whichever decimal mark its locale has."""

import re
from collections.abc import Iterable

from surgery.core.base.errors import SurgeryError

WORDS = {"true": 1, "false": 0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "null", "none", "?"), float("nan")
)
SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": None, "\u202f": None, "\u200b": None})
# Digits in groups of three, where the same mark could also start the decimals.
MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WHOLE = re.compile(r"[-+]?\d{1,18}")


class Numbers:
    def __init__(self, cells: Iterable[str]) -> None:
        """A comma is the decimal mark if some cell leaves no doubt of that."""
        clear = [cell for cell in cells if is_value(cell) and not MAY_BE_GROUPED.fullmatch(cell)]
        self._has_commas = any("," in cell for cell in clear)

    def read(self, cell: str, line: int) -> float:
        """Whole numbers keep all their digits."""
        if WHOLE.fullmatch(cell):
            return int(cell)
        is_foreign = ("." if self._has_commas else ",") in cell
        if is_value(cell) and not (is_foreign and MAY_BE_GROUPED.fullmatch(cell)):
            return _number(cell)
        problem = "could have decimals or thousands" if is_value(cell) else "is not a plain number"
        help = "write numbers without separators, units or text, and leave out other columns"
        raise SurgeryError(f'"{cell[:40]}" in line {line} {problem}', help)


def is_value(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return "_" not in cell


def _number(cell: str) -> float:
    word = cell.translate(SPELLINGS).lower()
    return WORDS[word] if word in WORDS else float(word.replace(",", "."))
