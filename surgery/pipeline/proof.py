"""Verifies a whole recipe, and finds the step to blame for a mismatch."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.accuracy import Examples
from surgery.core.contract.bundle import Bundle, write_bundle
from surgery.core.contract.changes import (
    Altered,
    Approximated,
    Chain,
    Change,
    Exposed,
    Oracle,
    Trace,
)
from surgery.core.contract.steps import Step
from surgery.core.values.conditions import Condition, sentences
from surgery.pipeline.history import History
from surgery.verification.approximation import as_approximate, find_examples, measure
from surgery.verification.cases import Case
from surgery.verification.equivalence import Equivalence
from surgery.verification.executor import Executor
from surgery.verification.feeds import FeedMaker
from surgery.verification.samples import LabelledSamples
from surgery.verification.verdict import Verdict, worst_of


@dataclass(frozen=True)
class Proof:
    """The claim that a history's steps keep what its source computes."""

    history: History
    samples: LabelledSamples
    tolerance: float | None = None

    def check(self, result: Bundle) -> Verdict:
        verdict = self.history.source.qualify(self._check(result, len(self.history.steps)))
        conditions = sentences(self.history.all_conditions)
        if conditions and verdict.status == "verified":
            verdict = replace(verdict, status="conditional", reason="; ".join(conditions))
        verdict = replace(verdict, conditions=conditions)
        for index, change in enumerate(self.history.changes):
            if isinstance(change, Approximated) and verdict.status != "differs":
                verdict = self._with_loss(verdict, index, change, result.model.name)
        return verdict

    def examples(self, count: int, model: Executor) -> Examples:
        """Inputs for `model`, which the first `count` steps made."""
        changes = self._changes(0, count)
        model.program.ranges = dict(self.history.ranges_after[count])
        with Executor(Bundle(self.history.source.onnx), strict=False) as original:
            maker = FeedMaker(original.program, changes, model.program)
            return find_examples(model, maker, _carry(self.samples, changes, original))

    def carried_samples(self) -> LabelledSamples:
        """The first sample, for the model that all the steps made."""
        first = dict(list(self.samples.items())[:1])
        if not first:
            return first
        with Executor(Bundle(self.history.source.onnx), strict=False) as original:
            return _carry(first, Chain(self.history.changes), original)

    def answers(self, runs: Sequence[Trace], wanted: Sequence[str]) -> list[Trace]:
        """The original's, behind the result's interface. A run that it refuses has none.

        After a step that changes values on purpose, they are those of the model that it made.
        """
        start, answers = 0, []
        with _Stages(self.history) as stages:
            for index, change in enumerate(self.history.changes):
                altered = (c for c in Chain([change]).flat() if isinstance(c, Altered))
                if any(not isinstance(each, Approximated) for each in altered):
                    start = index + 1
                elif _needs_new_reference(change, stages.executor(start)):
                    start = index
            oracle = self._changes(start, len(self.history.changes)).adapt(stages.executor(start))
            for run in runs:
                try:
                    answers.append(oracle(run, wanted))
                except NativeError:
                    answers.append([])
        return answers

    def _with_loss(self, verdict: Verdict, index: int, change: Approximated, file: str) -> Verdict:
        """The step is measured alone, as those around it have been verified."""
        with _Stages(self.history) as stages:
            exact, lossy = stages.executor(index), stages.executor(index + 1)
            examples = self.examples(index, exact)
            try:
                if examples.runs:
                    accuracy = measure(exact.program, exact, lossy, examples, change.what, file)
                    return as_approximate(verdict, accuracy, self.tolerance)
                obstacle = "the model runs on no made-up inputs"
            except NativeError as error:
                obstacle = error.message
        reason = f"the error of {change.what} could not be measured: {obstacle}"
        return replace(verdict, status="not verified", reason=reason)

    def blame(self) -> str:
        """The first step after which the model differs, or nothing if a replay is sound."""
        source = self.history.source
        if source.bridge and self._check(Bundle(source.onnx), 0).status == "differs":
            return "the conversion to ONNX"
        with _Stages(self.history) as stages:
            for count, step in enumerate(self.history.steps, 1):
                if self._check(stages.bundle(count), count).status == "differs":
                    place = f" ({step.where})" if step.where else ""
                    return f"step {count}, {step.name}{place}"
        return ""

    def _check(self, result: Bundle, count: int) -> Verdict:
        """Compare the result of the first `count` steps with the original.

        A step that alters values, or cuts at a tensor that an earlier step made, divides the
        recipe into stretches. Each is compared with the model that it started from.
        """
        history, verdicts, samples, start = self.history, [], self.samples, 0
        with _Stages(history) as stages:
            for index, change in enumerate(history.changes[:count]):
                altered = [c for c in Chain([change]).flat() if isinstance(c, Altered)]
                if not altered and not _needs_new_reference(change, stages.executor(start)):
                    continue
                if index > start or (start == 0 and history.source.bridge):
                    verdicts.append(
                        self._compare(stages, start, index, stages.bundle(index), samples)
                    )
                unmeasured = [each for each in altered if not isinstance(each, Approximated)]
                verdicts += [_altered(history.steps[index], each) for each in unmeasured]
                restart = index + 1 if altered else index
                samples = _carry(samples, self._changes(start, restart), stages.executor(start))
                start = restart
            verdicts.append(self._compare(stages, start, count, result, samples))
        worst = worst_of(reversed(verdicts))
        return replace(verdicts[-1], status=worst.status, reason=worst.reason)

    def _changes(self, start: int, end: int) -> Chain:
        bridge = self.history.source.bridge if start == 0 else None
        return Chain([bridge, *self.history.changes[start:end]])

    def _compare(
        self, stages: "_Stages", start: int, end: int, result: Bundle, samples: LabelledSamples
    ) -> Verdict:
        """`result` is what the steps from `start` up to `end` made."""
        try:
            executor = Executor(result, strict=True)
        except SurgeryError as error:
            return Verdict("differs", f"the result cannot be read: {error.message}")
        executor.program.ranges = dict(self.history.ranges_after[end])
        broken = partial(self._broken_condition, stages, start, end)
        reference, changes = stages.executor(start), self._changes(start, end)
        with executor:
            return Equivalence(reference, changes, executor, self.tolerance, broken).verdict(
                samples
            )

    def _broken_condition(self, stages: "_Stages", start: int, end: int, case: Case) -> str:
        """A condition's tensor is read from the model as its step left it, or else as it found it.

        One inside a subgraph cannot be read, and is taken to be what fails at an edge.
        """
        for index in range(start, end):
            unread = list(self.history.conditions[index])
            for count in (index + 1, index):
                if not unread:
                    break
                model = stages.executor(count)
                readable = [each for each in unread if model.has_tensor(each.tensor)]
                unread = [each for each in unread if not model.has_tensor(each.tensor)]
                oracle = Chain(self.history.changes[count:end]).adapt(model)
                if broken := _first_broken(readable, oracle, case):
                    return broken.sentence()
            if unread and case.kind == "edge":
                return unread[0].sentence()
        return ""


