"""A table of one column, where no neighbour shows a missing value for what it is."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from surgery.core.base.errors import SurgeryError

# Such as "5 kg", or what a logger writes for a reading that failed.
READING = re.compile(
    r"[-+<>~]?\s*\.?\d[\d.,]*\s*[^\W\d]{0,4}|--?|[\u2013\u2014]"
    r"|err|fail(ed)?|invalid|missing|nil|overflow|ovf|timeout|undefined|unknown",
    re.IGNORECASE,
)
UNIT = re.compile(r"[([].*[)\]]|\S{1,3}|\S+/\S+")
MARK_IT = "write NA if a value is missing there"


def refuse_doubts(
    text: str, words: Mapping[int, str], values: Sequence[int], names_input: Callable[[str], bool]
) -> None:
    """`words` were passed over as headings, and `values` are the data. Both go by line numbers."""
    for line, word in words.items():
        is_second_heading = line == values[0] - 1 and line - 1 in words and not UNIT.fullmatch(word)
        if (is_second_heading or READING.fullmatch(word)) and not names_input(word):
            raise SurgeryError(
                f'"{word[:40]}" in line {line} could be a heading, or a value that is no number',
                f"correct the value, or {MARK_IT}; start a title or a unit with #",
            )
    _refuse_gaps(text.split("\n"), values)


def _refuse_gaps(lines: Sequence[str], values: Sequence[int]) -> None:
    """A spreadsheet saves an empty cell as an empty line, and an editor's means nothing."""
    gaps = [
        above + 1
        for above, below in pairwise(values)
        if below > above + 1 and not any(map(str.strip, lines[above : below - 1]))
    ]
    is_double_spaced = len(gaps) > 1 and len({b - a for a, b in pairwise(values)}) == 1
    if gaps and not is_double_spaced:
        raise SurgeryError(
            f"line {gaps[0]} is empty, in a table of one column", f"{MARK_IT}, or delete the line"
        )
