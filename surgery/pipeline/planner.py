"""Turns findings into a recipe: check, apply the earliest fix, check again.

One fix is applied a round, merged with its like. So node names are never stale, and a rule need
only be right about the first fault on a path. A fix that is refused or changes nothing is taken
back, and at the end so are those that cured nothing and prepared for nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from surgery.checker import Diagnostic, Fix, Phase, Target, check, saved_model
from surgery.checker.merging import merge_fixes
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step, Transform
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.core.values.conditions import Condition, sentences
from surgery.emit.lowering import lower
from surgery.pipeline.history import History, Progress, no_progress
from surgery.readers.source import Source

MOST_ROUNDS = 300
# A later fix may undo an earlier one once. A second time, the two are at odds.
MOST_TRIES = 2
MOST_PRUNED = 6  # each costs a replay


@dataclass(frozen=True)
class Repair:
    """A fix, and the findings that called for it."""

    fix: Fix
    findings: tuple[Diagnostic, ...] = ()
    conditions: tuple[str, ...] = ()


@dataclass
class Plan:
    repairs: list[Repair] = field(default_factory=list)
    offered: list[Repair] = field(default_factory=list)  # inexact or optional, and not applied
    remaining: list[Diagnostic] = field(default_factory=list)

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(Step(step) for repair in self.repairs for step in repair.fix.steps)


class _Candidate(NamedTuple):
    finding: Diagnostic
    fix: Fix

    @property
    def key(self) -> tuple[str, ...]:
        return self.finding.rule, self.finding.message, repr(self.fix.steps)


def plan(
    source: Source,
    target: Target,
    first: Sequence[Transform] = (),
    *,
    inherited: Sequence[Repair] = (),
    ranges: Mapping[str, Bounds] | None = None,
    allow_inexact: bool = False,
    progress: Progress = no_progress,
) -> Plan:
    """`first` are the user's own choices, such as the outputs to keep. `inherited` precede them."""
    chosen = [Repair(Fix(step, safety="interface")) for step in first]
    planner = _Planner(source, target, ranges or {}, [*inherited, *chosen], allow_inexact)
    findings = planner.findings()
    for _ in range(MOST_ROUNDS):
        candidates = planner.candidates(findings) or planner.second_chances(findings)
        if not candidates:
            break
        progress(f"planning {candidates[0].fix}")
        if planner.attempt(candidates):
            findings = planner.findings()
            planner.review(findings)
    return planner.finish(planner.prune(findings))


