"""Fills a dataclass from a document by its type annotations, and writes one back."""

import dataclasses
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from surgery.core.base.errors import SurgeryError, located, suggest
from surgery.core.config.document import Item

T = TypeVar("T")

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SCALARS = {str: "a name", int: "a whole number", float: "a number", bool: "true or false"}
LISTS: dict[Any, type] = {tuple: tuple, Sequence: tuple, list: list, frozenset: frozenset}
# What ONNX, C# and PyTorch call the types. By spelling alone, "float" is nearest to float64.
TYPE_WORDS = {"float": "float32", "double": "float64", "half": "float16", "long": "int64"}
TYPE_WORDS |= {"int": "int32", "short": "int16", "byte": "uint8", "sbyte": "int8"}


def read_dataclass(cls: type[T], item: Item) -> T:
    """The dataclass may check its values in `__post_init__` by raising `SurgeryError`."""
    fields = [field for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    hints = typing.get_type_hints(cls)
    given = item.as_fields([field.name for field in fields], "option")
    for field in fields:
        if field.name not in given and default_of(field) is dataclasses.MISSING:
            raise item.error(f'the option "{field.name}" is missing', f"add {field.name}: ...")
    values = {name: read_value(hints[name], entry) for name, entry in given.items()}
    with located(item.where):
        return cls(**values)


def check_version(document: Item, kind: str, newest: int) -> None:
    """Comes before anything else is read, since a newer format may have other keys."""
    item = document.as_mapping().get("version")
    if item and (version := read_value(float, item)) != newest:
        help = "upgrade onnx-surgery" if version > newest else f"write version: {newest}"
        age = "newer than" if version > newest else "not one that"
        raise item.error(f"{kind} version {version:g} is {age} this release reads", help)


def default_of(field: "dataclasses.Field[Any]") -> Any:
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )


def read_value(hint: Any, item: Item) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return _read_union(arguments, item)
    if origin is tuple and arguments[-1] is not ...:
        if len(item.as_list()) != len(arguments):
            raise item.error(f"expected a list of {len(arguments)} values", "correct that list")
        return tuple(map(read_value, arguments, item.as_list()))
    if origin in LISTS:
        return LISTS[origin](read_value(arguments[0], entry) for entry in item.as_list())
    if origin in (dict, Mapping):
        return {key: read_value(arguments[1], entry) for key, entry in item.as_mapping().items()}
    if origin is Literal:
        choices = {str(choice): choice for choice in arguments}
        if not isinstance(item.value, str) or item.value not in choices:
            meant = TYPE_WORDS.get(str(item.value).lower())
            help = suggest(meant if meant in choices else str(item.value), choices, "choices")
            raise item.error(f"{item.describe()} is not one of the choices", help)
        return choices[item.value]
    if hint is Any:
        return _read_untyped(item)
    if dataclasses.is_dataclass(hint):
        return read_dataclass(hint, item)  # type: ignore[arg-type]
    return _read_scalar(hint, item)


def _read_union(options: tuple[Any, ...], item: Item) -> Any:
    """The first type that fits, so `int | str` reads `8` as a number and `batch` as a name."""
    if item.value is None and type(None) in options:
        return None
    *first, last = (option for option in options if option is not type(None))
    for option in first:
        try:
            return read_value(option, item)
        except SurgeryError:
            continue
    return read_value(last, item)


def _read_scalar(hint: type, item: Item) -> Any:
    if isinstance(item.value, str):
        try:
            return _parse(hint, item.value)
        except (KeyError, ValueError):
            pass
    expected = SCALARS.get(hint, f"a {hint.__name__}")
    raise item.error(f"expected {expected}, found {item.describe()}", "correct that value")


def _parse(hint: type, text: str) -> Any:
    if hint is bool:
        return BOOLEANS[text.lower()]
    if hint is float:
        return float(text.lower().replace(".inf", "inf").replace(".nan", "nan"))
    return hint(text)


def _read_untyped(item: Item) -> Any:
    if isinstance(item.value, list):
        return [_read_untyped(entry) for entry in item.value]
    if isinstance(item.value, dict):
        return {key: _read_untyped(entry) for key, entry in item.value.items()}
    return _read_union((int, float, bool, str, type(None)), item)


def to_plain(value: Any) -> Any:
    """Lists, dicts and scalars that `read_value` reads back. Defaults are left out."""
    if dataclasses.is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {f.name: to_plain(v) for f, v in pairs if f.init and v != default_of(f)}
    if isinstance(value, Mapping):
        return {key: to_plain(entry) for key, entry in value.items()}
    if isinstance(value, tuple | list | frozenset):
        return [to_plain(v) for v in (sorted(value) if isinstance(value, frozenset) else value)]
    return value.tolist() if hasattr(value, "tolist") else value
