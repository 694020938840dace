"""Text files, read as editors save them."""

import codecs
import json
import re
from pathlib import Path

from surgery.core.base.errors import SurgeryError

LARGEST_BYTES = 1_000_000
# What editors and web pages leave behind, and nobody can see.
INVISIBLE = str.maketrans({"\u00a0": " ", "\u200b": None, "\ufeff": None})
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
TAB_INDENT = re.compile(r"^ *+\t", re.MULTILINE)
# A blank line or a comment that is indented with a tab, and Markdown's fence.
IGNORED_LINE = re.compile(r"^(?: *+\t[ \t]*+(?:#.*)?|```.*)$", re.MULTILINE)
JSON_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\.", re.IGNORECASE)


def read_text(path: Path, largest: int = LARGEST_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
        raise SurgeryError(message, "check the path", str(path)) from None
    if len(data) > largest:
        message = f"this is larger than {largest // 10**6} MB, the limit for a text file"
        raise SurgeryError(message, "check that this is the file you meant", str(path))
    try:
        text = _decode(data).rstrip("\x1a")  # `copy` on Windows appends that
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        help = "check the order of the arguments, or save the file as UTF-8"
        raise SurgeryError("this is not a text file", help, str(path))
    text = re.sub(r"\r+\n?", "\n", text)
    return re.sub(r"(?m)^\ufeff+", "", text)  # joined files each bring their byte order mark


def as_yaml(text: str, source: str) -> str:
    """The same document without what a YAML parser would trip over. Lines keep their numbers."""
    if _is_json(text):
        text = JSON_ESCAPE.sub(_join_surrogates, text.replace("\t", " "))
    if control := CONTROL.search(text):
        message = f"there is a control character here, U+{ord(control[0]):04X}"
        raise SurgeryError(message, "delete it", _position(text, control.start(), source))
    text = IGNORED_LINE.sub("", text.translate(INVISIBLE))
    if tab := TAB_INDENT.search(text):
        line = text[tab.start() :].partition("\n")[0]
        raise tab_error(line, _position(text, tab.end() - 1, source))
    return text


def tab_error(line: str, where: str) -> SurgeryError:
    key = line.lstrip(" \t-").partition(":")[0].strip()[:80]
    message = f'the line of "{key}" is indented with a tab, which YAML does not allow'
    return SurgeryError(message, "indent with spaces", where)


def _position(text: str, offset: int, source: str) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"{source}:{line}:{column}"


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # by the byte order mark, or by where the zeros fall
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        if not encoding.startswith("utf-8"):
            raise
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252")  # Notepad's "ANSI"


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _join_surrogates(escape: re.Match[str]) -> str:
    return escape[0] if len(escape[0]) == 2 else json.loads(f'"{escape[0]}"')
