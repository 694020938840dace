"""Text and numbers, made fit to show."""

from collections.abc import Iterable, Sequence
from itertools import takewhile


def one_line(text: str) -> str:
    """Line breaks and control characters are spelt out, so a name cannot start a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shared_start(paths: Iterable[Sequence[str]]) -> list[str]:
    """The leading parts that all of these have in common."""
    columns = zip(*paths, strict=False)
    return [column[0] for column in takewhile(lambda parts: len(set(parts)) == 1, columns)]


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if abs(count) < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"
