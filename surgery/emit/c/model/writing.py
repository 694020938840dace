"""The names and the text of one C function, and of what it needs above it in the file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.c.tail import CPrinter
from surgery.emit.shared.naming import Scope, tensor_words
from surgery.emit.shared.printing import indent
from surgery.emit.shared.variables import words_for

C_TYPES = {"f": "float", "i": "int32_t"}
NUMBERS = CPrinter({})


@dataclass
class File:
    """What the functions of one source file share."""

    scope: Scope
    offsets: dict[Buffer, int]
    tables: dict[tuple[str, bytes], str] = field(default_factory=dict)  # names, by contents
    tiles: dict[str, str] = field(default_factory=dict)  # likewise


class Table(NamedTuple):
    text: str
    size: int  # in bytes
    holds_float_weights: bool


class Writer:
    """It collects `tables` and `tiles`, which go above the function, and `pointers` to open it."""

    def __init__(self, file: File, node: str) -> None:
        self.words = tensor_words(node or "copy")
        self.tables: list[Table] = []
        self.tiles: list[str] = []
        self.pointers: list[str] = []
        self.scope = file.scope.copy()
        self._file = file
        self._names: dict[Buffer, str] = {}

    def table(self, data: Array, noun: str) -> str:
        """The name of a constant array, which is called after the first layer that reads it."""
        c_type = "int8_t" if data.dtype == np.int8 else C_TYPES[data.dtype.kind]
        key = c_type, data.tobytes()
        if key not in self._file.tables:
            name = self._file.tables[key] = self.claim_in_file([*self.words, noun])
            entries = NUMBERS.numbers(data.ravel().tolist() or [0])
            text, size = f"static const {c_type} {name}[] = {{{entries}}};", min(data.itemsize, 4)
            is_weights = noun == "weights" and c_type == "float"
            self.tables.append(Table(text, data.size * size, is_weights))
        return self._file.tables[key]

    def tile(self, words: list[str], comment: str, parameters: str, body: list[str]) -> str:
        """The name of a function. Layers that would have the same one share it."""
        text = "\n".join([f"({parameters}) {{", *indent(body), "}"])
        if text not in self._file.tiles:
            name = self._file.tiles[text] = self.claim_in_file(words)
            self.tiles.append(f"// {comment}\nstatic void {name}{text}")
        return self._file.tiles[text]

    def name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            self._names[buffer] = self._declare(buffer)
        return self._names[buffer]

    def address(self, view: View, index: Sequence[str] = ()) -> str:
        """`index` has a C expression for each of the first axes. The others are at 0."""
        offset = self._offset(view, index)
        return self.name(view.buffer) + ("" if offset == "0" else f" + {grouped(offset)}")

    def entry(self, view: View, index: Sequence[str] = ()) -> str:
        buffer, data = view.buffer, view.buffer.value.data
        if buffer.is_counter:
            return self.name(buffer)
        if data is not None and np.all(data == data.flat[0]):
            return literal(data.flat[0].item())
        is_cell = buffer.value.kind == "int" and data is None and not buffer.narrow_type
        return f"{self.name(buffer)}[{self._offset(view, index)}]{'.i' * is_cell}"

    def _offset(self, view: View, index: Sequence[str]) -> str:
        turns = ((self.name(counter), stride) for counter, stride in view.turns)
        return linear([*turns, *zip(index, view.strides, strict=False)], view.offset)

    def _declare(self, buffer: Buffer) -> str:
        value = buffer.value
        if value.data is not None:
            return self.table(value.data, "table")
        name = self.scope.claim(words_for(value))
        if buffer.is_counter:
            return name
        entry = buffer.narrow_type or ("float" if value.kind == "float" else "cell")
        entry = f"const {entry}" if buffer.home.startswith("inputs->") else entry
        place = buffer.home or linear([("model->scratch", 1)], self._file.offsets[buffer])
        cast = f"({entry} *){grouped(place)}" if entry.endswith("cell") else place
        self.pointers.append(f"{entry} *const {name} = {cast};")
        return name

    def claim_in_file(self, words: list[str]) -> str:
        name = self.scope.claim(words)
        self._file.scope.reserve(name)
        return name


def literal(number: float) -> str:
    text = NUMBERS.number(number)
    return f"({text})" if text.startswith("-") else text


def grouped(expression: str) -> str:
    return f"({expression})" if " + " in expression or " - " in expression else expression


def linear(terms: Iterable[tuple[str, int]], constant: int = 0) -> str:
    """The sum of each expression times its factor, and a number."""
    parts = [(name, factor) for name, factor in terms if factor and name != "0"]
    words = []
    for name, factor in parts:
        term = name if factor == 1 else grouped(name)
        words += ["+-"[factor < 0], term if abs(factor) == 1 else f"{term} * {abs(factor)}"]
    if constant or not parts:
        words += ["+-"[constant < 0], str(abs(constant))]
    sign, *rest = words
    return sign.strip("+") + " ".join(rest)


def loop(
    name: str, end: int | str, body: list[str], start: int | str = 0, step: int = 1
) -> list[str]:
    advance = f"{name}++" if step == 1 else f"{name} += {step}"
    opening = f"for (int32_t {name} = {start}; {name} < {end}; {advance})"
    return [f"{opening} {{", *indent(body), "}"]


def counters(names: Iterable[str], shape: Sequence[int]) -> list[str]:
    """An index for loops over `shape`. An axis of size 1 gets no loop."""
    return [name if size > 1 else "0" for name, size in zip(names, shape, strict=False)]


def loops(index: Sequence[str], shape: Sequence[int], body: list[str]) -> list[str]:
    for name, size in reversed(list(zip(index, shape, strict=False))):
        body = body if name == "0" else loop(name, size, body)
    return body


def axis_names(count: int) -> list[str]:
    return [f"i{axis}" for axis in range(count)] if count > 1 else ["i"] * count
