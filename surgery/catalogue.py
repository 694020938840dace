"""Everything that a user can name, with a line on each."""

import inspect
from collections.abc import Callable
from typing import Any

from surgery.core.document import read_document
from surgery.core.emitters import EMITTERS
from surgery.core.registry import Registry
from surgery.core.steps import TRANSFORMS
from surgery.recipe import builtin_recipes


def _headlines(registry: Registry[Any]) -> dict[str, str]:
    return {
        name: " ".join((inspect.getdoc(entry) or "").partition("\n\n")[0].split())
        for name, entry in registry.all().items()
    }


def _recipes() -> dict[str, str]:
    documents = {name: read_document(path).as_mapping() for name, path in builtin_recipes().items()}
    return {name: str(fields["description"].value) for name, fields in documents.items()}


KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "recipes": _recipes,
    "steps": lambda: _headlines(TRANSFORMS),
    "emitters": lambda: _headlines(EMITTERS),
}
