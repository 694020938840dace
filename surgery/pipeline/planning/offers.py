"""Fixes that wait for the user's consent. Each is tried out before it is offered."""

from collections.abc import Sequence

from surgery.checker import Diagnostic, Fix
from surgery.checker.findings import errors_among
from surgery.core.base.errors import SurgeryError
from surgery.pipeline.planning.candidates import Candidate, alternatives, merge_with_first, tally
from surgery.pipeline.planning.plan import Plan, Repair
from surgery.pipeline.planning.search import Search


def make_offers(search: Search, findings: Sequence[Diagnostic]) -> list[Repair]:
    """Each works alone after the search's repairs, and an optional one after the others too."""
    options = (option for found in findings for option in alternatives(found))
    waiting = [option for option in options if search.needs_consent(option.fix)]
    waiting.sort(key=lambda option: option.fix.optional)
    offers: list[Repair] = []
    while waiting:
        done = {option.key for option in merge_with_first(waiting)[1]}
        offer = _tried_out(search, waiting, findings)
        if offer and (not (offers and offer.fix.optional) or _runs(search, [*offers, offer])):
            offers.append(offer)
            done = {option.key for found in offer.findings for option in alternatives(found)}
        waiting = [option for option in waiting if option.key not in done]
    return offers


def _tried_out(
    search: Search, waiting: list[Candidate], findings: Sequence[Diagnostic]
) -> Repair | None:
    """The first of these fixes, with the repairs that its own result then needs."""
    first, known = waiting[0].fix, tally(errors_among(findings))
    trial = search.fork(allow_inexact=not first.optional)
    if not trial.attempt(waiting):
        return None
    if not tally(errors_among(trial.findings())) <= known:
        left = trial.prune(trial.settle())
        if first.optional and not tally(errors_among(left)) <= known:
            return None
    repairs = trial.repairs[len(search.repairs) :]
    fix = Fix(
        *(step for repair in repairs for step in repair.fix.steps),
        safety=first.safety,
        phase=first.phase,
        effect="; ".join(dict.fromkeys(r.fix.effect for r in repairs if r.fix.effect)),
        optional=first.optional,
    )
    return Repair(fix, repairs[0].findings, tuple(c for r in repairs for c in r.conditions))


def _runs(search: Search, offers: list[Repair]) -> bool:
    try:
        search.history.fork().run(Plan(offers).steps)
    except SurgeryError:
        return False
    return True
