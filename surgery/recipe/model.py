"""A recipe that has been read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from surgery.core.contract.steps import Step, Transform


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...] = ()
    parts: Mapping[str, tuple[Step, ...]] = field(default_factory=dict)  # each goes on from `steps`
    target: str | None = None
    emit: tuple[str, ...] = ()
    description: str = ""

    @property
    def opening(self) -> list[Transform]:
        """The shared steps and the first of each part, which may say how to read the model."""
        firsts = (step for steps in self.parts.values() for step in steps[:1])
        return [step.transform for step in (*self.steps, *firsts)]
