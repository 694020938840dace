"""Other people's steps, rules and targets. Importing a plugin registers what it defines."""

import functools
import importlib.util
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from surgery.core.base.errors import SurgeryError

ENTRY_POINT_GROUP = "surgery.plugins"
FROM_A_PLUGIN = "One from a plugin needs --plugin FILE.py"

# Held while modules register what they define, so that no thread sees half of it.
REGISTERING = threading.RLock()

_names: dict[str, str] = {}  # what the user calls each plugin, by its module or package
_files: dict[Path, ModuleType] = {}


class PluginError(SurgeryError):
    """A plugin's own code failed."""


@functools.cache
def load_installed() -> None:
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        name = _names[entry.module.partition(".")[0]] = entry.name
        with _loading(name, "correct it, or uninstall its package"):
            importlib.import_module(entry.module)


def load_plugin(path: str | Path) -> ModuleType:
    """Run a Python file, once, so that its steps, rules and targets can be named."""
    file = Path(path).resolve()
    with REGISTERING:
        if file not in _files:
            if not file.is_file():
                raise SurgeryError("no such plugin file", "name a Python file", str(path))
            _files[file] = _import_file(file, str(path))
        return _files[file]


def _import_file(file: Path, label: str) -> ModuleType:
    name = f"surgery_plugin_{len(_files)}"
    loader = _Uncached(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _names[name] = label
    with _loading(label, "correct it, or leave out --plugin"):
        loader.exec_module(module)
    return module


def loaded_files() -> list[Path]:
    return list(_files)


def plugin_of(thing: object) -> str | None:
    """The plugin that defines a class, an instance or a function."""
    return _names.get(str(getattr(thing, "__module__", "")).partition(".")[0])


@contextmanager
def blaming_plugins(suspect: object = None) -> Iterator[None]:
    """Name the plugin if a crash passes through its code, or while `suspect`, its own, works."""
    try:
        yield
    except SurgeryError:
        raise
    except (Exception, SystemExit) as error:
        name, place = _last_plugin_frame(error) or (plugin_of(suspect), "")
        if name is None:
            raise
        message = f'the plugin "{name}" failed: {type(error).__name__}: {error}'
        help = "correct the plugin, or tell its author; --verbose shows the traceback"
        raise PluginError(message, help, place) from error


@contextmanager
def _loading(name: str, help: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        _, place = _last_plugin_frame(error) or ("", "")
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SurgeryError):
            cause, help = error.message, error.help
        raise PluginError(f'the plugin "{name}" cannot be loaded: {cause}', help, place) from error


def _last_plugin_frame(error: BaseException) -> tuple[str, str] | None:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if name := _names.get(frame.f_globals.get("__name__", "").partition(".")[0]):
            return name, f"{frame.f_code.co_filename}:{line}"
    return None


class _Uncached(SourceFileLoader):
    """Leaves no `__pycache__` beside the plugin."""

    def set_data(self, *_: object, **__: object) -> None:
        pass
