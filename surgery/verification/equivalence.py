"""Decides whether a result on disk computes what an original on disk does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias, get_args

import numpy as np

from surgery.core.base.errors import NativeError, RuntimeTooOld, listing
from surgery.core.contract.changes import (
    Chain,
    Converted,
    Dropped,
    Narrowed,
    Pinned,
    Reordered,
    Trace,
)
from surgery.core.graph import Array, Constant, downstream, is_float
from surgery.core.graph.weights import LARGE_BYTES
from surgery.core.program import Program
from surgery.verification.agreement import FILE_ONLY, MARK, TIE_NOTE, Agreement, Comparison
from surgery.verification.cases import Case, CaseFinder
from surgery.verification.comparison import CaseKind, Expectation, UsualSize
from surgery.verification.conditioning import Conditioning
from surgery.verification.coverage import cover_branches
from surgery.verification.edge_cases import MOST_HANGS, EdgeFinder
from surgery.verification.evidence import missing_evidence, undeclared_growth
from surgery.verification.executor import Executor
from surgery.verification.old_runtimes import doubted
from surgery.verification.samples import LabelledSamples
from surgery.verification.sampling import DETECTOR_FLAVOURS, FLAVOURS
from surgery.verification.stand_ins import what_was_compared
from surgery.verification.thresholds import BOUNDING_OPS
from surgery.verification.tolerance import Tolerances, is_half
from surgery.verification.untouched import untouched_nodes
from surgery.verification.verdict import OutputError, Verdict

# The declared condition that a case's inputs break, as a sentence; or an empty string.
BrokenCondition: TypeAlias = Callable[[Case], str]

ASK_FOR_INPUTS = "pass real inputs with --inputs SAMPLE.npz"
ASK_FOR_OTHER_INPUTS = "add other real inputs to your samples"
ONE_CALL_ONLY = (
    "the original takes no more steps than one call does, so only the first call was compared "
    "and not the state that it hands on; export it with a longer or a free length"
)
NOISE_NOTE = "nothing was asked of some values, which the original's own rounding decides"
PLAIN_CHANGES = (Dropped, Narrowed, Pinned, Reordered)
MOST_UNSTABLE = 0.5  # of an output's values, in a comparison that counts as evidence


@dataclass(frozen=True)
class Equivalence:
    """`changes` lead from the interface of `original` to that of `result`."""

    original: Executor
    changes: Chain
    result: Executor
    relative: float | None = None  # the user's own tolerance
    broken_condition: BrokenCondition = lambda _: ""

    def verdict(self, samples: LabelledSamples) -> Verdict:
        try:
            return doubted(self._verdict(samples), self.original.program, self.result.program)
        except RuntimeTooOld as error:
            return Verdict("not verified", f"the result could not be run: {error.message}")

    def _verdict(self, samples: LabelledSamples) -> Verdict:
        finder = self._find_cases(samples)
        if not finder.cases:
            reason = f"the original does not run on {finder.first_failure}"
            may_help = not samples and self.original.loads()
            return Verdict("not verified", f"{reason}; {ASK_FOR_INPUTS}" if may_help else reason)
        edges = EdgeFinder(finder)
        edges.add_all()
        missed = cover_branches(finder, edges, self.changes)
        self.original.close()  # two large models need not be in memory at once
        tolerances = Tolerances((self.original.program, self.result.program), self.relative)
        conditioning = Conditioning(
            Comparison(self.original, self.result, tolerances, changes=self.changes),
            [case.feeds for case in finder.cases if case.kind != "edge"],
            finder.wanted,
        )
        compared: list[tuple[Case, Agreement]] = []
        excused = ""  # the first problem on ordinary inputs that a condition explains
        for case, agreement in self._agreements(finder, tolerances, conditioning):
            if not agreement.problem:
                compared.append((case, agreement))
                continue
            call = f", call {agreement.call + 1}" if agreement.call else ""
            problem = f"{agreement.problem} (on {case.label}{call})"
            condition = self.broken_condition(case)
            if not condition:
                return Verdict("differs", problem)
            if case.kind == "sample":
                return Verdict("differs", f"{problem}; {condition}")
            if case.kind == "ordinary":
                excused = excused or f"{problem}; {condition}"
        if excused and all(case.kind == "edge" for case, _ in compared):
            return Verdict("differs", excused)
        ask = ASK_FOR_OTHER_INPUTS if samples else ASK_FOR_INPUTS
        lacking = _lacking_evidence(finder, compared, self.result.program, ask)
        if conditioning.drowned:
            lacking = (
                f"rounding alone decides the original's {listing(sorted(conditioning.drowned))}"
            )
        self.result.close()
        if missed and not lacking:
            lacking = f"nothing could run {missed[0]}; {ask} that take it"
        if stood_in := self.original.files[0].stood_in:
            lacking = lacking or what_was_compared(stood_in)
        return Verdict(
            "not verified" if lacking else "verified",
            lacking,
            _errors(finder.wanted, compared, tolerances),
            [case.feeds for case, _ in compared if case.kind != "edge"],
            _notes(finder, compared),
            edge_cases=[
                case.feeds for case, _ in compared if case.kind == "edge" and not case.is_forced
            ],
            cautions=tuple(conditioning.cautions(_noisy_outputs(compared))),
        )

    def _find_cases(self, samples: LabelledSamples) -> CaseFinder:
        finder = CaseFinder(self.original, self.changes, self.result)
        for label, sample in samples.items():
            finder.add_sample(label, sample)
        for index, flavour in enumerate(FLAVOURS):
            finder.add_made_up(index, flavour)
        # What suits the original reaches the range of a converted input, such as raw pixels.
        converts = any(isinstance(c, Converted) and c.inputs for c in self.changes.flat())
        if not finder.cases or (converts and not self.result.program.ranges):
            finder.add_made_up_for_original()
        for flavour in DETECTOR_FLAVOURS:
            answers = _answers(finder.cases, finder.wanted)
            if finder.cases and missing_evidence(self.result.program, answers):
                finder.add_made_up(0, flavour)
        return finder

    def _untouched(self) -> frozenset[str]:
        """Other changes run the original in another way than the result, or in another runtime."""
        if not all(isinstance(change, PLAIN_CHANGES) for change in self.changes.flat()):
            return frozenset()
        return untouched_nodes(self.original.program, self.result.program)

    def _spoilt_by_overflow(self, finder: CaseFinder, case: Case) -> set[str]:
        """The outputs behind a float16 tensor that is finite on the first case, and not here."""
        program = self.original.program
        nodes = program.graph.nodes
        halves = [t.name for node in nodes for t in node.outputs if t.name and is_half(t)]
        try:
            usual, here = (
                finder.oracle([call | {FILE_ONLY: MARK} for call in each.feeds], halves)
                if halves
                else []
                for each in (finder.cases[0], case)
            )
        except NativeError:
            return set()
        overflowed = _not_finite(here) - _not_finite(usual)
        if not overflowed:
            return set()
        starts = [node for node in nodes if any(t.name in overflowed for t in node.outputs)]
        behind = downstream(program.graph, starts)
        return set(finder.wanted) - {t.name for t in program.outputs if t.producer not in behind}

    def _agreements(
        self, finder: CaseFinder, tolerances: Tolerances, conditioning: Conditioning
    ) -> Iterator[tuple[Case, Agreement]]:
        usual = _answers([case for case in finder.cases if case.kind != "edge"], finder.wanted)
        sizes = {name: UsualSize(values) for name, values in usual.items()}
        has_masks = _has_infinite_constants(self.original.program)
        untouched = cache(self._untouched)
        comparisons = {
            kind: Comparison(
                self.original,
                self.result,
                tolerances,
                {
                    n: Expectation(size, kind, kind != "edge" or has_masks)
                    for n, size in sizes.items()
                },
                self.changes,
                untouched,
            )
            for kind in get_args(CaseKind)
        }
        for whole in finder.cases:
            for case in [whole] if finder.maker.calls_in_a_row else whole.call_by_call():
                compare = partial(self._agreement, finder, comparisons[case.kind], case)
                agreement = compare(conditioning.drowned)
                if agreement and agreement.problem and conditioning.give_up_on_drowned(case.feeds):
                    agreement = compare(conditioning.drowned)
                if agreement:
                    yield case, agreement

    def _agreement(
        self, finder: CaseFinder, comparison: Comparison, case: Case, drowned: set[str]
    ) -> Agreement | None:
        """None for an edge at which the original overflows, so that nothing is left to ask."""
        try:
            actual = self.result(case.feeds, finder.wanted)
            agreement = comparison.of(case.feeds, _without(case.expected, drowned), actual)
            if agreement.problem and case.kind == "edge":
                spoilt = self._spoilt_by_overflow(finder, case)
                sound = _without(case.expected, spoilt | drowned)
                if spoilt:
                    return comparison.of(case.feeds, sound, actual) if any(sound) else None
            return agreement
        except RuntimeTooOld:
            raise
        except NativeError as error:
            overflows = _not_finite(case.expected) - _not_finite(finder.cases[0].expected)
            if case.kind == "edge" and (overflows or self._spoilt_by_overflow(finder, case)):
                return None
            return Agreement([], f"the result fails: {error.message}")


def _without(trace: Trace, names: set[str]) -> Trace:
    return [{name: value for name, value in call.items() if name not in names} for call in trace]


def _noisy_outputs(compared: Sequence[tuple[Case, Agreement]]) -> set[str]:
    calls = (call for case, found in compared if case.kind != "edge" for call in found.differences)
    return {name for call in calls for name, found in call.items() if found.unstable}


def _answers(cases: Sequence[Case], wanted: Sequence[str]) -> dict[str, list[Array]]:
    calls = [call for case in cases for call in case.expected]
    return {name: [call[name] for call in calls if name in call] for name in wanted}


def _has_infinite_constants(program: Program) -> bool:
    """Other than as bounds, which an output never takes."""
    nodes = (node for node in program.nodes() if node.op not in BOUNDING_OPS)
    constants = {t for node in nodes for t in node.inputs if isinstance(t, Constant)}
    small = (t.value for t in constants if is_float(t.dtype) and t.nbytes < LARGE_BYTES)
    return any(np.isinf(value).any() for value in small)


def _not_finite(trace: Trace) -> set[str]:
    arrays = ((n, v) for call in trace for n, v in call.items() if isinstance(v, np.ndarray))
    return {
        name for name, value in arrays if is_float(value.dtype) and not np.isfinite(value).all()
    }


def _lacking_evidence(
    finder: CaseFinder, compared: Sequence[tuple[Case, Agreement]], result: Program, ask: str
) -> str:
    cases = [case for case, _ in compared]
    if finder.lost_samples:
        return f"the steps' changes leave no way to compare {finder.lost_samples[0]}"
    if len(finder.hangs) >= MOST_HANGS:
        return f"the original gives no answer on {finder.hangs[0]}; rule that out with --range"
    if missing := missing_evidence(result, _answers(cases, finder.wanted)):
        return f"{missing}; {ask}"
    calls = [call for case, found in compared if case.kind != "edge" for call in found.differences]
    for name in finder.wanted:
        if min((call[name].unstable for call in calls if name in call), default=0) > MOST_UNSTABLE:
            return f'rounding alone decides most of the original\'s "{name}"; {ask}'
    for case, found in compared:
        drowned = [n for c in found.differences for n in c if c[n].unstable > MOST_UNSTABLE]
        if case.kind == "sample" and drowned:
            return f'on {case.label}, rounding alone decides most of "{drowned[0]}"'
    for case in cases:
        if case.kind != "edge" and (growth := undeclared_growth(result, case.expected)):
            return growth
    later_answers = [call for case in cases for call in case.expected[1:]]
    return ONE_CALL_ONLY if result.state and not any(later_answers) else ""


def _errors(
    wanted: Sequence[str], compared: Sequence[tuple[Case, Agreement]], tolerances: Tolerances
) -> dict[str, OutputError]:
    errors = {name: OutputError(0.0, tolerances(name).relative) for name in wanted}
    for call in (call for _, agreement in compared for call in agreement.differences):
        for name, found in call.items():
            if found.error > errors[name].error:
                errors[name] = OutputError(
                    found.error, max(found.allowed, tolerances(name).relative)
                )
    return errors


def _notes(finder: CaseFinder, compared: Sequence[tuple[Case, Agreement]]) -> tuple[str, ...]:
    notes = [f"skipped, as the original fails on it: {label}" for label in finder.skipped]
    usual = [agreement for case, agreement in compared if case.kind != "edge"]
    if any(agreement.flipped for agreement in usual):
        notes.append(TIE_NOTE)
    if any(
        found.unstable for each in usual for call in each.differences for found in call.values()
    ):
        notes.append(NOISE_NOTE)
    return tuple(dict.fromkeys(notes))
