"""Things found by name. A module registers what it defines, so there is no list to keep."""

import importlib
import pkgutil
from pathlib import Path
from typing import Generic, TypeVar

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.base.plugins import FROM_A_PLUGIN, REGISTERING, load_installed, plugin_of

T = TypeVar("T")


class Registry(Generic[T]):
    """Entries of one kind. Look-ups import `packages` and the installed plugins as needed."""

    def __init__(self, kind: str, *packages: str) -> None:
        self.kind = kind
        self._unimported = list(packages)
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T, definition: object = None) -> None:
        if plugin_of(definition or entry):
            with REGISTERING:
                self._import_packages()  # so that a clash is the plugin's error
        if self._entries.setdefault(name, entry) is not entry:
            raise SurgeryError(f'two {self.kind}s are called "{name}"', "rename one of them")

    def all(self) -> dict[str, T]:
        with REGISTERING:
            self._import_packages()
            load_installed()
            return dict(sorted(self._entries.items()))

    def find(self, name: str) -> T:
        with REGISTERING:
            if name not in self._entries:
                self._import_namesakes(name)
            entries = self._entries if name in self._entries else self.all()
        if name not in entries:
            help = f"{suggest(name, entries, f'{self.kind}s')}. {FROM_A_PLUGIN}"
            raise SurgeryError(f'there is no {self.kind} "{name}"', help)
        return entries[name]

    def _import_namesakes(self, name: str) -> None:
        """Most entries have a module of their name, which spares importing all the others."""
        if not name.isidentifier():
            return
        for package in self._unimported:
            folder = Path(importlib.import_module(package).__path__[0])
            for path in folder.glob(f"*/{name}.py"):
                importlib.import_module(f"{package}.{path.parent.name}.{name}")

    def _import_packages(self) -> None:
        while self._unimported:
            package = importlib.import_module(self._unimported.pop())
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
