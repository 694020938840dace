"""The search for repairs: check, apply the earliest fix, check again.

One fix is applied a round, merged with its like. So node names are never stale, and a rule need
only be right about the first fault on a path. A fix that is refused or changes nothing is taken
back, and at the end so are those that cured nothing and prepared for nothing. One that is not
exact, or is costly, is taken back too, and used only if its alternatives are no better.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from surgery.checker import Diagnostic, Fix, Phase, Target, check, saved_model
from surgery.checker.rules.general.assets import SIMULATED_ROUNDING
from surgery.checker.rules.general.state import forgetful_layers
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.program import Program
from surgery.core.values.conditions import Condition, sentences
from surgery.pipeline.guard import require_fit_tail
from surgery.pipeline.history import History, Progress, no_progress
from surgery.pipeline.planning.candidates import (
    Candidate,
    alternatives,
    identities,
    merge_with_first,
    tally,
)
from surgery.pipeline.planning.lineage import Lineage, names_in
from surgery.pipeline.planning.plan import Plan, Repair

MOST_ROUNDS = 300
# A later fix may undo an earlier one once. A second time, the two are at odds.
MOST_TRIES = 2
MOST_PRUNED = 6  # each costs a replay
COSTLY = 1.25  # times the work or the weights
COMES_BACK = "its result has the same fault"


class Search:
    """`history` holds the model as `repairs` have left it."""

    def __init__(
        self, history: History, target: Target, given: Sequence[Repair], allow_inexact: bool
    ) -> None:
        self.history, self.target, self._allow_inexact = history, target, allow_inexact
        self.repairs = list(given)
        self._conditional: set[tuple[str, ...]] = set()  # tried only after the other fixes
        self._growth: dict[tuple[str, ...], float] = {}  # of the fixes that proved costly
        self._tries: Counter[tuple[str, ...]] = Counter()
        self._failed_at: dict[tuple[str, ...], int] = {}  # the plan's length at the time
        self.refusals: dict[tuple[str, ...], SurgeryError] = {}
        self._doubtful: list[Repair] = []
        self._lineage = Lineage()
        self.forgetful: list[Diagnostic] = []  # which unrolling hides, and does not cure
        self.rounding: list[Diagnostic] = []  # which dequantising hides, and does not cure

    def settle(self, progress: Progress = no_progress) -> list[Diagnostic]:
        """Repair for as long as anything helps, and give the findings that are left."""
        findings = self.findings()
        for _ in range(MOST_ROUNDS):
            candidates = self._candidates(findings) or self._second_chances(findings)
            if not candidates:
                break
            progress(f"planning {candidates[0].fix}")
            if self.attempt(candidates):
                before, findings = findings, self.findings()
                self._review(before, findings)
        return findings

    def findings(self) -> list[Diagnostic]:
        findings = check(self.history.program, self.target)
        self.forgetful = max(self.forgetful, forgetful_layers(findings), key=len)
        if not self._allow_inexact:
            self.rounding = self.rounding or [f for f in findings if f.rule == SIMULATED_ROUNDING]
        return findings

    def _candidates(self, findings: Sequence[Diagnostic]) -> list[Candidate]:
        """Each finding's best fix that has not failed, the earliest phase first."""
        return sorted(
            filter(None, map(self._best, findings)), key=lambda candidate: candidate.fix.phase
        )

    def _second_chances(self, findings: Sequence[Diagnostic]) -> list[Candidate]:
        """A fix that failed may work on the graph as later fixes have left it."""
        now = len(self.repairs)
        self._failed_at = {key: at for key, at in self._failed_at.items() if at == now}
        return self._candidates(findings)

    def attempt(self, candidates: list[Candidate]) -> bool:
        """Apply the first fix, merged with its like. Tell whether that changed the model."""
        fix, group = merge_with_first(candidates)
        start, program = replace(self.history), self.history.program
        before, names = fingerprint(program), names_in(program)
        nested = {node.name for node in program.nodes() if node.bodies}
        try:
            self.history.run([Step(step) for step in fix.steps])
            after = fingerprint(self.history.program)
            if after.tail != before.tail:
                require_fit_tail(self.history.program, self.target)
        except SurgeryError as refusal:
            self.history = self._replay()
            if any(candidate.fix.steps != fix.steps for candidate in group):
                return self.attempt(group[: len(group) // 2])
            self.refusals |= {candidate.key: refusal for candidate in group}
        else:
            declared = self.history.all_conditions[len(start.all_conditions) :]
            growth = start.burdens[-1].growth_to(self.history.burdens[-1])
            if self._put_off(group, declared, growth):
                self.history = self._replay()
                return False
            if after != before:
                findings = tuple(candidate.finding for candidate in group)
                self.repairs.append(Repair(fix, findings, sentences(declared)))
                self._tries.update({candidate.key for candidate in group})
                # What comes out of a subgraph may well be another node with a subgraph.
                self._trace([c for c in group if c.finding.node not in nested], names)
                return True
            self.history = self._replay()  # even an idle step may use up fresh names
        self._failed_at |= {candidate.key: len(self.repairs) for candidate in group}
        return False

    def _review(self, before: Sequence[Diagnostic], after: Sequence[Diagnostic]) -> None:
        """Doubt the last repair if its faults remain. It may yet have prepared for another."""
        known, left = identities(before), identities(after)
        repair = replace(self.repairs[-1], cured=frozenset(known - left))
        self.repairs[-1] = repair
        renamed = {found.gist for found in after if found.identity not in known}
        if all(found.identity in left or found.gist in renamed for found in repair.findings):
            self._doubtful.append(repair)

    def prune(self, findings: list[Diagnostic]) -> list[Diagnostic]:
        """Drop each doubtful repair that the result can do without, and give its findings."""
        for doubtful in reversed(self._doubtful[-MOST_PRUNED:]):
            kept = self.repairs
            self.repairs = [repair for repair in kept if repair is not doubtful]
            with suppress(SurgeryError):
                history = self._replay()
                without = check(history.program, self.target)
                if tally(without) <= tally(findings):
                    findings, kept, self.history = without, self.repairs, history
                    self._note_futility(doubtful)
            self.repairs = kept
        return findings

    def adopt(self, repairs: Sequence[Repair]) -> None:
        """Go on from these repairs, which another search has found."""
        self.repairs += repairs
        self.history, self._doubtful = self._replay(), []

    def fork(self, *, allow_inexact: bool) -> "Search":
        """A search from here that leaves this one as it is, but for what it learns of refusals."""
        twin = Search(self.history.fork(), self.target, self.repairs, allow_inexact)
        twin.refusals = self.refusals
        return twin

    def needs_consent(self, fix: Fix) -> bool:
        return fix.optional or (fix.safety == "inexact" and not self._allow_inexact)

    def _best(self, finding: Diagnostic) -> Candidate | None:
        """Cost decides only among fixes that ask the same of the caller."""
        usable = [
            candidate
            for candidate in alternatives(finding)
            if candidate.key not in self._failed_at
            and self._tries[candidate.key] < MOST_TRIES
            and not any(self._lineage.would_repeat(n, candidate.kind) for n in candidate.subjects)
            and not self.needs_consent(candidate.fix)
        ]
        usable = [each for each in usable if each.key not in self._conditional] or usable
        alike = (each for each in usable if each.fix.safety == usable[0].fix.safety)
        return min(alike, key=lambda each: self._growth.get(each.key, 0.0), default=None)

    def _put_off(
        self, group: Sequence[Candidate], declared: Sequence[Condition], growth: float
    ) -> bool:
        """Send a fix behind its alternatives if it is inexact or costly. Tell if one is better."""
        blamed: list[Candidate] = []
        if declared:
            nodes = {condition.node for condition in declared}
            blamed += [candidate for candidate in group if candidate.finding.node in nodes] or group
            self._conditional.update(candidate.key for candidate in blamed)
        if growth > COSTLY and group[0].fix.phase > Phase.FOLD:  # those only show the true sizes
            blamed += group
            self._growth = {candidate.key: growth for candidate in group} | self._growth
        choices = ((self._best(candidate.finding), candidate) for candidate in blamed)
        return any(
            best and best.key != tried.key and not self.needs_consent(tried.fix)
            for best, tried in choices
        )

    def _trace(self, group: Sequence[Candidate], old_names: set[str]) -> None:
        kinds: dict[str | None, set[Hashable]] = defaultdict(set)
        for candidate in group:
            for subject in candidate.subjects:
                kinds[subject].add(candidate.kind)
        self._lineage.record(kinds, names_in(self.history.program) - old_names)

    def _note_futility(self, repair: Repair) -> None:
        for finding in repair.findings:
            for option in alternatives(finding):
                if str(option.fix) == str(repair.fix) and finding.identity in repair.cured:
                    self.refusals[option.key] = SurgeryError(COMES_BACK, where=str(repair.fix))

    def _replay(self) -> History:
        """Starting from the file each time makes the plan give the bytes that its recipe will."""
        history = History.start(self.history.source, self.history.target, self.history.ranges)
        history.run(Plan(self.repairs).steps)
        return history


class Fingerprint(NamedTuple):
    model: tuple[object, ...]
    tail: bytes | None


def fingerprint(program: Program) -> Fingerprint:
    model, *tail = (saved_model(half).SerializeToString() for half in program.halves)
    return Fingerprint((program.external_data, len(program.state), model), next(iter(tail), None))
