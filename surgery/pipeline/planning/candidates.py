"""The fixes that a finding could get, and ways to compare two lists of findings."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from surgery.checker import Diagnostic, Fix
from surgery.checker.merging import merge_fixes


class Candidate(NamedTuple):
    finding: Diagnostic
    fix: Fix

    @property
    def key(self) -> tuple[str, ...]:
        return self.finding.rule, self.finding.message, repr(self.fix.steps)

    @property
    def kind(self) -> Hashable:
        """The fault and the steps, without any name."""
        return self.finding.gist, str(self.fix)

    @property
    def subjects(self) -> set[str | None]:
        """The finding's, and the nodes that the steps work on, which may be others."""
        named = (name for step in self.fix.steps for name in getattr(step, "nodes", ()))
        return {self.finding.node, *named}


def alternatives(finding: Diagnostic) -> list[Candidate]:
    return [Candidate(finding, fix) for fix in finding.fix.alternatives()] if finding.fix else []


def merge_with_first(candidates: Sequence[Candidate]) -> tuple[Fix, list[Candidate]]:
    fix, group = candidates[0].fix, [candidates[0]]
    for candidate in candidates[1:]:
        if merged := merge_fixes(fix, candidate.fix):
            fix = merged
            group.append(candidate)
    return fix, group


def identities(findings: Sequence[Diagnostic]) -> set[tuple[str, str | None]]:
    return {found.identity for found in findings}


def tally(findings: Sequence[Diagnostic]) -> Counter[tuple[str, str]]:
    return Counter((found.rule, found.severity) for found in findings if found.severity != "note")
