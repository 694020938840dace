"""A target: what one importer accepts, read from a YAML file."""

import fnmatch
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from onnx import helper

from surgery.checker.findings import Severity
from surgery.checker.rule import RULES, Rule
from surgery.core.base.errors import SurgeryError, located, suggest
from surgery.core.base.plugins import FROM_A_PLUGIN
from surgery.core.base.registry import Registry
from surgery.core.config.document import Item, follow, read_document
from surgery.core.config.options import check_version, read_value, to_plain
from surgery.core.contract.emitters import CSharpEngine, TfliteInterpreter
from surgery.core.contract.footprint import Budget, read_size
from surgery.core.graph.weights import numpy_dtype
from surgery.transforms.barracuda.layout.importers import BarracudaVersion

VERSION = 1
FOLDER = Path(__file__).parent / "targets"
IMPORTER_KEYS: dict[str, Any] = {
    "barracuda_version": BarracudaVersion,
    "csharp_engine": CSharpEngine | None,
    "tflite_interpreter": TfliteInterpreter | None,
}
PLAIN_KEYS: dict[str, Any] = {
    "description": str,
    "importer": str,
    **IMPORTER_KEYS,
    "ml_agents_version": Literal[1, 2, 3, 4] | None,
    "ops": frozenset[str],
    "dtypes": frozenset[str],
    "max_rank": int | None,
    "free_batch": bool,
    "host_code": bool,
    "runs_without_an_engine": bool,
    "flash": int | str | None,
    "ram": int | str | None,
    "judge": str | None,
}
DTYPES = sorted(numpy_dtype(number).name for number in helper.get_all_tensor_dtypes())
KEYS = ["version", "extends", *PLAIN_KEYS, "add_ops", "remove_ops", "rules"]
RULES_TURNED_ON_BY_KEYS = {
    "ops": "unsupported-op",
    "dtypes": "unsupported-dtype",
    "max_rank": "rank-limit",
}
SETTINGS_OF_EVERY_RULE: dict[str, Any] = {"severity": Severity, "importer_error": str}

_ADDED: Registry[Path] = Registry("target")


@dataclass(frozen=True)
class Target:
    name: str  # a built-in name or the file's path; it says nothing of the importer
    description: str = ""
    importer: str = ""  # the package and version that the target describes
    barracuda_version: BarracudaVersion = "3.0"  # whose reading of a model Barracuda's rules follow
    csharp_engine: CSharpEngine | None = None
    tflite_interpreter: TfliteInterpreter | None = None
    ml_agents_version: int | None = None
    ops: frozenset[str] | None = None  # None accepts every op
    dtypes: frozenset[str] | None = None  # as NumPy names them
    max_rank: int | None = None
    free_batch: bool = False  # a fix must leave the batch free
    host_code: bool = True  # the caller can run a tail
    runs_without_an_engine: bool = False  # the generated code holds the whole model
    rules: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # each with its settings
    ignored: frozenset[str] = frozenset()
    ancestors: tuple[str, ...] = ()
    sample_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # from `--inputs`
    flash: int | None = None  # the budget, in bytes
    ram: int | None = None
    judge: str | None = None  # the name of a built-in one or a plugin's, and never a command

    def accepts(self, *ops: str) -> bool:
        return self.ops is None or self.ops.issuperset(ops)

    def runs(self, rule: Rule) -> bool:
        return (rule.always or rule.name in self.rules) and rule.name not in self.ignored

    def narrowed(self, select: Iterable[str] = (), ignore: Iterable[str] = ()) -> "Target":
        """The target with fewer rules. Names may be joined by commas, and may hold a `*`."""
        selected = _matching(select)
        unselected = RULES.all().keys() - selected if selected else set()
        return replace(self, ignored=self.ignored | unselected | _matching(ignore))


NO_TARGET = Target("the judge's importer")


def _matching(patterns: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for pattern in (part.strip() for text in patterns for part in text.split(",")):
        names.update(fnmatch.filter(RULES.all(), pattern) or [RULES.find(pattern).name])
    return names


def builtin_targets() -> dict[str, Path]:
    """Every target that has a name: ours, then plugins'."""
    return _own_targets() | _ADDED.all()


def add_target(path: str | Path) -> None:
    """Let a target file be named by its stem, as the built-in ones are."""
    file = Path(path).resolve()
    if not file.is_file():
        raise SurgeryError(f'there is no target file "{file}"', "ship it with the plugin")
    if file.stem in _own_targets():
        raise SurgeryError(f'two targets are called "{file.stem}"', "rename the file")
    _ADDED.add(file.stem, file)


def is_built_in(name: str) -> bool:
    return name in _own_targets()


def _own_targets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def load_target(name: str | Path) -> Target:
    """`name` is a built-in target, or the path of a YAML file."""
    return _load((_locate(str(name), Path()),))


def _locate(name: str, folder: Path) -> Path:
    builtin = builtin_targets()
    path = builtin.get(name, folder / name.replace("\\", "/"))
    if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a long name)
        help = f"{suggest(name, builtin, 'built-in targets')}. {FROM_A_PLUGIN}"
        raise SurgeryError(f'"{name}" is neither a built-in target nor a target file', help)
    return path


