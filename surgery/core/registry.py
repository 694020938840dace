"""Things found by name. A module registers what it defines, so there is no list to keep."""

import importlib
import pkgutil
from typing import Generic, TypeVar

from surgery.core.errors import SurgeryError, suggest

T = TypeVar("T")


class Registry(Generic[T]):
    """Entries of one kind. The modules of `packages` are imported at the first look-up."""

    def __init__(self, kind: str, *packages: str) -> None:
        self.kind = kind
        self._unimported = list(packages)
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        if self._entries.setdefault(name, entry) is not entry:
            raise SurgeryError(f'two {self.kind}s are called "{name}"', "rename one of them")

    def all(self) -> dict[str, T]:
        while self._unimported:
            package = importlib.import_module(self._unimported.pop())
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
        return dict(sorted(self._entries.items()))

    def find(self, name: str) -> T:
        entries = self.all()
        if name not in entries:
            raise SurgeryError(
                f'there is no {self.kind} "{name}"', suggest(name, entries, f"{self.kind}s")
            )
        return entries[name]
