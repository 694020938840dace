"""A step's help, read from its class: the source of the schema, `explain` and the reference."""

import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from surgery.core.config.options import LISTS, default_of, to_plain

TYPE_WORDS = {str: "name", int: "whole number", float: "number", bool: "true or false"}
OPTIONS = "\nOptions:\n"


@dataclass(frozen=True)
class OptionHelp:
    name: str
    hint: Any = dataclasses.field(repr=False)
    kind: str
    required: bool
    default: Any
    text: str


@dataclass(frozen=True)
class StepHelp:
    text: str
    options: tuple[OptionHelp, ...]

    @classmethod
    def of(cls, step: type[Any]) -> "StepHelp":
        text = (inspect.getdoc(step) or "").partition(OPTIONS)[0]
        texts: dict[str, str] = {}
        for base in reversed(step.__mro__):
            section = (inspect.getdoc(base) or "").partition(OPTIONS)[2]
            entries = re.findall(r"^ {4}(\w+):(.*(?:\n {5,}.*)*)", section, re.MULTILINE)
            texts |= {name: " ".join(entry.split()) for name, entry in entries}
        hints = typing.get_type_hints(step)
        options = []
        for field in (field for field in dataclasses.fields(step) if field.init):
            name, hint, default = field.name, hints[field.name], default_of(field)
            required = default is dataclasses.MISSING
            plain = None if required else to_plain(default)
            options.append(
                OptionHelp(name, hint, _kind(hint), required, plain, texts.get(name, ""))
            )
        return cls(text.strip(), tuple(options))


def _kind(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(_kind(option) for option in arguments if option is not type(None))
    if origin in LISTS:
        return f"[{_kind(arguments[0])}, ...]"
    if origin in (dict, Mapping):
        return f"{{name: {_kind(arguments[1])}}}"
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if dataclasses.is_dataclass(hint):
        return f"{{{', '.join(field.name for field in dataclasses.fields(hint))}}}"
    return TYPE_WORDS.get(hint, "value")
