"""A recipe that has been read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from surgery.core.steps import Step


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...] = ()
    parts: Mapping[str, tuple[Step, ...]] = field(default_factory=dict)  # each goes on from `steps`
    target: str | None = None
    emit: tuple[str, ...] = ()
    description: str = ""
