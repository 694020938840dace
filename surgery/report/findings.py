"""What `check` and `fix` print about findings."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from surgery.checker import Diagnostic, Fix
from surgery.core.base.errors import listing
from surgery.core.base.text import one_line
from surgery.pipeline.planner import Plan
from surgery.report.terminal import counted, say

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
MOST_ALIKE_SHOWN = 3


def show_check(file: object, target: str, findings: Sequence[Diagnostic]) -> None:
    say((one_line(str(file)), "bold"), f" for {one_line(target)}")
    show_findings(findings)
    counts = Counter(found.severity for found in findings)
    tally = ", ".join(counted(n, severity) for severity, n in counts.items())
    fixable = len([found for found in findings if found.fix and not _consent(found.fix)])
    advice = f"; `surgery fix` has a repair for {fixable}" if fixable else ""
    say("  ", (tally, "bold") if findings else ("no problems found", "bold green"), advice)


def show_findings(findings: Sequence[Diagnostic]) -> None:
    """Findings that differ in their node alone share their advice."""
    groups: dict[tuple[str, ...], list[Diagnostic]] = defaultdict(list)
    for found in findings:
        groups[found.severity, found.rule, found.importer_error, _advice(found)].append(found)
    for (severity, rule, importer_error, advice), alike in groups.items():
        for found in alike[:MOST_ALIKE_SHOWN]:
            say("  ", (f"{severity}[{rule}]", STYLES[severity]), " ", one_line(found.message))
        if rest := alike[MOST_ALIKE_SHOWN:]:
            names = one_line(listing(found.node for found in rest))
            say(f"    and {len(rest)} more: {names}")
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


def _consent(fix: Fix) -> str:
    """Why `surgery fix` would not make this repair unasked, if it would not."""
    if fix.optional:
        return "optional"
    return "needs --allow-inexact" if fix.safety == "inexact" else ""


def _advice(found: Diagnostic) -> str:
    fix = found.fix
    if fix is None:
        return found.help
    remarks = "; ".join(filter(None, [_consent(fix), fix.effect]))
    return f"{fix} ({remarks})" if remarks else str(fix)