def _load(chain: tuple[Path, ...]) -> Target:
    """The last file of `chain`, which those before it extend."""
    path = chain[-1]
    document = read_document(path)
    check_version(document, "target", VERSION)
    fields = document.as_fields(KEYS, "key")
    if not fields.keys() - {"version"}:
        raise document.error("the target is empty", 'start it with "extends:" or "ops:"')
    target = Target(path.stem if path in builtin_targets().values() else str(path))
    if item := fields.get("extends"):
        name = read_value(str, item)
        with located(item.where):
            extended = _locate(name, path.parent)
        parent = _load(follow(chain, extended, item))
        target = replace(parent, name=target.name, ancestors=(parent.name, *parent.ancestors))
    if path.parent != FOLDER:
        fields = _implied_by_importer(fields) | fields
    return _with_fields(target, fields)


def _implied_by_importer(fields: Mapping[str, Item]) -> dict[str, Item]:
    """Copies of release 0.1.0's files lack these keys, and are known by two others."""
    if "importer" not in fields or not IMPORTER_KEYS.keys().isdisjoint(fields):
        return {}
    for path in _own_targets().values():
        own = read_document(path).as_mapping()
        if all(_text(own, key) == _text(fields, key) for key in ("importer", "extends")):
            return {key: item for key, item in own.items() if key in IMPORTER_KEYS}
    return {}


def _text(fields: Mapping[str, Item], key: str) -> object:
    return fields[key].value if key in fields else None


def plain_target(target: Target) -> dict[str, Any]:
    """The whole target as the keys of one file, for `read_plain_target`."""
    keys = {key: value for key, value in to_plain(target).items() if key in PLAIN_KEYS}
    turned_off = dict.fromkeys(RULES_TURNED_ON_BY_KEYS.values(), "off")
    return keys | {"rules": turned_off | to_plain(target.rules)}


def read_plain_target(name: str, document: Item) -> Target:
    return _with_fields(Target(name), document.as_fields(KEYS, "key"))


def _with_fields(target: Target, fields: Mapping[str, Item]) -> Target:
    given = {key: item for key, item in fields.items() if key in PLAIN_KEYS}
    blank = {key for key, item in given.items() if item.value is None and PLAIN_KEYS[key] is str}
    plain = {key: read_value(PLAIN_KEYS[key], given[key]) for key in given if key not in blank}
    plain |= {key: read_size(plain[key], given[key].where) for key in plain.keys() & Budget._fields}
    target = replace(target, **plain)
    if "dtypes" in fields:
        _check_dtypes(fields["dtypes"])
    for key, combine in (("add_ops", frozenset.union), ("remove_ops", frozenset.difference)):
        if item := fields.get(key):
            if target.ops is None:
                raise item.error("there is no list of ops to change", "give `ops` or `extends`")
            target = replace(target, ops=combine(target.ops, read_value(frozenset[str], item)))
    implied: dict[str, Any] = {
        name: {} for key, name in RULES_TURNED_ON_BY_KEYS.items() if key in fields
    }
    rules = implied | dict(target.rules)
    for name, item in _rule_entries(fields.get("rules")):
        if item.value in ("off", "false"):
            rules.pop(name, None)
        else:
            rules[name] = {**rules.get(name, {}), **_read_settings(name, item)}
            for key in RULES.find(name).required_settings - rules[name].keys():
                message = f'the rule {name} needs the setting "{key}"'
                raise SurgeryError(message, f"write {name}: {{{key}: ...}}", item.key_where)
    return replace(target, rules=rules)


def _check_dtypes(listed: Item) -> None:
    for item in listed.as_list():
        if item.value not in DTYPES:
            help = suggest(str(item.value), DTYPES, "types")
            raise item.error(f"{item.describe()} is not an element type", help)


def _rule_entries(rules: Item | None) -> list[tuple[str, Item]]:
    """A mapping of names to settings, or a list of names and such mappings."""
    entries: list[tuple[str, Item]] = []
    for entry in rules.as_list() if rules else ():
        if isinstance(entry.value, str):
            entries.append((entry.value, Item(None, entry.where, key_where=entry.where)))
        else:
            entries += entry.as_mapping().items()
    for name, item in entries:
        with located(item.key_where):
            RULES.find(name)
    return entries


def _read_settings(name: str, item: Item) -> dict[str, Any]:
    if item.value in ("on", "true"):
        return {}
    types = RULES.find(name).settings | SETTINGS_OF_EVERY_RULE
    given = item.as_fields(list(types), "setting")
    return {key: read_value(types[key], entry) for key, entry in given.items()}
