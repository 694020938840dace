"""`${name}` in a recipe, filled from `params` and `--set`."""

import re
from collections.abc import Mapping
from dataclasses import replace

from surgery.core.document import Item, parse_document
from surgery.core.errors import SurgeryError, suggest

REFERENCE = re.compile(r"\$\{([^}]*)\}")


def resolve_params(defaults: Mapping[str, Item], overrides: Mapping[str, str]) -> dict[str, Item]:
    params = dict(defaults)
    for name, text in overrides.items():
        where = f"--set {name}"
        if name not in params:
            help = suggest(name, params, "parameters")
            raise SurgeryError(f'the recipe has no parameter "{name}"', help, where)
        is_collection = text.startswith(("[", "{"))
        params[name] = parse_document(text, where) if is_collection else Item(text, where)
    return params


def substitute(item: Item, params: Mapping[str, Item]) -> Item:
    """A reference on its own stands for the whole value, which may be a list or a mapping."""
    if isinstance(item.value, list):
        return replace(item, value=[substitute(entry, params) for entry in item.value])
    if isinstance(item.value, dict):
        entries = {_fill(k, v, params): substitute(v, params) for k, v in item.value.items()}
        return replace(item, value=entries)
    if item.value is None:
        return item
    if whole := REFERENCE.fullmatch(item.value):
        return replace(_look_up(whole[1], item, params), key_where=item.key_where)
    return replace(item, value=_fill(item.value, item, params))


def _fill(text: str, place: Item, params: Mapping[str, Item]) -> str:
    def text_of(reference: re.Match[str]) -> str:
        value = _look_up(reference[1], place, params)
        if not isinstance(value.value, str):
            message = f"{reference[0]} is {value.describe()}, which cannot be part of a name"
            raise place.error(message, f"give it with --set {reference[1]}=VALUE")
        return value.value

    return REFERENCE.sub(text_of, text)


def _look_up(name: str, place: Item, params: Mapping[str, Item]) -> Item:
    if name not in params:
        raise place.error(f'there is no parameter "{name}"', suggest(name, params, "parameters"))
    return params[name]
