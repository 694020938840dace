"""Names from a model, made safe for source code. Nothing else of a model's text is printed."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable

from surgery.core.graph import Shape, Tensor, is_named
from surgery.core.program import Program

LONGEST_NAME = 32
LONGEST_TEXT = 200

Style = Callable[[list[str]], str]


def snake(words: list[str]) -> str:
    return "_".join(words)


def pascal(words: list[str]) -> str:
    """An underscore keeps two numbers apart."""
    return re.sub(r"(?<!\d)_|_(?!\d)", "", "_".join(word.capitalize() for word in words))


def camel(words: list[str]) -> str:
    name = pascal(words)
    return name[0].lower() + name[1:]


def words_of(name: str, fallback: str = "tensor") -> list[str]:
    """Lower-case ASCII words, the first of which starts with a letter."""
    plain = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    text = "".join(c if c.isascii() or not c.isalnum() else f" u{ord(c):x} " for c in plain)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    words = re.findall(r"[a-z0-9]+", text.lower())
    return words if words and words[0][0].isalpha() else [fallback, *words]


def tensor_words(name: str) -> list[str]:
    """Leaves out exporters' output numbers, and the outer scopes of a long name."""
    scopes = re.sub(r"(?<=.)(:0|_output_0)$", "", name[-LONGEST_TEXT:]).split("/")
    while len(scopes) > 1 and len("/".join(scopes)) > LONGEST_NAME:
        del scopes[0]
    return words_of("/".join(scopes)[-2 * LONGEST_NAME :])


def quoted(text: str) -> str:
    """A string literal of printable ASCII. It is valid C#, and safe in any line comment."""
    return json.dumps(text).replace("\x7f", "\\u007f")


def describe_shape(shape: Shape | None) -> str:
    def show(dim: int | str) -> str:
        if isinstance(dim, int):
            return str(dim)
        return dim if is_named(dim) and re.fullmatch(r"\w{1,32}", dim, re.ASCII) else "?"

    return "[...]" if shape is None else f"[{', '.join(map(show, shape))}]"


def describe_tensor(tensor: Tensor) -> str:
    return f"{quoted(tensor.name)} {describe_shape(tensor.shape)}"


def port_names(program: Program) -> list[str]:
    """The outer inputs and outputs, then those between the model, its state and its tail."""
    inner = (t for half in program.halves for t in (*half.graph.inputs, *half.graph.outputs))
    return list(dict.fromkeys(t.name for t in (*program.inputs, *program.outputs, *inner)))


class Scope:
    """Hands out identifiers that differ from each other and from the reserved ones."""

    def __init__(self, style: Style, reserved: Iterable[str] = ()) -> None:
        self._style = style
        self._taken = set(reserved)

    def claim(self, words: list[str], companions: Iterable[str] = ()) -> str:
        """`companions` are suffixes. The name is also free with each of them after it."""
        name, number = self._style(words), 1
        suffixes = ["", *companions]
        while any(name + suffix in self._taken for suffix in suffixes):
            number += 1
            name = self._style([*words, str(number)])
        self._taken.update(name + suffix for suffix in suffixes)
        return name

    def reserve(self, name: str) -> None:
        self._taken.add(name)

    def copy(self) -> "Scope":
        return Scope(self._style, self._taken)