class _Planner:
    def __init__(
        self,
        source: Source,
        target: Target,
        ranges: Mapping[str, Bounds],
        given: list[Repair],
        allow_inexact: bool,
    ) -> None:
        self._source, self._target, self._allow_inexact = source, target, allow_inexact
        self._ranges = ranges
        self._plan = Plan(given)
        self._conditional: set[tuple[str, ...]] = set()  # tried only after the other fixes
        self._tries: Counter[tuple[str, ...]] = Counter()
        self._failed_at: dict[tuple[str, ...], int] = {}  # the plan's length at the time
        self._refusals: dict[tuple[str, ...], SurgeryError] = {}
        self._doubtful: list[Repair] = []
        self._history = self._replay()

    def findings(self) -> list[Diagnostic]:
        return check(self._history.program, self._target)

    def candidates(self, findings: Sequence[Diagnostic]) -> list[_Candidate]:
        """Each finding's best fix that has not failed, the earliest phase first."""
        best = [usable[0] for usable in map(self._usable, findings) if usable]
        return sorted(best, key=lambda candidate: candidate.fix.phase)

    def second_chances(self, findings: Sequence[Diagnostic]) -> list[_Candidate]:
        """A fix that failed may work on the graph as later fixes have left it."""
        now = len(self._plan.repairs)
        self._failed_at = {key: at for key, at in self._failed_at.items() if at == now}
        return self.candidates(findings)

    def attempt(self, candidates: list[_Candidate]) -> bool:
        """Apply the first fix, merged with its like. Tell whether that changed the model."""
        fix, group = _merge_with_first(candidates)
        before, known = _fingerprint(self._history.program), len(self._history.all_conditions)
        try:
            self._history.run([Step(step) for step in fix.steps])
            if fix.phase is Phase.SPLIT:
                _require_host_code(self._history.program)
        except SurgeryError as refusal:
            self._history = self._replay()
            if any(candidate.fix.steps != fix.steps for candidate in group):
                return self.attempt(group[: len(group) // 2])
            self._refusals |= {candidate.key: refusal for candidate in group}
        else:
            declared = self._history.all_conditions[known:]
            if declared and self._put_off(group, declared):
                self._history = self._replay()
                return False
            if _fingerprint(self._history.program) != before:
                findings = tuple(candidate.finding for candidate in group)
                self._plan.repairs.append(Repair(fix, findings, sentences(declared)))
                self._tries.update({candidate.key for candidate in group})
                return True
            self._history = self._replay()  # even an idle step may use up fresh names
        self._failed_at |= {candidate.key: len(self._plan.repairs) for candidate in group}
        return False

    def review(self, findings: Sequence[Diagnostic]) -> None:
        """Note the last repair if all its findings remain. It may yet have prepared for another."""
        repair = self._plan.repairs[-1]
        if _identities(repair.findings) <= _identities(findings):
            self._doubtful.append(repair)

    def prune(self, findings: list[Diagnostic]) -> list[Diagnostic]:
        """Drop each doubtful repair that the result can do without, and give its findings."""
        for doubtful in reversed(self._doubtful[-MOST_PRUNED:]):
            kept = self._plan.repairs
            self._plan.repairs = [repair for repair in kept if repair is not doubtful]
            with suppress(SurgeryError):
                without = check(self._replay().program, self._target)
                if _tally(without) <= _tally(findings):
                    findings, kept = without, self._plan.repairs
            self._plan.repairs = kept
        return findings

    def finish(self, findings: Sequence[Diagnostic]) -> Plan:
        self._plan.remaining = [self._as_left(finding) for finding in findings]
        waiting = [_Candidate(found, found.fix) for found in self._plan.remaining if found.fix]
        while waiting:
            fix, group = _merge_with_first(waiting)
            self._plan.offered.append(Repair(fix, tuple(c.finding for c in group)))
            waiting = [candidate for candidate in waiting if candidate not in group]
        return self._plan

    def _usable(self, finding: Diagnostic) -> list[_Candidate]:
        usable = [
            candidate
            for candidate in _alternatives(finding)
            if candidate.key not in self._failed_at
            and self._tries[candidate.key] < MOST_TRIES
            and not self._needs_consent(candidate.fix)
        ]
        return sorted(usable, key=lambda candidate: candidate.key in self._conditional)

    def _put_off(self, group: Sequence[_Candidate], declared: Sequence[Condition]) -> bool:
        """Send a fix that is not exact behind its alternatives. Tell whether there are any."""
        nodes = {condition.node for condition in declared}
        blamed = [candidate for candidate in group if candidate.finding.node in nodes] or group
        self._conditional.update(candidate.key for candidate in blamed)
        best = (self._usable(candidate.finding)[0] for candidate in blamed)
        return any(candidate.key not in self._conditional for candidate in best)

    def _needs_consent(self, fix: Fix) -> bool:
        return fix.optional or (fix.safety == "inexact" and not self._allow_inexact)

    def _as_left(self, finding: Diagnostic) -> Diagnostic:
        """The finding with the fix that is still open, and the reason why others were refused."""
        options = _alternatives(finding)
        fix = next((option.fix for option in options if self._needs_consent(option.fix)), None)
        refusal = next((self._refusals[o.key] for o in options if o.key in self._refusals), None)
        if refusal is None:
            return replace(finding, fix=fix)
        help = f"{refusal.where}: {refusal.message}; {finding.help or refusal.help}"
        return replace(finding, fix=fix, help=help)

    def _replay(self) -> History:
        """Starting from the file each time makes the plan give the bytes that its recipe will."""
        history = History.start(self._source, self._target, self._ranges)
        history.run(self._plan.steps)
        return history


def _require_host_code(program: Program) -> None:
    """A tail repairs nothing unless `--emit` can write it."""
    try:
        if program.tail:
            lower(program.tail)
    except SurgeryError as refusal:
        help = "split_tail in a recipe still moves it to a tail that onnxruntime can run"
        raise SurgeryError(refusal.message, help, "split_tail") from None


def _identities(findings: Sequence[Diagnostic]) -> set[tuple[str, str | None]]:
    return {(found.rule, found.node) for found in findings}


def _tally(findings: Sequence[Diagnostic]) -> Counter[tuple[str, str]]:
    return Counter((found.rule, found.severity) for found in findings if found.severity != "note")


def _alternatives(finding: Diagnostic) -> list[_Candidate]:
    return [_Candidate(finding, fix) for fix in finding.fix.alternatives()] if finding.fix else []


def _merge_with_first(candidates: Sequence[_Candidate]) -> tuple[Fix, list[_Candidate]]:
    fix, group = candidates[0].fix, [candidates[0]]
    for candidate in candidates[1:]:
        if merged := merge_fixes(fix, candidate.fix):
            fix = merged
            group.append(candidate)
    return fix, group


def _fingerprint(program: Program) -> tuple[object, ...]:
    halves = (saved_model(half).SerializeToString() for half in program.halves)
    return program.external_data, len(program.state), *halves
