"""Compares another runtime with an ONNX file, and tells a fault from what rounding can do.

Where their answers differ, the file gets two more chances to give the runtime's:

1. It makes each of its own decisions on the runtime's numbers, which have to be within tolerance
   of its own, or as far off as jitter moves them. So a fault shows in those numbers if it is before
   a decision, and in the answers if it is at or after one. Only a tie that rounding flipped is
   excused.
2. It runs several times with its last bits jittered. Each value is then allowed a few times the
   distance that it moved. This also measures what a flipped step of quantisation does.

A forest of two classes gets both again, with its even votes given to the first class.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Change, Trace
from surgery.core.graph import Array
from surgery.verification.arithmetic import FULL_JITTER, HALF_JITTER
from surgery.verification.comparison import NO_EXPECTATION, Difference, Expectation, Noise, compare
from surgery.verification.decisions import Decisions
from surgery.verification.executor import Executor, Variant
from surgery.verification.tolerance import Tolerance
from surgery.verification.votes import has_votes

TIE_NOTE = (
    "rounding flipped a threshold or a tie; the tensors before it agree within tolerance, "
    "and what follows agrees on equal inputs"
)
# Feeds that mark a call. The first says that its inner tensors are for the decisions alone, and the
# second that only the ONNX file can answer it, and not the runtime of the format that it came from.
SECOND_RUN = "deciding on another runtime's numbers"
FILE_ONLY = "asking the ONNX file"
MARK = np.array(True)
WHOLE_STEP = 1  # of a Cast or a Floor, which large values could hide within their tolerance
MOST_JITTERED_RUNS = 12  # each flips a near tie with even odds
JITTERED_RUNS_FOR_OPERANDS = 4

# The steady values of each call, and how far each has moved so far.
Jittered: TypeAlias = tuple[Trace, list[dict[str, Noise]]]


class Runtime(Protocol):
    """Whatever runs a model and can be asked for some of its inner tensors, by their ONNX names."""

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace: ...

    def has_tensor(self, name: str) -> bool: ...


@dataclass(frozen=True)
class Agreement:
    differences: list[dict[str, Difference]]  # of each output at each call, up to a problem
    problem: str = ""  # the first; empty if all is within tolerance
    flipped: bool = False  # they agree only on equal decisions

    @property
    def call(self) -> int:
        """The index of the call that has the problem."""
        return len(self.differences)

    @property
    def largest_error(self) -> float:
        return max((found.error for call in self.differences for found in call.values()), default=0)


@dataclass(frozen=True)
class Comparison:
    """`changes` lead from the interface of `reference` to that of `runtime`."""

    reference: Executor
    runtime: Runtime
    tolerance: Callable[[str], Tolerance]
    expectations: Mapping[str, Expectation] = field(default_factory=dict)
    changes: Change = field(default_factory=Change)
    untouched: Callable[[], frozenset[str]] = frozenset  # the nodes that the runtime computes alike
    settles_votes: bool = False

    def of(self, feeds: Trace, expected: Trace, actual: Trace) -> Agreement:
        """`expected` and `actual` are what the reference and the runtime gave for `feeds`."""
        plain = self.plainly(expected, actual)
        if not plain.problem:
            return plain
        question = _Question(feeds, list(dict.fromkeys(name for call in expected for name in call)))
        settled = self._with_settled_votes(question, expected, actual)
        return settled or self._by_rounding(question, expected, actual) or plain

    def _with_settled_votes(
        self, question: "_Question", expected: Trace, actual: Trace
    ) -> Agreement | None:
        if not has_votes(self.reference.program):
            return None
        settled = replace(self, settles_votes=True)
        try:
            pairs = zip(expected, settled._answer(question), strict=True)
        except NativeError:
            return None
        answers = [{name: call[name] for name in asked} for asked, call in pairs]
        plain = self.plainly(answers, actual)
        found = settled._by_rounding(question, answers, actual) if plain.problem else plain
        return found and replace(found, flipped=True)

    def _by_rounding(
        self, question: "_Question", expected: Trace, actual: Trace
    ) -> Agreement | None:
        with contextlib.suppress(NativeError, _NoTie):
            lent = self._with_lent_operands(question)
            answers = self._answer(lent)
            expected = [first | second for first, second in zip(expected, answers, strict=True)]
            if not (retried := self.plainly(expected, actual)).problem:
                return replace(retried, flipped=True)
            question = lent
        for _, noise in self._growing_noise(question):
            if not (retried := self.plainly(expected, actual, noise)).problem:
                return retried
        return None

    def plainly(
        self, expected: Trace, actual: Trace, noise: Sequence[Mapping[str, Noise]] = ()
    ) -> Agreement:
        differences: list[dict[str, Difference]] = []
        for call, (want, have) in enumerate(zip(expected, actual, strict=True)):
            found = {}
            for name, value in want.items():
                known = self.expectations.get(name, NO_EXPECTATION)
                spread = noise[call].get(name, 0.0) if noise else 0.0
                found[name] = compare(value, have[name], self.tolerance(name), known, spread)
                if found[name].problem:
                    return Agreement(differences, f'"{name}" {found[name].problem}')
            differences.append(found)
        return Agreement(differences)

    def jittered(self, feeds: Trace, wanted: Sequence[str]) -> Iterator[Jittered]:
        """The reference's own noise, after each of its jittered runs."""
        return self._growing_noise(_Question(feeds, wanted))

    def _with_lent_operands(self, question: "_Question") -> "_Question":
        cut = Decisions(self.reference.program.graph).cut(self.runtime.has_tensor)
        if not cut:
            raise _NoTie
        lent = zip(question.feeds, self.runtime(question.feeds, cut), strict=True)
        calls = [call | inner | {SECOND_RUN: MARK} for call, inner in lent]
        return _Question(
            calls, question.wanted, tuple(cut), frozenset(cut) - question.feeds[0].keys()
        )

    def _answer(self, question: "_Question", jitter: float = 0.0) -> Trace:
        feeds, wanted, cut, only_lent = question
        spared = self.untouched() if jitter else frozenset()
        edited = self.reference.variant(Variant(cut, jitter, spared, self.settles_votes))
        doubles = edited.files[0].doubles

        def oracle(calls: Trace, names: Sequence[str]) -> Trace:
            """Beneath the changes, which know tensors by their own names and may reshape them."""
            given = [
                {name: value for name, value in call.items() if name not in only_lent}
                | {doubles[name]: call[name] for name in cut if name in call}
                for call in calls
            ]
            if jitter:
                return edited(given, names)
            answers = edited(given, [*names, *doubles, *doubles.values()])
            self._require_rounding(cut, given, answers, doubles)
            return [{name: values[name] for name in names} for values in answers]

        return self.changes.adapt(oracle)(feeds, wanted)

    def _require_rounding(
        self, cut: tuple[str, ...], given: Trace, answers: Trace, doubles: Mapping[str, str]
    ) -> None:
        """Each lent operand is within tolerance of the file's own, or within its noise."""
        noise: dict[tuple[int, str], Noise] = {
            (call, name): 0.0 for call in range(len(answers)) for name in doubles
        }
        for runs in itertools.count():
            noise = {
                (call, name): spread
                for (call, name), spread in noise.items()
                if not _is_rounding(
                    answers[call][name], answers[call][doubles[name]], self.tolerance(name), spread
                )
            }
            if not noise:
                return
            if runs == JITTERED_RUNS_FOR_OPERANDS:
                raise _NoTie
            jittered = self.reference.variant(Variant(cut, FULL_JITTER, self.untouched()))
            moved = jittered(given, list(doubles))
            for (call, name), spread in noise.items():
                farther = _farther(spread, answers[call][name], moved[call][name])
                if isinstance(farther, np.ndarray) and np.isfinite(farther).all():
                    noise[call, name] = farther

    def _growing_noise(self, question: "_Question") -> Iterator[Jittered]:
        in_halves = any(self.tolerance(name).in_halves for name in question.wanted)
        jitter = HALF_JITTER if in_halves else FULL_JITTER
        question = question._replace(feeds=[call | {FILE_ONLY: MARK} for call in question.feeds])
        noise: list[dict[str, Noise]] = [{} for _ in question.feeds]
        with contextlib.suppress(NativeError, _NoTie):
            steady = self._answer(question)
            for _ in range(MOST_JITTERED_RUNS):
                runs = zip(noise, steady, self._answer(question, jitter), strict=True)
                for so_far, still, moved in runs:
                    for name in still.keys() & moved.keys():
                        so_far[name] = _farther(so_far.get(name, 0.0), still[name], moved[name])
                yield steady, noise


