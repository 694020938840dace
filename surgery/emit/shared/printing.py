"""What the three printers share: the walk over a lowered graph, numbers, and templates."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from string import Template

import numpy as np

from surgery.emit.lowering.statements import Block, Branch, Call, Repeat
from surgery.emit.lowering.values import Argument, Function, Scalar, Value

LINE_WIDTH = 100


class Printer(ABC):
    """Prints the statements of a lowered graph. A subclass gives its language's spellings."""

    COMMENT: str
    IF: tuple[str, ...]  # with {} for the condition
    ELSE: tuple[str, ...]
    END: tuple[str, ...]
    FOR: tuple[str, ...]  # with {counter} and {count}
    FALSE: str
    TRUE: str
    FLOAT: str  # with {} for the digits
    INFINITY: str
    NAN: str

    def __init__(self, names: dict[Value, str]) -> None:
        self.names = names

    @abstractmethod
    def call(self, call: Call) -> str: ...

    @abstractmethod
    def tensor(self, value: Value) -> str: ...

    @abstractmethod
    def scalar(self, value: Value) -> str: ...

    @abstractmethod
    def function(self, function: Function) -> str: ...

    def block(self, block: Block) -> list[str]:
        lines: list[str] = []
        for statement in block:
            if isinstance(statement, Branch):
                condition = self.scalar(statement.condition)
                lines += [line.replace("{}", condition) for line in self.IF]
                lines += [*indent(self.block(statement.then)), *self.ELSE]
                lines += [*indent(self.block(statement.otherwise)), *self.END]
            elif isinstance(statement, Repeat):
                counter, count = self.names[statement.counter], str(statement.count)
                lines += [
                    s.replace("{counter}", counter).replace("{count}", count) for s in self.FOR
                ]
                lines += [*indent(self.block(statement.body)), *self.END]
            else:
                remark = f"  {self.COMMENT} {statement.remark}" if statement.remark else ""
                lines.append(self.call(statement) + remark)
        return lines

    def argument(self, argument: Argument) -> str:
        if isinstance(argument, Value):
            return self.tensor(argument)
        if isinstance(argument, Scalar):
            return self.scalar(argument.value)
        return self.function(argument) if isinstance(argument, Function) else self.number(argument)

    def number(self, number: float) -> str:
        if isinstance(number, bool):
            return self.TRUE if number else self.FALSE
        if isinstance(number, int):
            return str(number)
        if math.isfinite(number):
            return self.FLOAT.format(str(np.float32(number)))
        if math.isnan(number):
            return self.NAN
        return self.INFINITY if number > 0 else f"-{self.INFINITY}"

    def numbers(self, values: Iterable[float]) -> str:
        """A list, on lines of its own if it is long."""
        words = list(map(self.number, values))
        if sum(map(len, words)) + 2 * len(words) <= LINE_WIDTH // 2 + 2:
            return ", ".join(words)
        per_row = max((LINE_WIDTH - 8) // (max(map(len, words)) + 2), 1)
        rows = (", ".join(words[at : at + per_row]) for at in range(0, len(words), per_row))
        return "\n    " + ",\n    ".join(rows) + "\n"


def indent(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def fill(template: str, **parts: object) -> str:
    """A file of `templates`, filled in.

    A list is lines. They replace their placeholder's line, at its indentation.
    """
    text = (Path(__file__).parents[1] / "templates" / template).read_text(encoding="utf-8")
    lines = []
    for line in text.splitlines():
        part = parts.get(line.strip()[1:]) if line.strip().startswith("$") else None
        if isinstance(part, list):
            lines += [textwrap.indent(entry, line[: line.index("$")]) for entry in part]
        else:
            lines.append(Template(line).substitute(parts))
    return "\n".join(lines)


def write_source(path: Path, *sections: str) -> None:
    text = "\n\n".join(section for section in sections if section)
    path.write_text(text + "\n", encoding="ascii", newline="\n")
