"""The inputs that a judge is given."""

from contextlib import AbstractContextManager, nullcontext, suppress

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Trace
from surgery.judging.judge import Judge
from surgery.verification.cases import Case, CaseFinder
from surgery.verification.equivalence import ASK_FOR_INPUTS
from surgery.verification.evidence import missing_evidence
from surgery.verification.reference import Reference
from surgery.verification.samples import LabelledSamples
from surgery.verification.sampling import DETECTOR_FLAVOURS, FLAVOURS, complete_feeds


class NoReference(SurgeryError):
    """onnxruntime cannot run the model, so there is nothing to hold a judge to."""


def if_possible(judge: Judge) -> AbstractContextManager[None]:
    """A judge that only a target has selected is left out where there is no reference."""
    return suppress(NoReference) if judge.is_optional else nullcontext()


def choose_runs(reference: Reference, samples: LabelledSamples, count: int) -> Trace:
    """The user's first example, if any, and made-up ones, at other sizes where those are free."""
    executor, program = reference.executor, reference.program
    finder = CaseFinder(executor, Chain(()), executor)
    for label, sample in list(samples.items())[:1]:
        finder.add_sample(label, sample[:1])
    given = [case.feeds[0] for case in finder.cases]
    made_up = _made_up(finder, reference) if len(given) < count else []
    if not finder.cases:
        message = f"onnxruntime, which a judge is held to, fails on {finder.first_failure}"
        raise NoReference(message, ASK_FOR_INPUTS if executor.loads() else "leave out --judge")
    first, *others = (complete_feeds(program, feeds) for feeds in (*given, *made_up))
    others.sort(key=lambda feeds: all(v.shape == first[n].shape for n, v in feeds.items()))
    return [first, *others][:count]


def _made_up(finder: CaseFinder, reference: Reference) -> Trace:
    """Those that the model is steady on, if any. The ones that give it something to say lead."""

    def is_void(case: Case) -> bool:
        answers = {name: [value] for name, value in case.expected[0].items()}
        return bool(missing_evidence(reference.program, answers))

    given = len(finder.cases)
    for index, flavour in enumerate(FLAVOURS):
        finder.add_made_up(index, flavour)
    for flavour in DETECTOR_FLAVOURS:
        if finder.cases and all(map(is_void, finder.cases)):
            finder.add_made_up(0, flavour)
    runs = [case.feeds[0] for case in sorted(finder.cases[given:], key=is_void)]
    return list(filter(reference.is_stable, runs)) or runs
