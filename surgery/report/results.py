"""What `apply` and `verify` print."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text

from surgery.core.base.errors import listing
from surgery.core.program import Port
from surgery.pipeline.backups import Backup
from surgery.pipeline.journal import Effect, Journal
from surgery.pipeline.result import Run
from surgery.pipeline.runner import Outcome, Result
from surgery.report.findings import show_findings
from surgery.report.terminal import Row, is_verbose, say, show_table, size
from surgery.verification.verdict import Verdict

CONDITION_ADVICE = (
    "the result is safe to use if that never happens to your inputs; where their range of values "
    "rules it out, say so with --range NAME=LO:HI"
)
VERDICT_STYLES = {
    "verified": "bold green",
    "conditional": "bold yellow",
    "not verified": "bold yellow",
    "differs": "bold red",
}


def show_outcome(outcome: Outcome) -> None:
    for result in outcome.results:
        say((str(result.model), "bold"))
        show_table(_before_and_after(result), ("", "before", "after"))
        for note in result.notes:
            say(("  note: ", "cyan"), note)
        show_verdict(result.verdict, indent="  ")
        show_findings(result.findings)
        say()
    if outcome.files:
        folder = outcome.files[0].parent
        say(f"wrote {', '.join(path.name for path in outcome.files)} in {folder}")
    else:
        differs = any(result.verdict.status == "differs" for result in outcome.results)
        why = "" if differs else ", as --require-verified accepts only `verified`"
        say((f"nothing was written{why}", "bold red"))
    if outcome.files and not outcome.succeeded:
        say(("the target's importer will still refuse this model or get it wrong", "bold red"))


def show_backups(backups: Sequence[Backup], *, stderr: bool = False) -> None:
    for backup in backups:
        why = "as it was in the way and may hold your work"
        moved = f"moved the earlier {backup.file} to {backup.moved_to.name}, {why}"
        say(("backup: ", "bold yellow"), moved, stderr=stderr)


def show_verdict(verdict: Verdict, indent: str = "") -> None:
    for note in verdict.notes:
        say(indent, ("note: ", "cyan"), note)
    say(indent, (verdict.status, VERDICT_STYLES[verdict.status]), ": ", explain_verdict(verdict))
    if verdict.first_bad_step:
        say(indent, f"the first bad step is {verdict.first_bad_step}")
    if heading := conditions_heading(verdict):
        say(indent, heading)
    for condition in verdict.conditions:
        say(indent, "  - ", condition)
    if verdict.status == "conditional":
        say(indent, ("help: ", "cyan"), CONDITION_ADVICE)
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
    return {"source": source, "succeeded": run.succeeded, **vars(run.outcome)}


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
