"""Decides whether a result on disk computes what an original on disk does."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Chain, Converted, Trace
from surgery.core.graph.weights import Array
from surgery.verification.cases import Case, CaseFinder
from surgery.verification.comparison import Difference, compare, usual_size
from surgery.verification.evidence import missing_evidence
from surgery.verification.executor import Executor
from surgery.verification.sampling import DETECTOR_FLAVOURS, FLAVOURS
from surgery.verification.ties import answers_on_equal_decisions
from surgery.verification.tolerance import Tolerance, tolerance_of
from surgery.verification.verdict import OutputError, Verdict

LabelledSamples: TypeAlias = Mapping[str, Trace]  # by file name

ASK_FOR_INPUTS = "pass real inputs with --inputs SAMPLE.npz"
ONE_CALL_ONLY = (
    "the original takes no more steps than one call does, so only the first call was compared "
    "and not the state that it hands on; export it with a longer or a free length"
)
# A user's sample is judged by its own values, down to where only rounding is left.
SAMPLE_FLOOR = 0.05
TIE_NOTE = (
    "rounding flipped a threshold or a tie; the tensors before it agree within tolerance, "
    "and what follows agrees on equal inputs"
)


def check_equivalence(
    original: Executor,
    changes: Chain,
    result: Executor,
    samples: LabelledSamples,
    relative: float | None,
) -> Verdict:
    finder = _find_cases(original, changes, result, samples)
    original.close()  # two large models need not be in memory at once
    if not finder.cases:
        reason = f"the original does not run on {finder.skipped[0]}" + f"; {ASK_FOR_INPUTS}" * (
            not samples
        )
        return Verdict("not verified", reason)

    @functools.cache
    def tolerance(name: str) -> Tolerance:
        return tolerance_of(name, (original.program, result.program), relative)

    usual = {name: usual_size(values) for name, values in _answers(finder).items()}
    errors = dict.fromkeys(finder.wanted, 0.0)
    notes = [f"skipped, as the original fails on it: {label}" for label in finder.skipped]
    for case in finder.cases:
        try:
            actual = result(case.feeds, finder.wanted)
        except NativeError as error:
            return Verdict("differs", f"the result fails on {case.label}: {error.message}")
        share = SAMPLE_FLOOR if case.label in samples else 1
        floors = {name: size * share for name, size in usual.items()}
        differences = _compare_traces(case.expected, actual, tolerance, floors)
        if problem := _first_problem(differences, case):
            retried = answers_on_equal_decisions(
                original.program, finder.oracle, result, case.feeds, finder.wanted, tolerance
            )
            if retried:
                differences = _compare_traces(retried, actual, tolerance, floors)
                notes.append(TIE_NOTE)
            if _first_problem(differences, case):
                return Verdict("differs", problem)
        for (name, _), difference in differences.items():
            errors[name] = max(errors[name], difference.error)
    lacking = missing_evidence(result.program, _answers(finder))
    lacking = lacking and f"{lacking}; {ASK_FOR_INPUTS}"
    if result.program.state and not any(
        call for case in finder.cases for call in case.expected[1:]
    ):
        lacking = lacking or ONE_CALL_ONLY
    return Verdict(
        "not verified" if lacking else "verified",
        lacking,
        {name: OutputError(error, tolerance(name).relative) for name, error in errors.items()},
        [case.feeds for case in finder.cases],
        tuple(dict.fromkeys(notes)),
    )


def _find_cases(
    original: Executor, changes: Chain, result: Executor, samples: LabelledSamples
) -> CaseFinder:
    finder = CaseFinder(original, changes, result)
    for label, sample in samples.items():
        finder.add_sample(label, sample)
    for index, flavour in enumerate(FLAVOURS):
        finder.add_made_up(index, flavour)
    # What suits the original reaches the range of a converted input, such as raw pixels.
    if not finder.cases or any(isinstance(c, Converted) and c.inputs for c in changes.flat()):
        finder.add_made_up_for_original()
    for flavour in DETECTOR_FLAVOURS:
        if finder.cases and missing_evidence(result.program, _answers(finder)):
            finder.add_made_up(0, flavour)
    return finder


def _answers(finder: CaseFinder) -> dict[str, list[Array]]:
    calls = [call for case in finder.cases for call in case.expected]
    return {name: [call[name] for call in calls if name in call] for name in finder.wanted}


def _compare_traces(
    expected: Trace,
    actual: Trace,
    tolerance: Callable[[str], Tolerance],
    floors: Mapping[str, float],
) -> dict[tuple[str, int], Difference]:
    return {
        (name, index): compare(value, have[name], tolerance(name), floors[name])
        for index, (want, have) in enumerate(zip(expected, actual, strict=True))
        for name, value in want.items()
    }


def _first_problem(differences: Mapping[tuple[str, int], Difference], case: Case) -> str:
    for (name, index), difference in differences.items():
        if difference.problem:
            call = f", call {index + 1}" if index else ""
            return f'"{name}" {difference.problem} (on {case.label}{call})'
    return ""
