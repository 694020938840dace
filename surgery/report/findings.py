"""What `check` and `fix` print about findings."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from surgery.checker import Diagnostic
from surgery.checker.findings import errors_among, has_errors
from surgery.core.base.text import one_line
from surgery.pipeline.budgets import UNCHECKED_BUDGET
from surgery.pipeline.fixing import Prognosis
from surgery.pipeline.planning.plan import Plan
from surgery.report.terminal import counted, is_verbose, say

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
MOST_ALIKE_SHOWN = {"error": 3, "warning": 1, "note": 1}


def show_check(file: object, target: str, prognosis: Prognosis, *, all_rules: bool) -> None:
    say((one_line(str(file)), "bold"), f" for {one_line(target)}")
    show_findings(prognosis.findings)
    if prognosis.files:
        say(f"  wrote {', '.join(map(str, prognosis.files))}")
    hearing = prognosis.hearing
    if hearing and not hearing.finding:
        say("  ", ("note: ", "cyan"), one_line(hearing.sentence()))
    tally = tally_of(prognosis.findings) or "no problems found"
    if {error.rule for error in errors_among(prognosis.findings)} == {UNCHECKED_BUDGET}:
        say("  ", (tally, "bold red"), ": it is not known to fit the budget")
    elif has_errors(prognosis.findings):
        answer = f"it will not work in {one_line(target)} as it is, and {_outlook(prognosis)}"
        say("  ", (tally, "bold red"), f": {answer}")
    elif all_rules:
        say("  ", (tally, "bold green"), f": it should work in {one_line(target)} as it is")
    else:
        say("  ", (tally, "bold green"), " by the chosen rules")


def tally_of(findings: Sequence[Diagnostic]) -> str:
    """A warning or a note that repeats counts once."""
    counts: Counter[str] = Counter(found.severity for found in errors_among(findings))
    counts.update(severity for severity, *_ in _grouped(findings) if severity != "error")
    return ", ".join(counted(n, severity) for severity, n in counts.items())


def show_findings(findings: Sequence[Diagnostic]) -> None:
    for (severity, rule, importer_error, advice), alike in _grouped(findings).items():
        shown = len(alike) if is_verbose() else MOST_ALIKE_SHOWN[severity]
        for found in alike[:shown]:
            say("  ", (f"{severity}[{rule}]", STYLES[severity]), " ", one_line(found.message))
        if rest := alike[shown:]:
            say((f"    and {len(rest)} more like it; --verbose lists them", "dim"))
        if importer_error:
            say(("    importer: ", "dim"), one_line(importer_error))
        if advice:
            say(("    fix: " if alike[0].fix else "    help: ", "cyan"), one_line(advice))


def show_plan(plan: Plan) -> None:
    for repair in plan.repairs:
        counts = Counter(found.rule for found in repair.findings)
        reasons = ", ".join(rule if n == 1 else f"{rule} x{n}" for rule, n in counts.items())
        say((str(repair.fix), "bold"), (f"  for {reasons or 'your options'}", "dim"))
        if repair.fix.effect:
            say(("  changes: ", "yellow"), one_line(repair.fix.effect))


def show_annotations(findings: Sequence[Diagnostic]) -> None:
    """GitHub Actions' workflow commands."""
    for found in findings:
        label = "Fix" if found.fix else "Help"
        advice = f". {label}: {_advice(found)}" if _advice(found) else ""
        place = f"file={_property(found.file)},title={_property(found.rule)}"
        print(f"::{GITHUB_LEVELS[found.severity]} {place}::{_data(found.full_message + advice)}")


def _data(text: str) -> str:
    return one_line(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _grouped(findings: Sequence[Diagnostic]) -> dict[tuple[str, ...], list[Diagnostic]]:
    """Findings that differ in their node alone share their advice."""
    groups: dict[tuple[str, ...], list[Diagnostic]] = defaultdict(list)
    for found in findings:
        groups[found.severity, found.rule, found.importer_error, _advice(found)].append(found)
    return groups


def wait_for_consent(errors: Sequence[Diagnostic]) -> bool:
    return all(error.fix and error.fix.safety == "inexact" for error in errors)


def _outlook(prognosis: Prognosis) -> str:
    left = prognosis.errors_after_fix
    if left is None:
        return "has to be built anew"
    if not left and prognosis.hearing and prognosis.hearing.finding:
        return "`surgery fix` may repair that"
    if not left:
        return "`surgery fix` repairs that"
    if wait_for_consent(left):
        return "`surgery fix` needs --allow-inexact to repair that"
    return f"`surgery fix` alone would leave {counted(len(left), 'error')}"


def _advice(found: Diagnostic) -> str:
    fix = found.fix
    if fix is None:
        return found.help
    remarks = "; ".join(filter(None, [fix.consent, fix.effect]))
    return f"{fix} ({remarks})" if remarks else str(fix)
