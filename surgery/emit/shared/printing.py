"""What the three printers share: the walk over a lowered tail, numbers, and templates."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from string import Template

import numpy as np

from surgery.emit.lowering.statements import Block, Branch, Call
from surgery.emit.lowering.values import Argument, Function, Scalar, Value

LINE_WIDTH = 100


class Printer(ABC):
    """Prints the statements of a lowered tail. A subclass gives its language's spellings."""

    COMMENT: str
    IF: tuple[str, ...]  # with {} for the condition
    ELSE: tuple[str, ...]
    END_IF: tuple[str, ...]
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
                lines += [*indent(self.block(statement.otherwise)), *self.END_IF]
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
        text = ", ".join(map(self.number, values))
        if len(text) <= LINE_WIDTH // 2:
            return text
        rows = textwrap.wrap(text, LINE_WIDTH - 8, break_on_hyphens=False)
        return "\n".join(["", *indent(rows), ""])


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
