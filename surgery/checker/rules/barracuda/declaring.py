"""How Barracuda's rules are declared."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from surgery.checker import Target
from surgery.checker.findings import Finding, Fix, Phase, Severity
from surgery.checker.remedies import GIVE_SIZES, first_of
from surgery.checker.rule import rule
from surgery.checker.rules.barracuda.model.reading import Reading, reading_of
from surgery.checker.rules.barracuda.rebuild import must_rebuild, rebuild
from surgery.core.program import Program

BarracudaRule: TypeAlias = Callable[[Reading], Iterable[Finding]]

HELP = f"{GIVE_SIZES}, or leave out what needs the node with --keep NAME"


def barracuda_rule(
    name: str, *, severity: Severity = "error", errors: Sequence[str] = ()
) -> Callable[[BarracudaRule], BarracudaRule]:
    """Register a rule that looks at a `Reading`. `rebuild` stands behind each error's fix."""

    def register(function: BarracudaRule) -> BarracudaRule:
        def run(program: Program, target: Target) -> Iterator[Finding]:
            for finding in function(reading_of(program, target)):
                yield _with_rebuild(finding, program, target) if severity == "error" else finding

        run.__doc__ = function.__doc__
        rule(name, severity=severity, errors=errors)(run)
        return function

    return register


def _with_rebuild(finding: Finding, program: Program, target: Target) -> Finding:
    own = finding.fix if isinstance(finding.fix, Fix | None) else Fix(finding.fix)
    fixes = [own, rebuild(program, target)]
    # Where the graph is rebuilt anyway, a small repair in front of that is mostly wasted.
    small = own and own.phase == Phase.QUIRKS and own.safety == "exact"
    if small and must_rebuild(program, target):
        fixes.reverse()
    return replace(finding, fix=first_of(*fixes), help=finding.help or HELP)
