"""What the hosts of all languages have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from surgery.core.graph import Array, Graph
from surgery.core.program import Program
from surgery.emit.shared.state import State, state_of


@dataclass(eq=False)
class Subject:
    """A program whose code lies beside `model`."""

    program: Program
    model: Path
    taken_classes: frozenset[str] = frozenset()  # by other results, when its C# was written
    csharp_namespace: str | None = None

    @property
    def tail(self) -> Graph:
        assert self.program.tail
        return self.program.tail.graph

    @property
    def states(self) -> list[State]:
        return state_of(self.program)


class TailError(Exception):
    """The generated code reported an error, as it is meant to for a bad value or at a limit."""


class OverCapacity(TailError):
    """A result does not fit one of C's buffers."""


class Host(Protocol):
    def tail(self, subject: Subject, feeds: Mapping[str, Array]) -> dict[str, Array]: ...

    def close(self) -> None: ...
