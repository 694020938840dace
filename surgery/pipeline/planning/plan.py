"""What the planner decides, and what that means for the findings in the original."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from surgery.checker import Diagnostic, Fix
from surgery.checker.merging import merge_fixes
from surgery.core.contract.steps import Step


@dataclass(frozen=True)
class Repair:
    """A fix, and the findings that called for it."""

    fix: Fix
    findings: tuple[Diagnostic, ...] = ()
    conditions: tuple[str, ...] = ()
    cured: frozenset[tuple[str, str | None]] = frozenset()  # the findings that it made go


@dataclass
class Plan:
    repairs: list[Repair] = field(default_factory=list)
    offered: list[Repair] = field(default_factory=list)  # inexact or optional, and not applied
    remaining: list[Diagnostic] = field(default_factory=list)
    lasting: list[Diagnostic] = field(default_factory=list)  # still true, but hidden by a repair

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(Step(step) for repair in self.repairs for step in repair.fix.steps)

    def as_carried_out(self, findings: Sequence[Diagnostic]) -> list[Diagnostic]:
        """The original's findings, each with the fix that it really gets, or with why not."""
        known = {found.identity for found in findings}
        left = {found.identity: found for found in (*self.lasting, *self.remaining)}
        renamed = {found.gist: found for found in self.remaining if found.identity not in known}
        cures = {cured: repair.fix for repair in self.repairs for cured in repair.cured}

        def outlook(found: Diagnostic) -> Diagnostic:
            if same := left.get(found.identity) or renamed.get(found.gist):
                return replace(found, fix=same.fix, help=same.help)
            cure = cures.get(found.identity)
            return replace(found, fix=own_share(found, cure)) if cure else found

        return list(map(outlook, findings))


def own_share(finding: Diagnostic, cure: Fix) -> Fix:
    """The finding's own fix, where the cure is that one merged with those of others."""
    options = finding.fix.alternatives() if finding.fix else ()
    return next((option for option in options if merge_fixes(cure, option)), cure)
