"""What the hosts of all languages have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.emit.shared.state import State, state_of


@dataclass(eq=False)
class Subject:
    """A program whose code lies beside `model`."""

    program: Program
    model: Path
    taken_classes: frozenset[str] = frozenset()  # by other results, when its C# was written
    csharp_namespace: str | None = None
    is_whole: bool = False  # the code computes the whole model, and not only its tail

    @property
    def computed(self) -> Program:
        """The part whose inputs a host takes, and whose outputs it gives."""
        part = self.program if self.is_whole else self.program.tail
        assert part
        return part

    @property
    def states(self) -> list[State]:
        return state_of(self.program)


class TailError(Exception):
    """The generated code reported an error, as it is meant to for a bad value or at a limit."""


class OverCapacity(TailError):
    """A result does not fit one of C's buffers."""


class Host(Protocol):
    def tail(self, subject: Subject, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """One call of the tail, or of the whole model."""

    def restart(self, subject: Subject) -> None:
        """Reset the state of a whole model."""

    def close(self) -> None: ...