class _Stages(contextlib.ExitStack):
    """The model after any number of a history's steps, replayed and written on demand."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self._executors: dict[int, Executor] = {}

    def bundle(self, count: int) -> Bundle:
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="surgery-"))
        return write_bundle(self._history.replayed(count), Path(folder, "prefix.onnx"))

    def executor(self, count: int) -> Executor:
        if count not in self._executors:
            bundle = self.bundle(count) if count else Bundle(self._history.source.onnx)
            self._executors[count] = self.enter_context(Executor(bundle, strict=False))
        return self._executors[count]


def _first_broken(conditions: Sequence[Condition], oracle: Oracle, case: Case) -> Condition | None:
    if not conditions:
        return None
    try:
        calls = oracle(case.feeds, list(dict.fromkeys(each.tensor for each in conditions)))
    except NativeError:  # breaking one condition may keep the next one's tensor from being computed
        singles = (_first_broken([each], oracle, case) for each in conditions if conditions[1:])
        return next(filter(None, singles), None)
    for condition in conditions:
        values = (call[condition.tensor] for call in calls if condition.tensor in call)
        with np.errstate(all="ignore"):
            if not all(condition.assumption.holds(value) for value in values):
                return condition
    return None


def _altered(step: Step, change: Altered) -> Verdict:
    reason = f"{step.name} changes values on purpose ({change.what})"
    return Verdict("not verified", f"{reason}; only the steps before and after it were verified")


def _needs_new_reference(change: Change | None, reference: Executor) -> bool:
    exposed = [c for c in Chain([change]).flat() if isinstance(c, Exposed)]
    return not all(reference.has_tensor(name) for c in exposed for name in (*c.inputs, *c.outputs))


def _carry(samples: LabelledSamples, changes: Chain, reference: Executor) -> LabelledSamples:
    carried = {}
    for label, sample in samples.items():
        with contextlib.suppress(NativeError):
            pieces = changes.carry_all(sample, reference)
            for number, piece in enumerate(pieces, 1):
                carried[f"{label}, part {number}" if len(pieces) > 1 else label] = piece
    return carried
