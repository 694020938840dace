"""Reads a recipe, and reports its mistakes before any work starts."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surgery.core.base.errors import SurgeryError, located, suggest
from surgery.core.config.document import (
    CHARACTERS_PER_VALUE,
    SUFFIXES,
    Item,
    check_extent,
    follow,
    plain_document,
    read_document,
)
from surgery.core.config.options import check_version, read_dataclass, read_value
from surgery.core.contract.emitters import read_requests
from surgery.core.contract.ranges import read_ranges
from surgery.core.contract.steps import TRANSFORMS, Step, Transform
from surgery.core.values.bounds import Bounds
from surgery.recipe.builtins import builtin_recipes
from surgery.recipe.params import Substitution, read_overrides, refuse_unknown

VERSION = 1
RECIPE_KEYS = ["version", "description", "target", "params", "steps", "parts", "emit", "ranges"]
PART_NAME = re.compile(r"\w[\w-]{0,63}")
MOST_STEPS = 1000
MOST_INCLUDES = 64


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...] = ()
    parts: Mapping[str, tuple[Step, ...]] = field(default_factory=dict)  # each goes on from `steps`
    target: str | None = None
    emit: tuple[str, ...] = ()
    description: str = ""
    ranges: Mapping[str, Bounds] = field(default_factory=dict)  # of the original's inputs

    @property
    def opening(self) -> list[Transform]:
        """The shared steps and the first of each part, which may say how to read the model."""
        firsts = (step for steps in self.parts.values() for step in steps[:1])
        return [step.transform for step in (*self.steps, *firsts)]


def load_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """`name` is a file's path, or the name of a built-in recipe."""
    given, tally = read_overrides(overrides or {}), _Tally()
    recipe = _RecipeFile((_locate(str(name), Path()),), given, tally).read()
    refuse_unknown(given, tally.params)
    return recipe


def recipe_of(entries: Iterable[Any]) -> Recipe:
    """From Python: each entry is a transform, or a step as a file would spell it."""
    steps: list[Step] = []
    for number, entry in enumerate(entries, 1):
        where = f"step {number}"
        is_plain = isinstance(entry, str | dict)
        steps += read_steps(plain_document(entry, where)) if is_plain else [Step(entry, where)]
    return Recipe(tuple(steps))


def read_steps(item: Item) -> tuple[Step, ...]:
    """Steps that include nothing, as a manifest holds them."""
    return tuple(_read_step(*_split_step(entry)) for entry in item.as_list())


@dataclass
class _Tally:
    """What a recipe and all that it includes have come to so far."""

    params: list[str] = field(default_factory=list)
    values: int = 0
    steps: int = 0
    includes: int = 0

    def admit(self, item: Item, *, values: int = 0, steps: int = 0, includes: int = 0) -> None:
        self.values += values
        self.steps += steps
        self.includes += includes
        check_extent(self.values, 0, item.where)
        if self.steps > MOST_STEPS or self.includes > MOST_INCLUDES:
            most = f"{MOST_STEPS:,} steps" if steps else f"{MOST_INCLUDES} includes"
            raise item.error(f"the recipe has more than {most}, which is the limit", "split it")


