"""What `apply` and `verify` print."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text

from surgery.checker.findings import errors_among, has_errors
from surgery.checker.target import NO_TARGET
from surgery.core.base.errors import listing
from surgery.core.base.text import one_line, size
from surgery.core.program import Port
from surgery.pipeline.backups import Backup
from surgery.pipeline.budgets import OVER_BUDGET, UNCHECKED_BUDGET, describe
from surgery.pipeline.journal import Effect, Journal
from surgery.pipeline.result import Run
from surgery.pipeline.runner import Result
from surgery.report.findings import show_findings, tally_of, wait_for_consent
from surgery.report.terminal import Row, counted, is_verbose, say, show_table
from surgery.verification.verdict import Verdict

CONDITION_ADVICE = "the result is safe to use if that never happens to your inputs"
RANGE_ADVICE = "; where their range of values rules it out, say so with --range NAME=LO:HI"
SETTLED_BY_RANGES = re.compile(r"holds .*(outside|within|NaN|infinity)")
RUN_THE_TAIL = ", once your code runs its tail (--emit writes that code)"
ONLY_VERIFIED = "--require-verified accepts only `verified`"
STILL_REFUSED = "the target's importer will still refuse this model or get it wrong"
ANSWERS = {
    "verified": "it {works} in {}, and computes what the original did",
    "conditional": "it {works} in {}, except on the inputs named above",
    "approximate": "it {works} in {}, with the error measured above",
    "not verified": "it {imports} into {}, but its answers are not verified",
}
PREDICTED = {"works": "should work", "imports": "should import"}
SEEN = {"works": "works", "imports": "imports"}  # by a judge
VERDICT_STYLES = {
    "verified": "bold green",
    "conditional": "bold yellow",
    "approximate": "bold yellow",
    "not verified": "bold yellow",
    "differs": "bold red",
}


def show_outcome(run: Run) -> None:
    outcome = run.outcome
    for result in outcome.results:
        say((str(result.model), "bold"))
        if run.plan and not run.plan.repairs:
            lack = "no repair was made" if has_errors(result.findings) else "nothing to repair"
            say(f"  {lack}: the model is written as it was")
        else:
            show_table(_before_and_after(result), ("", "before", "after"))
        if result.asset_bytes:
            say(("  size: ", "cyan"), f"Unity imports it as about {size(result.asset_bytes)}")
        for line in result.growth:
            say(("  cost: ", "bold yellow"), line)
        if result.tail and result.after.ops.keys() <= {"Identity"}:
            say(
                ("  note: ", "cyan"),
                "all of this model is in the tail: the target computes nothing",
            )
        for note in result.notes:
            say(("  note: ", "cyan"), note)
        for footprint in result.footprints:
            for line in describe(footprint, outcome.settings.budget):
                say((f"  {footprint.file} takes ", "cyan"), line)
        show_verdict(result.verdict, indent="  ", has_ranges=bool(outcome.settings.ranges))
        show_findings(result.findings)
        say()
    if outcome.files:
        folder = outcome.files[0].parent
        say(f"wrote {', '.join(path.name for path in outcome.files)} in {folder}")


def show_answer(run: Run) -> None:
    """The last line: whether the result will work."""
    is_judged = run.plan and not run.recipe.target
    target = NO_TARGET.name if is_judged else one_line(run.recipe.target or "")
    status = run.verdict.status
    errors = errors_among(run.findings)
    if not run.outcome.files:
        why = "the result differs" if status == "differs" else ONLY_VERIFIED
        say((f"nothing was written, as {why}", "bold red"))
    elif errors and all(error.rule == OVER_BUDGET for error in errors):
        say(("it does not fit the budget", "bold red"))
    elif errors and all(error.rule in (OVER_BUDGET, UNCHECKED_BUDGET) for error in errors):
        say(("it is not known to fit the budget", "bold red"))
    elif errors:
        left = f"{counted(len(errors), 'error')} left"
        left += ", which --allow-inexact repairs" if run.plan and wait_for_consent(errors) else ""
        say((f"it will not work in {target}: {STILL_REFUSED} ({left})", "bold red"))
    elif any(accuracy.ruined for accuracy in run.verdict.accuracy):
        say(("it runs, but quantising has ruined its answers; do not ship it as it is", "bold red"))
    elif target:
        has_tail = any(result.tail for result in run.outcome.results)
        to_do = RUN_THE_TAIL if has_tail and not run.outcome.settings.emit else ""
        verbs = SEEN if run.verdict.judge else PREDICTED
        answer = ANSWERS[status].format(target, **verbs) + to_do
        remarks = [tally_of([found for found in run.findings if found.severity == "warning"])]
        remarks += ["its cost" for result in run.outcome.results if result.growth][:1]
        mind = " and ".join(filter(None, remarks))
        say((answer, VERDICT_STYLES[status]), mind and f"; see {mind} above")


def show_backups(backups: Sequence[Backup], *, stderr: bool = False) -> None:
    for backup in backups:
        why = "as it was in the way and may hold your work"
        moved = f"moved the earlier {backup.file} to {backup.moved_to.name}, {why}"
        say(("backup: ", "bold yellow"), moved, stderr=stderr)


def show_verdict(verdict: Verdict, indent: str = "", *, has_ranges: bool) -> None:
    for note in verdict.notes:
        say(indent, ("note: ", "cyan"), note)
    say(indent, (verdict.status, VERDICT_STYLES[verdict.status]), ": ", explain_verdict(verdict))
    for line in accuracy_remarks(verdict):
        say(indent, ("note: ", "cyan"), line)
    for line in accuracy_warnings(verdict):
        say(indent, (f"WARNING: {line}", "bold red"))
    if verdict.first_bad_step:
        say(indent, f"the first bad step is {verdict.first_bad_step}")
    if heading := conditions_heading(verdict):
        say(indent, heading)
    for condition in verdict.conditions:
        say(indent, "  - ", condition)
    if verdict.status == "conditional":
        say(indent, ("help: ", "cyan"), condition_advice(verdict, has_ranges=has_ranges))
    if is_verbose():
        for name, output in verdict.outputs.items():
            say(indent, f"  {name}: error {output.error:.1e}, tolerance {output.tolerance:.2g}")


def show_journals(source: Path, journals: Sequence[Journal]) -> None:
    for journal in journals:
        say((str(source), "bold"), journal.part and f", part {journal.part}")
        show_table(map(effect_cells, journal.effects), ("step", "nodes", "weights", "effect"))


def effect_cells(effect: Effect) -> tuple[str, ...]:
    nodes = dict.fromkeys(f"{count:,}" for count in effect.nodes)
    weights = dict.fromkeys(map(size, effect.weight_bytes))
    changes = "\n".join(effect.changes) or "no change in ops or interface"
    return effect.step, " -> ".join(nodes), " -> ".join(weights), changes


def run_as_json(source: Path, run: Run) -> dict[str, Any]:
    fields = {name: value for name, value in vars(run.outcome).items() if name != "settings"}
    return {"source": source, "succeeded": run.succeeded, **fields}


def accuracy_remarks(verdict: Verdict) -> Iterator[str]:
    for accuracy in verdict.accuracy:
        if accuracy.drowned:
            yield (
                f"in {listing(accuracy.drowned)}, small values share one scale with far larger "
                "ones. `cut` the model before they are joined or masked, and do that in your code"
            )
        elif accuracy.worst_layer:
            yield f"the layer that loses most is {accuracy.worst_layer}"
        if accuracy.made_up:
            yield "made-up inputs say little of the error on yours; pass some with --inputs"


def accuracy_warnings(verdict: Verdict) -> Iterator[str]:
    for accuracy in verdict.accuracy:
        if accuracy.ruined:
            yield f"with {accuracy.form}, the error in {listing(accuracy.ruined)} is ruinous"


def condition_advice(verdict: Verdict, *, has_ranges: bool) -> str:
    range_helps = not has_ranges and any(map(SETTLED_BY_RANGES.search, verdict.conditions))
    return CONDITION_ADVICE + (RANGE_ADVICE if range_helps else "")


def conditions_heading(verdict: Verdict) -> str:
    """A `conditional` verdict needs none, as its explanation leads up to them."""
    if verdict.conditions and verdict.status != "conditional":
        return "apart from that, the result is known to be wrong on some inputs:"
    return ""


def explain_verdict(verdict: Verdict) -> str:
    runs = f"{sum(map(len, [*verdict.cases, *verdict.edge_cases]))} runs"
    if verdict.status == "conditional":
        return f"it agrees with the original in {runs}, but is known to be wrong on some inputs:"
    if verdict.reason:
        return verdict.reason
    name, worst = max(verdict.outputs.items(), key=lambda entry: entry[1].error)
    if not worst.error:
        return f"equal to the original in {runs}"
    allowed = f"tolerance {worst.tolerance:.2g}"
    return f"the largest error in {runs} is {worst.error:.1e}, in {name} ({allowed})"


def _before_and_after(result: Result) -> Iterator[Row]:
    before, after = result.before, result.after
    yield "nodes", f"{before.cost.nodes:,}", f"{after.cost.nodes:,}"
    yield "weights", size(before.cost.weight_bytes), size(after.cost.weight_bytes)
    if before.cost.multiply_adds or after.cost.multiply_adds:
        yield "multiply-adds", f"{before.cost.multiply_adds:,}", f"{after.cost.multiply_adds:,}"
    gone = [op for op in before.ops if op not in after.ops]
    new = [op for op in after.ops if op not in before.ops]
    yield "op types", str(len(before.ops)), str(len(after.ops))
    if gone:
        yield "ops gone", listing(gone), ""
    if new:
        yield "ops new", "", listing(new)
    yield "inputs", _ports(before.inputs, after.inputs), _ports(after.inputs, before.inputs)
    yield "outputs", _ports(before.outputs, after.outputs), _ports(after.outputs, before.outputs)
    if tail := result.tail:
        yield "tail inputs", "", _ports(tail.inputs, before.inputs)
        yield "tail outputs", "", _ports(tail.outputs, before.outputs)


def _ports(ports: Sequence[Port], others: Sequence[Port]) -> Text:
    """Ports that did not change are dimmed."""
    unchanged = set(map(str, others))
    return Text("\n").join(Text(str(p), "dim" if str(p) in unchanged else "") for p in ports)
