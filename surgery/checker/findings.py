"""What a rule reports, and how it can be repaired."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any, Literal, TypeAlias

from surgery.core.contract.emitters import Caution
from surgery.core.contract.steps import Transform, step_name
from surgery.core.graph import Node, Tensor

Severity: TypeAlias = Literal["error", "warning", "note"]
Safety: TypeAlias = Literal["exact", "interface", "inexact"]


class Phase(IntEnum):
    """The planner applies the earliest fix first, since it often removes later findings."""

    PIN = 1
    FOLD = 2
    STATE = 3
    DECOMPOSE = 4
    SPLIT = 5
    QUIRKS = 6
    FINISH = 7


@dataclass(init=False)
class Fix:
    """Steps that remove a finding.

    `safety` is `exact`, `interface` (the caller's code changes, as `effect` spells out) or
    `inexact` (values change, or only the user can choose). An `optional` fix is offered and never
    planned. `otherwise` is tried when this one is refused or does not help.
    """

    steps: tuple[Transform, ...]
    safety: Safety
    phase: Phase
    effect: str
    optional: bool
    otherwise: "Fix | None"

    def __init__(
        self,
        *steps: Transform,
        safety: Safety = "exact",
        phase: Phase = Phase.QUIRKS,
        effect: str = "",
        optional: bool = False,
        otherwise: "Fix | None" = None,
    ) -> None:
        self.steps, self.safety, self.phase = steps, safety, phase
        self.effect, self.optional, self.otherwise = effect, optional, otherwise

    @property
    def consent(self) -> str:
        """Why `surgery fix` would not make this repair unasked, if it would not."""
        if self.optional:
            return "optional"
        return "needs --allow-inexact" if self.safety == "inexact" else ""

    def alternatives(self) -> Iterator["Fix"]:
        yield self
        if self.otherwise:
            yield from self.otherwise.alternatives()

    def __str__(self) -> str:
        return ", then ".join(map(step_name, self.steps))


@dataclass(frozen=True)
class Finding:
    """One problem, as a rule yields it. `message` reads on from the name of the subject."""

    subject: Node | Tensor | str | None  # None is the whole model
    message: str
    fix: Fix | Transform | None = None  # a bare transform is an exact fix of a quirk
    _: KW_ONLY
    severity: Severity | None = None  # the rule's own by default
    importer_error: str = ""
    help: str = ""  # what the user can do where no fix works


@dataclass(frozen=True)
class Diagnostic:
    """A finding as `check` reports it: a plain value that outlives the graph."""

    rule: str
    severity: Severity
    node: str | None
    message: str
    fix: Fix | None = None
    importer_error: str = ""
    help: str = ""
    file: str = ""

    @classmethod
    def of_caution(cls, caution: Caution) -> "Diagnostic":
        return cls(caution.name, "warning", None, caution.message, help=caution.help)

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "rule": self.rule,
            "severity": self.severity,
            "node": self.node,
            "message": self.full_message,
            "fix": self.fix and str(self.fix),
            "safety": self.fix and self.fix.safety,
            "importer_error": self.importer_error or None,
            "help": self.help or None,
        }

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.rule, self.node

    @property
    def gist(self) -> tuple[str, str]:
        """What stays the same when the fault moves to a node or tensor of another name."""
        return self.rule, re.sub(r'"[^"]*"', '""', self.message)

    @property
    def full_message(self) -> str:
        quote = f" (the importer says: {self.importer_error})" if self.importer_error else ""
        return self.message + quote


def errors_among(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [found for found in findings if found.severity == "error"]


def has_errors(findings: Iterable[Diagnostic]) -> bool:
    return bool(errors_among(findings))
