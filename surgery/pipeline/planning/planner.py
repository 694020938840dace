"""Makes the plan for one model and target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from surgery.checker import Diagnostic, Fix, Target
from surgery.checker.advice import Advice
from surgery.checker.rules.general.state import forgetful_layers
from surgery.checker.target import NO_TARGET
from surgery.core.contract.steps import Transform
from surgery.core.values.bounds import Bounds
from surgery.pipeline.history import History, Progress, no_progress
from surgery.pipeline.planning.candidates import alternatives, identities
from surgery.pipeline.planning.judged import JudgedSearch
from surgery.pipeline.planning.offers import make_offers
from surgery.pipeline.planning.plan import Plan, Repair, own_share
from surgery.pipeline.planning.search import Search
from surgery.pipeline.quantising import closing_steps
from surgery.readers.source import Source
from surgery.transforms.quantise.quantise import Quantise

MOST_TURNS = 2  # of the judge, when the target's rules have changed what it had accepted


def plan(
    source: Source,
    target: Target,
    first: Sequence[Transform] = (),
    *,
    inherited: Sequence[Repair] = (),
    ranges: Mapping[str, Bounds] | None = None,
    allow_inexact: bool = False,
    quantise: Quantise | None = None,
    judged: JudgedSearch | None = None,
    progress: Progress = no_progress,
) -> Plan:
    """`first` are the user's own choices, such as the outputs to keep. `inherited` precede them."""
    given = [*inherited, *(Repair(Fix(step, safety="interface")) for step in first)]
    history = History.start(source, None if target.name == NO_TARGET.name else target, ranges or {})
    history.run(Plan(given).steps, progress)
    search = Search(history, target, given, allow_inexact)
    findings = search.prune(search.settle(progress))
    for _ in range(MOST_TURNS):
        if not judged or not (cures := judged.repairs(search.history)):
            break
        search.adopt(cures)
        count, findings = len(search.repairs), search.settle(progress)
        if len(search.repairs) == count:
            break
    offers = make_offers(search, findings)
    offered = {found.identity: offer.fix for offer in offers for found in offer.findings}
    advice = Advice(search.history.program, target)

    def as_left(finding: Diagnostic) -> Diagnostic:
        """The finding with the fix that is still open, and the reason why others were refused."""
        offer = offered.get(finding.identity)
        refusals = (search.refusals.get(option.key) for option in alternatives(finding))
        if refusal := next(filter(None, refusals), None):
            next_step = finding.help or advice.useful_part(refusal.help, finding.node)
            parts = f"{refusal.where}: {refusal.message}", next_step
            finding = replace(finding, help="; ".join(filter(None, parts)))
        return replace(finding, fix=offer and own_share(finding, offer))

    lasting = search.forgetful[len(forgetful_layers(findings)) :]
    lasting += [found for found in search.rounding if found.identity not in identities(findings)]
    closing = closing_steps(quantise, search.history.program) if quantise else []
    repairs = [*search.repairs, *(Repair(Fix(step)) for step in closing)]
    return Plan(repairs, offers, list(map(as_left, findings)), lasting)
