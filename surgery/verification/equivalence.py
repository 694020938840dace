"""Decides whether a result on disk computes what an original on disk does."""

import functools
from collections.abc import Mapping
from typing import TypeAlias

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Chain, Converted, Trace
from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.verification.cases import CaseFinder
from surgery.verification.comparison import usual_size
from surgery.verification.evidence import missing_evidence
from surgery.verification.executor import Executor
from surgery.verification.sampling import DETECTOR_FLAVOURS, FLAVOURS
from surgery.verification.ties import TIE_NOTE, Comparison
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
        reason = f"the original does not run on {finder.skipped[0]}"
        return Verdict("not verified", reason if samples else f"{reason}; {ASK_FOR_INPUTS}")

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
        comparison = Comparison(original, result, tolerance, floors, changes)
        agreement = comparison.of(case.feeds, case.expected, actual)
        if agreement.problem:
            call = f", call {agreement.call + 1}" if agreement.call else ""
            return Verdict("differs", f"{agreement.problem} (on {case.label}{call})")
        if agreement.flipped:
            notes.append(TIE_NOTE)
        errors |= {name: max(errors[name], error) for name, error in agreement.errors.items()}
    lacking = _lacking_evidence(finder, result.program)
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


def _lacking_evidence(finder: CaseFinder, result: Program) -> str:
    if missing := missing_evidence(result, _answers(finder)):
        return f"{missing}; {ASK_FOR_INPUTS}"
    later_answers = [call for case in finder.cases for call in case.expected[1:]]
    return ONE_CALL_ONLY if result.state and not any(later_answers) else ""