class _Question(NamedTuple):
    feeds: Trace
    wanted: Sequence[str]
    cut: tuple[str, ...] = ()  # the runtime's tensors, among the feeds, that decisions follow
    only_lent: frozenset[str] = frozenset()  # those of them that are no input as well


class _NoTie(Exception):
    """There is no decision to flip, or the two differ before one by more than rounding."""


def _is_rounding(own: Array, other: Array, tolerance: Tolerance, noise: Noise) -> bool:
    if compare(own, other, replace(tolerance, of_largest=True), NO_EXPECTATION, noise).problem:
        return False
    with np.errstate(invalid="ignore"):
        gaps = np.abs(own.astype(np.float64) - other) - np.abs(own) * FULL_JITTER
    return tolerance.in_halves or not (gaps > WHOLE_STEP / 4).any()


def _farther(so_far: Noise, still: Any, moved: Any) -> Noise:
    if isinstance(so_far, float) and so_far == math.inf:
        return so_far
    if isinstance(still, list):
        if len(still) != len(moved):
            return math.inf
        known = so_far if isinstance(so_far, list) else [0.0] * len(still)
        return list(map(_farther, known, still, moved))
    if not isinstance(still, np.ndarray) or isinstance(so_far, list):
        return so_far
    if still.shape != moved.shape:
        return math.inf
    if still.dtype.kind == "O":
        return np.asarray(np.maximum(so_far, still != moved))
    with np.errstate(invalid="ignore"):
        distance = np.abs(still.astype(np.float64) - moved.astype(np.float64))
    distance = np.where(still == moved, 0, np.nan_to_num(distance, nan=np.inf, posinf=np.inf))
    return np.asarray(np.maximum(so_far, distance))
