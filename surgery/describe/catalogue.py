"""Everything that a user can name, with a line on each."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from surgery.checker import RULES, builtin_targets, load_target
from surgery.core.config.document import read_document
from surgery.core.contract.emitters import EMITTERS
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe import builtin_recipes


def _headlines(entries: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: " ".join((inspect.getdoc(entry) or "").partition("\n\n")[0].split())
        for name, entry in entries.items()
    }


def _recipes() -> dict[str, str]:
    documents = {name: read_document(path).as_mapping() for name, path in builtin_recipes().items()}
    return {name: str(fields["description"].value) for name, fields in documents.items()}


KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "recipes": _recipes,
    "steps": lambda: _headlines(TRANSFORMS.all()),
    "emitters": lambda: _headlines(EMITTERS.all()),
    "targets": lambda: {name: load_target(name).description for name in builtin_targets()},
    "rules": lambda: _headlines({name: rule.function for name, rule in RULES.all().items()}),
}
