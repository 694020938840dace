"""What `check` and `fix` print."""

from collections import Counter
from collections.abc import Sequence

from surgery.report.terminal import say
from surgery.validate import Diagnostic

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}


def show_findings(findings: Sequence[Diagnostic]) -> None:
    for found in findings:
        say((f"{found.severity}[{found.rule}]", STYLES[found.severity]), " ", found.message)
        if found.importer_error:
            say(("  importer: ", "dim"), found.importer_error)
        if found.fix:
            say(("  fix: ", "green"), str(found.fix))
        elif found.help:
            say(("  help: ", "cyan"), found.help)
    counts = Counter(found.severity for found in findings)
    say(", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items()) or "no problems")
