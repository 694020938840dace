"""`${name}` in a recipe, filled from `params` and `--set`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.config.document import (
    CHARACTERS_PER_VALUE,
    Item,
    check_extent,
    parse_document,
    plain_document,
)

REFERENCE = re.compile(r"\$\{([^${}]*)\}")
ESCAPED = "$${"  # stands for a literal "${"


def read_overrides(overrides: Mapping[str, Any]) -> dict[str, Item]:
    """Values from `--set`, where text in brackets is YAML, or from Python."""
    items = {}
    for name, value in overrides.items():
        is_yaml = isinstance(value, str) and value.startswith(("[", "{"))
        items[name] = (parse_document if is_yaml else plain_document)(value, f"--set {name}")
    return items


def refuse_unknown(given: Mapping[str, Item], declared: Collection[str]) -> None:
    for name, item in given.items():
        if name not in declared:
            help = suggest(name, declared, "parameters")
            raise SurgeryError(
                f'the recipe has no parameter "{name}"', help, item.key_where or item.where
            )


class Substitution:
    """Fills references, and refuses to let them swell a recipe past its limit."""

    def __init__(self, params: Mapping[str, Item]) -> None:
        self._params = params
        self._characters = 0

    def apply(self, item: Item) -> Item:
        """A reference on its own stands for the whole value, which may be a list or a mapping."""
        if isinstance(item.value, list):
            return replace(item, value=[self.apply(entry) for entry in item.value])
        if isinstance(item.value, dict):
            entries = {self._fill(key, v): self.apply(v) for key, v in item.value.items()}
            if len(entries) < len(item.value):
                raise item.error("two keys here become the same", "change a key or a parameter")
            return replace(item, value=entries)
        if item.value is None or "${" not in item.value:
            return item
        if whole := REFERENCE.fullmatch(item.value):
            value = self._look_up(whole[1], item)
            self._admit(value.extent[0] * CHARACTERS_PER_VALUE, item)
            return replace(value, key_where=item.key_where)
        return replace(item, value=self._fill(item.value, item))

    def _fill(self, text: str, place: Item) -> str:
        def text_of(reference: re.Match[str]) -> str:
            value = self._look_up(reference[1], place)
            if not isinstance(value.value, str):
                message = f"{reference[0]} is {value.describe()}, which cannot be part of a name"
                raise place.error(message, f"give it with --set {reference[1]}=VALUE")
            self._admit(len(value.value), place)
            return value.value

        return "${".join(REFERENCE.sub(text_of, piece) for piece in text.split(ESCAPED))

    def _look_up(self, name: str, place: Item) -> Item:
        if name not in self._params:
            help = suggest(name, self._params, "parameters")
            raise place.error(f'there is no parameter "{name}"', help)
        return self._params[name]

    def _admit(self, characters: int, place: Item) -> None:
        self._characters += characters
        check_extent(self._characters // CHARACTERS_PER_VALUE, 0, place.where)
