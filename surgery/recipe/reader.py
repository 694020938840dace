"""Reads a recipe, and reports its mistakes before any work starts."""

import re
from collections.abc import Mapping
from pathlib import Path

from surgery.core.document import Item, read_document
from surgery.core.emitters import EMITTERS
from surgery.core.errors import SurgeryError, suggest
from surgery.core.options import read_dataclass, read_value
from surgery.core.steps import TRANSFORMS, Step
from surgery.recipe.builtins import builtin_recipes
from surgery.recipe.model import Recipe
from surgery.recipe.params import resolve_params, substitute

VERSION = 1
KEYS = ["version", "description", "target", "params", "steps", "parts", "emit"]
PART_NAME = re.compile(r"\w[\w-]*")


def load_recipe(name: str | Path, overrides: Mapping[str, str] | None = None) -> Recipe:
    """`name` is a file's path, or the name of a built-in recipe."""
    document = read_document(_locate(str(name)))
    _check_version(document)
    fields = dict.fromkeys(KEYS, Item(None, document.where)) | document.as_fields(KEYS, "key")
    if document.value is None:
        raise document.error("the recipe is empty", 'start it with "version: 1" and "steps:"')
    params = resolve_params(fields.pop("params").as_mapping(), overrides or {})
    description = read_value(str | None, fields.pop("description")) or ""
    fields = {key: substitute(item, params) for key, item in fields.items()}
    return Recipe(
        read_steps(fields["steps"]),
        _read_parts(fields["parts"]),
        read_value(str | None, fields["target"]),
        tuple(map(_read_emitter, fields["emit"].as_list())),
        description,
    )


def read_steps(item: Item) -> tuple[Step, ...]:
    return tuple(map(_read_step, item.as_list()))


def _locate(name: str) -> Path:
    path, builtin = Path(name), builtin_recipes()
    if path.is_file():
        return path
    if name in builtin:
        return builtin[name]
    help = suggest(name, builtin, "built-in recipes")
    raise SurgeryError(f'"{name}" is neither a recipe file nor a built-in recipe', help)


def _check_version(document: Item) -> None:
    item = document.as_mapping().get("version")
    version = VERSION if item is None else read_value(int, item)
    if item and version != VERSION:
        help = "upgrade onnx-surgery" if version > VERSION else f"write version: {VERSION}"
        raise item.error(f"recipe version {version} is not one that this release reads", help)


def _read_step(item: Item) -> Step:
    if isinstance(item.value, str):
        name, options, where = item.value, Item(None, item.where), item.where
    elif isinstance(item.value, dict) and len(item.value) == 1:
        ((name, options),) = item.value.items()
        where = options.key_where
    else:
        raise item.error(
            "a step is one name, with its options under it",
            'start each step with "- ", and indent its options further than its name',
        )
    try:
        cls = TRANSFORMS.find(name.replace("-", "_"))
    except SurgeryError as error:
        raise error.at(where) from None
    try:
        return Step(read_dataclass(cls, options), where)
    except SurgeryError as error:
        error.message = f"{name}: {error.message}"
        raise


def _read_parts(item: Item) -> dict[str, tuple[Step, ...]]:
    parts: dict[str, tuple[Step, ...]] = {}
    for name, steps in item.as_mapping().items():
        taken = {"tail", *(part.casefold() for part in parts)}
        if not PART_NAME.fullmatch(name) or name.casefold() in taken:
            help = (
                'it becomes part of a file name: use letters, digits, "-" and "_", but not "tail"'
            )
            raise SurgeryError(f'a part cannot be called "{name}"', help, steps.key_where)
        parts[name] = read_steps(steps)
    return parts


def _read_emitter(item: Item) -> str:
    name = read_value(str, item)
    try:
        EMITTERS.find(name)
    except SurgeryError as error:
        raise error.at(item.where) from None
    return name
