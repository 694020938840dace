"""YAML as a tree that remembers positions, and keeps every scalar as the text that was typed.

What a scalar means is decided by the option that receives it, so `44` and `on` can be tensor
names while `1e-5` is a number.
"""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from surgery.core.errors import SurgeryError, suggest

NULLS = frozenset({"", "~", "null", "Null", "NULL"})


@dataclass(frozen=True)
class Item:
    value: "str | list[Item] | dict[str, Item] | None"
    where: str
    quoted: bool = False
    key_where: str = ""  # the position of its key, for a value in a mapping

    def error(self, message: str, help: str) -> SurgeryError:
        return SurgeryError(message, help, self.where)

    def describe(self) -> str:
        if isinstance(self.value, str):
            return f'"{self.value}"'
        if self.value is None:
            return "nothing"
        return "a list" if isinstance(self.value, list) else "a mapping"

    def as_list(self) -> "list[Item]":
        """One value where a list is expected counts as a list of one."""
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def as_mapping(self) -> "dict[str, Item]":
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(
                f"expected a mapping, found {self.describe()}", "write it as {name: value}"
            )
        return self.value

    def as_fields(self, known: "list[str]", kind: str) -> "dict[str, Item]":
        """A mapping whose keys, in which `-` may stand for `_`, all come from `known`."""
        fields = {}
        for key, item in self.as_mapping().items():
            name = key.replace("-", "_")
            if name not in known:
                help = suggest(name, known, f"{kind}s")
                raise SurgeryError(f'there is no {kind} "{key}"', help, item.key_where)
            if name in fields:
                raise _repeated(key, item.key_where)
            fields[name] = item
        return fields


def read_document(path: Path) -> Item:
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return parse_document(data.decode("utf-16" if wide else "utf-8-sig"), str(path))
    except OSError as error:
        raise SurgeryError(
            f"cannot be read: {error.strerror}", "check the path", str(path)
        ) from None
    except UnicodeDecodeError:
        raise SurgeryError("this is not a text file", "save it as UTF-8", str(path)) from None


def parse_document(text: str, source: str) -> Item:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise SurgeryError(
            f"this is not valid YAML: {getattr(error, 'problem', None) or error}",
            "check the indentation, brackets and quotes there",
            _position(source, mark) if mark else source,
        ) from None
    return Item(None, source) if root is None else _item(root, source)


def plain_document(value: Any, where: str) -> Item:
    """The tree for values that came from JSON or Python."""
    if isinstance(value, dict):
        return Item(
            {str(k): plain_document(v, where) for k, v in value.items()}, where, False, where
        )
    if isinstance(value, list | tuple):
        return Item([plain_document(entry, where) for entry in value], where, False, where)
    return Item(None if value is None else str(value), where, isinstance(value, str), where)


def _item(node: yaml.Node, source: str, key_where: str = "") -> Item:
    where = _position(source, node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        is_null = node.style is None and node.value in NULLS
        return Item(None if is_null else node.value, where, node.style is not None, key_where)
    if isinstance(node, yaml.SequenceNode):
        return Item([_item(entry, source) for entry in node.value], where, False, key_where)
    entries: dict[str, Item] = {}
    for key, value in node.value:
        place = _position(source, key.start_mark)
        if not isinstance(key, yaml.ScalarNode):
            raise SurgeryError("a key must be a name", 'put quotes around "${name}"', place)
        if key.value in entries:
            raise _repeated(key.value, place)
        entries[key.value] = _item(value, source, place)
    return Item(entries, where, False, key_where)


def _repeated(key: str, where: str) -> SurgeryError:
    return SurgeryError(f'the key "{key}" is given twice', "remove or merge one of them", where)


def _position(source: str, mark: Any) -> str:
    return f"{source}:{mark.line + 1}:{mark.column + 1}"
