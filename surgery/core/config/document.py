"""YAML as a tree that remembers positions, and keeps every scalar as the text that was typed.

What a scalar means is decided by the option that receives it, so `44` and `on` can be tensor
names while `1e-5` is a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.config.saved_text import as_yaml, read_text, tab_error

SUFFIXES = (".yaml", ".yml", ".json")
MOST_VALUES = 100_000
DEEPEST_NESTING = 32
DEEPEST_INCLUDE = 16
CHARACTERS_PER_VALUE = 16
NULLS = frozenset({"", "~", "null", "Null", "NULL"})
PLAIN_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


@dataclass(frozen=True)
class Item:
    value: "str | list[Item] | dict[str, Item] | None"
    where: str
    quoted: bool = False
    key_where: str = ""  # the position of its key, for a value in a mapping

    @cached_property
    def extent(self) -> tuple[int, int]:
        """How many values it holds once aliases are written out, and how deep they nest."""
        if not isinstance(self.value, list | dict):
            return _weight(self.value or ""), 0
        keys = self.value if isinstance(self.value, dict) else ()
        entries = self.value.values() if isinstance(self.value, dict) else self.value
        counts, depths = zip((1, 0), *(entry.extent for entry in entries), strict=True)
        return sum(counts) + sum(map(_weight, keys)), max(depths) + 1

    def within_limits(self) -> "Item":
        check_extent(*self.extent, self.where)
        return self

    def error(self, message: str, help: str) -> SurgeryError:
        return SurgeryError(message, help, self.where)

    def describe(self) -> str:
        if isinstance(self.value, str):
            return f'"{self.value[:80]}"...' if len(self.value) > 80 else f'"{self.value}"'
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
    return parse_document(read_text(path), str(path))


def parse_document(text: str, source: str) -> Item:
    text = as_yaml(text, source)
    try:
        return _Composer(text, source).document()
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = _position(source, mark) if mark else source
        if "nesting depth" in str(problem):  # libyaml reads ahead, and has a limit of its own
            check_extent(0, DEEPEST_NESTING + 1, where)
        line = "".join(text.splitlines()[mark.line : mark.line + 1]) if mark else ""
        if mark and "\t" in line[: mark.column + 1]:
            raise tab_error(line, where) from None
        help = "check the indentation, brackets and quotes there"
        raise SurgeryError(f"this is not valid YAML: {problem or error}", help, where) from None


def plain_document(value: Any, where: str) -> Item:
    """The tree for values that came from JSON or Python."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        entries = {str(key): plain_document(entry, where) for key, entry in value.items()}
        return Item(entries, where, key_where=where)
    if isinstance(value, list | tuple):
        return Item([plain_document(entry, where) for entry in value], where, key_where=where)
    text = None if value is None else str(value)
    return Item(text, where, quoted=isinstance(value, str), key_where=where)


def follow(chain: Sequence[Path], path: Path, reference: Item) -> tuple[Path, ...]:
    """The chain of files that lead to one another, with `path` added, which `reference` names."""
    longer = (*chain, path)
    if any(path.samefile(link) for link in chain):
        cycle = " -> ".join(link.name for link in longer)
        raise reference.error(f"these files form a cycle: {cycle}", "remove one of those links")
    if len(chain) > DEEPEST_INCLUDE:
        message = f"files include one another more than {DEEPEST_INCLUDE} deep, which is the limit"
        raise reference.error(message, "merge some of them")
    return longer


def check_extent(count: int, depth: int, where: str) -> None:
    if count > MOST_VALUES:
        raise SurgeryError(
            f"this expands to more than {MOST_VALUES:,} values, which is the limit",
            "use fewer aliases and references, and keep large tensors in the model",
            where,
        )
    if depth > DEEPEST_NESTING:
        message = f"this nests more than {DEEPEST_NESTING} deep, which is the limit"
        raise SurgeryError(message, "check the brackets there", where)


class _Composer:
    """Builds items from the parser's events, so that it can stop as soon as a limit is passed."""

    def __init__(self, text: str, source: str) -> None:
        self._events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._source = source
        self._anchors: dict[str, Item] = {}
        self._count = 0

    def document(self) -> Item:
        root = Item(None, self._source)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (item := self._item(event, 0)).value:
                if root.value:
                    raise item.error("a second document starts here", 'remove the "---" before it')
                root = item
        return root

    def _item(self, event: Any, depth: int) -> Item:
        where = _position(self._source, event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                help = f'mark an earlier value with "&{event.anchor}", or put this in quotes'
                raise SurgeryError(f'"*{event.anchor}" refers to nothing before it', help, where)
            item = self._anchors[event.anchor]
            self._admit(item.extent[0], depth + item.extent[1], where)
            return item
        if event.tag not in PLAIN_TAGS:
            help = "remove it: these files hold plain values, and never run code"
            raise SurgeryError(f'the tag "{event.tag}" is not allowed', help, where)
        if isinstance(event, yaml.ScalarEvent):
            self._admit(_weight(event.value), depth, where)
            is_null = not event.style and event.value in NULLS
            item = Item(None if is_null else event.value, where, bool(event.style))
        else:
            self._admit(1, depth + 1, where)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            item = Item(self._list(depth + 1) if is_list else self._mapping(depth + 1), where)
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _list(self, depth: int) -> list[Item]:
        entries = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            entries.append(self._item(event, depth))
        return entries

    def _mapping(self, depth: int) -> dict[str, Item]:
        entries: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._item(event, depth)
            name = getattr(event, "value", key.value)
            if not isinstance(name, str):
                raise key.error("a key must be a name", 'put quotes around "${name}"')
            if name in entries:
                raise _repeated(name, key.where)
            value = self._item(next(self._events), depth)
            if name == "<<" and not key.quoted:
                for base in value.as_list():
                    merged = base.as_mapping() | merged
            else:
                entries[name] = replace(value, key_where=key.where)
        return merged | entries

    def _admit(self, count: int, depth: int, where: str) -> None:
        self._count += count
        check_extent(self._count, depth, where)


def _weight(text: str) -> int:
    return 1 + len(text) // CHARACTERS_PER_VALUE


def _repeated(key: str, where: str) -> SurgeryError:
    return SurgeryError(f'the key "{key}" is given twice', "remove or merge one of them", where)


def _position(source: str, mark: Any) -> str:
    return f"{source}:{mark.line + 1}:{mark.column + 1}"