class _RecipeFile:
    """The last file of `chain`. `outer` has the parameters of those before it, and of `--set`."""

    def __init__(self, chain: tuple[Path, ...], outer: Mapping[str, Item], tally: _Tally) -> None:
        self.chain, self.tally = chain, tally
        self.document = read_document(chain[-1])
        self.fields = _read_fields(self.document)
        self.declared = self.fields["params"].as_mapping()
        self.params = {**self.declared, **outer}
        self.included: list[Recipe] = []
        tally.params += [name for name in self.declared if name not in tally.params]

    def read(self) -> Recipe:
        substitution = Substitution(self.params)
        target, steps, parts, emit, ranges = (
            substitution.apply(self.fields[key]).within_limits()
            for key in ("target", "steps", "parts", "emit", "ranges")
        )
        filled = sum(item.extent[0] for item in (target, steps, parts, emit, ranges))
        typed = self.chain[-1].stat().st_size // CHARACTERS_PER_VALUE  # comments take time too
        self.tally.admit(self.document, values=max(filled, typed, self.document.extent[0]))
        shared, branches = self._steps(steps), self._parts(parts)
        kinds = [kind for recipe in self.included for kind in recipe.emit]
        inherited = {k: v for recipe in self.included for k, v in recipe.ranges.items()}
        return Recipe(
            shared,
            branches,
            self._target(target),
            tuple(dict.fromkeys([*kinds, *map(_read_emitter, emit.as_list())])),
            read_value(str | None, self.fields["description"]) or "",
            inherited | read_ranges(ranges),
        )

    def _steps(self, item: Item) -> tuple[Step, ...]:
        steps: list[Step] = []
        for entry in item.as_list():
            name, options, where = _split_step(entry)
            if name == "include":
                steps += self._include(options)
            else:
                self.tally.admit(entry, steps=1)
                steps.append(_read_step(name, options, where))
        return tuple(steps)

    def _include(self, item: Item) -> tuple[Step, ...]:
        self.tally.admit(item, includes=1)
        nothing = Item(None, item.where)
        fields = {"recipe": item}
        if isinstance(item.value, dict):
            fields = item.as_fields(["recipe", "params"], "option")
        reference, given = fields.get("recipe", nothing), fields.get("params", nothing).as_mapping()
        name = read_value(str, reference)
        with located(reference.where):
            path = _locate(name, self.chain[-1].parent)
        file = _RecipeFile(follow(self.chain, path, reference), self.params | given, self.tally)
        refuse_unknown(given, file.declared)
        recipe = file.read()
        if recipe.parts:
            help = "move its shared steps to a recipe of their own, and include that"
            raise reference.error(f'"{name}" has parts, so it cannot be included', help)
        self.included.append(recipe)
        if path in builtin_recipes().values():  # the user's own line is the place to look
            return tuple(replace(step, where=f"{item.where}: {name}") for step in recipe.steps)
        return recipe.steps

    def _parts(self, item: Item) -> dict[str, tuple[Step, ...]]:
        parts, taken = {}, {"tail"}
        for name, steps in item.as_mapping().items():
            if not PART_NAME.fullmatch(name) or name.casefold() in taken:
                help = 'it goes into a file name: use letters, digits, "-" and "_", but not "tail"'
                raise SurgeryError(f'a part cannot be called "{name}"', help, steps.key_where)
            self.tally.admit(steps, steps=1)
            taken.add(name.casefold())
            parts[name] = self._steps(steps)
        return parts

    def _target(self, item: Item) -> str | None:
        name: str | None = read_value(str | None, item)
        if name is None:
            return next((recipe.target for recipe in self.included if recipe.target), None)
        beside = _file(name, self.chain[-1].parent) if name.lower().endswith(SUFFIXES) else None
        return str(beside or name)


def _locate(name: str, folder: Path) -> Path:
    builtin = builtin_recipes()
    if path := _file(name, folder) or builtin.get(name.replace("_", "-")):
        return path
    help = suggest(name, builtin, "built-in recipes")
    if name.lower().endswith(SUFFIXES):
        help = f"check the path, which starts from {folder.absolute()}"
    raise SurgeryError(f'"{name}" is neither a recipe file nor a built-in recipe', help)


def _file(name: str, folder: Path) -> Path | None:
    """A path that was written on Windows works anywhere."""
    paths = (folder / name, folder / name.replace("\\", "/"))
    return next(filter(os.path.isfile, paths), None)  # `Path.is_file` raises on a long name


def _read_fields(document: Item) -> dict[str, Item]:
    help = 'start it with "version: 1" and "steps:"'
    if document.value is None:
        raise document.error("the recipe is empty", help)
    if not isinstance(document.value, dict):
        raise document.error(f"expected a recipe, found {document.describe()}", help)
    check_version(document, "recipe", VERSION)
    if item := document.value.get("include"):
        message, help = '"include" is a step', 'put "- include: RECIPE" under "steps:"'
        raise SurgeryError(message, help, item.key_where)
    keys = [*RECIPE_KEYS, "$schema"] if "$schema" in document.value else RECIPE_KEYS
    return dict.fromkeys(keys, Item(None, document.where)) | document.as_fields(keys, "key")


def _split_step(item: Item) -> tuple[str, Item, str]:
    """A step's name, its options and its position."""
    if isinstance(item.value, str):
        return item.value, Item(None, item.where), item.where
    if isinstance(item.value, dict) and len(item.value) == 1:
        ((name, options),) = item.value.items()
        return name, options, options.key_where
    raise item.error(
        "a step is one name, with its options under it",
        'start each step with "- ", and indent its options further than its name',
    )


def _read_step(name: str, options: Item, where: str) -> Step:
    with located(where):
        cls = TRANSFORMS.find(name.replace("-", "_"))
    try:
        return Step(read_dataclass(cls, options), where)
    except SurgeryError as error:
        error.message = f"{name}: {error.message}"
        raise


def _read_emitter(item: Item) -> str:
    name = read_value(str, item)
    with located(item.where):
        read_requests([name])
    return name
