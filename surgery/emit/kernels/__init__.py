"""The kernels: one ordinary source file per language, from which emitters copy what they use."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
COMMENT = re.compile(r'//.*|#\s.*|""".*?"""|"[^"\n]*"')
BEGIN, END = "begin kernels\n", "end kernels\n"


@dataclass(frozen=True)
class Definition:
    name: str
    text: str  # with the comment above it and the blank lines below it


class Library:
    """The definitions between each file's two markers. `pattern` captures the name of each."""

    def __init__(self, files: str | Sequence[str], pattern: str) -> None:
        bodies = map(_body, [files] if isinstance(files, str) else files)
        self.definitions = [
            Definition(_captured(pattern, COMMENT.sub("", text)), text)
            for text in _split("\n\n".join(bodies))
        ]
        self.names = {definition.name for definition in self.definitions}

    def needed_by(self, code: str) -> str:
        """The definitions that `code` mentions and those that they need, in the file's order."""
        wanted = _mentions(code)
        while more := self._mentioned_by(wanted) - wanted:
            wanted |= more
        text = ""
        for definition in self.definitions:
            if definition.name in wanted:
                text += definition.text
            elif definition.text.endswith("\n\n") and not text.endswith("\n\n"):
                blank_lines = definition.text.removeprefix(definition.text.rstrip() + "\n")
                text += blank_lines
        return text.strip("\n")

    def _mentioned_by(self, names: set[str]) -> set[str]:
        return {name for d in self.definitions if d.name in names for name in _mentions(d.text)}


def _body(file: str) -> str:
    source = Path(__file__).with_name(file).read_text(encoding="utf-8")
    return textwrap.dedent(source.partition(BEGIN)[2].partition(END)[0].rpartition("\n")[0])


def _split(source: str) -> Iterator[str]:
    """A definition starts at the left margin, and takes the comment above it along."""
    text, has_code = "", False
    for line in source.splitlines(keepends=True):
        if has_code and line[0] not in " \n{})":
            yield text
            text, has_code = "", False
        text += line
        has_code = has_code or bool(COMMENT.sub("", line).strip())
    yield text


def _captured(pattern: str, code: str) -> str:
    match = re.search(pattern, code.strip())
    assert match, code
    return next(filter(None, match.groups()))


def _mentions(code: str) -> set[str]:
    """The identifiers, leaving out members such as the `add` of `np.add`."""
    return set(IDENTIFIER.findall(re.sub(r"(\.|->)[A-Za-z_]\w*", "", COMMENT.sub("", code))))
