"""Things found by name. A module registers what it defines, so there is no list to keep."""

import importlib
import pkgutil
from typing import Generic, TypeVar

from surgery.core.errors import SurgeryError, suggest
from surgery.core.plugins import load_installed, plugin_of

T = TypeVar("T")


class Registry(Generic[T]):
    """Entries of one kind. The first look-up imports `packages` and the installed plugins."""

    def __init__(self, kind: str, *packages: str) -> None:
        self.kind = kind
        self._unimported = list(packages)
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T, definition: object = None) -> None:
        if plugin_of(definition or entry):
            self._import_packages()  # so that a clash is the plugin's error
        if self._entries.setdefault(name, entry) is not entry:
            raise SurgeryError(f'two {self.kind}s are called "{name}"', "rename one of them")

    def all(self) -> dict[str, T]:
        self._import_packages()
        load_installed()
        return dict(sorted(self._entries.items()))

    def find(self, name: str) -> T:
        entries = self.all()
        if name not in entries:
            raise SurgeryError(
                f'there is no {self.kind} "{name}"', suggest(name, entries, f"{self.kind}s")
            )
        return entries[name]

    def _import_packages(self) -> None:
        while self._unimported:
            package = importlib.import_module(self._unimported.pop())
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
