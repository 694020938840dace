"""Defaults for options, from `surgery.toml` or from `[tool.surgery]` in `pyproject.toml`."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.config.saved_text import read_text

# `init` and `schema` have an `--out` of another kind, so they read only their own tables.
SHARING_COMMANDS = ("apply", "check", "diff", "fix", "verify")
PATH_KEYS = ("out", "inputs", "report")
UNCONFIGURABLE = {"plugin", "judge", "config", "no-config", "help"}


def defaults_for(context: typer.Context, path: Path | None) -> dict[str, Any]:
    """By parameter name. A command's own table wins over the keys that commands share."""
    path, table = (path, _read(path)) if path else _discover()
    if not path or not table:
        return {}
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    options = {name: _options(command) for name, command in commands.items()}
    shared = {key: value for key, value in table.items() if key not in options}
    known = {key: option for name in SHARING_COMMANDS for key, option in options[name].items()}
    tables = {name: _convert(table.get(name, {}), options[name], path, context) for name in options}
    everyone = _convert(shared, known, path, context)
    name = context.command.name or ""
    values = (everyone if name in SHARING_COMMANDS else {}) | tables[name]
    return {options[name][key].name: value for key, value in values.items() if key in options[name]}


def _discover() -> tuple[Path | None, dict[str, Any] | None]:
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "surgery.toml", folder / "pyproject.toml"):
            if os.access(path, os.R_OK) and (table := _read(path)) is not None:
                return Path(os.path.relpath(path)), table
    return None, None


def _read(path: Path) -> dict[str, Any] | None:
    text, is_ours = read_text(path), path.name != "pyproject.toml"
    if not is_ours and "surgery" not in text:
        return None
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        help = "correct it, or pass --no-config"
        raise SurgeryError(f"this is not valid TOML: {error}", help, str(path)) from None
    tool = document.get("tool")
    table = tool.get("surgery") if isinstance(tool, dict) else None
    return table if isinstance(table, dict) else document if is_ours else None


def _options(command: Any) -> dict[str, Any]:
    spellings = ((flag, option) for option in command.params for flag in option.opts)
    flags = {flag[2:]: option for flag, option in spellings if flag.startswith("--")}
    return {key: option for key, option in flags.items() if key not in UNCONFIGURABLE}


def _convert(
    table: Any, options: Mapping[str, Any], path: Path, context: typer.Context
) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SurgeryError("a command's name must head a table", "write it as [check]", str(path))
    values = {}
    for spelt, value in table.items():
        key = spelt.replace("_", "-")
        if key not in options:
            help = suggest(key, options, "keys")
            if key.startswith("plugin"):
                help = "only --plugin and installed packages load plugins, as they run code"
            if key == "judge":
                help = "only --judge and plugins name a judge's command, as it runs code"
            raise SurgeryError(f'there is no key "{spelt}"', help, str(path))
        option = options[key]
        entries = [_relocate(key, str(entry), path.parent) for entry in _entries(value, option)]
        if not option.multiple and isinstance(value, list | dict):
            raise SurgeryError(f"{spelt} takes one value", "remove the brackets", str(path))
        values[key] = entries if option.multiple else entries[0]
        try:
            option.process_value(context, values[key])
        except typer.BadParameter as error:
            raise SurgeryError(f"{spelt}: {error.message}", "correct it", str(path)) from None
    return values


def _entries(value: Any, option: Any) -> list[Any]:
    if isinstance(value, dict) and option.multiple:
        return [f"{name}={entry}" for name, entry in value.items()]
    return value if isinstance(value, list) and option.multiple else [value]


def _relocate(key: str, value: str, folder: Path) -> str:
    """Paths start from the file that names them."""
    is_path = key in PATH_KEYS or (key == "target" and os.access(folder / value, os.R_OK))
    return str(folder / value) if is_path else value
