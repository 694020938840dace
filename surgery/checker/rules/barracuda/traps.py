"""How Barracuda's rules are declared."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from surgery.checker.findings import Finding, Fix, Phase, Severity
from surgery.checker.remedies import GIVE_SIZES, first_of
from surgery.checker.rule import rule
from surgery.checker.rules.barracuda.model.reading import Reading, reading_of
from surgery.checker.rules.barracuda.rebuild import must_rebuild, rebuild
from surgery.checker.target import Target
from surgery.core.contract.steps import Transform
from surgery.core.graph import Node
from surgery.core.program import Program

Trap: TypeAlias = Callable[[Reading], Iterable[Finding]]

HELP = f"{GIVE_SIZES}, or leave out what needs the node with --keep NAME"


def trap(
    name: str, *, severity: Severity = "error", errors: Sequence[str] = ()
) -> Callable[[Trap], Trap]:
    """Register a rule that looks at a `Reading`. `rebuild` stands behind each error's fix."""

    def register(function: Trap) -> Trap:
        def run(program: Program, target: Target) -> Iterator[Finding]:
            reading = reading_of(program, target)
            for finding in function(reading):
                yield _backed(finding, reading) if severity == "error" else finding

        run.__doc__ = function.__doc__
        rule(name, severity=severity, errors=errors)(run)
        return function

    return register


def on(step: Callable[..., Transform], node: Node) -> Fix:
    return Fix(step(nodes=(node.name,)))


def _backed(finding: Finding, reading: Reading) -> Finding:
    own = finding.fix if isinstance(finding.fix, Fix | None) else Fix(finding.fix)
    fixes = [own, rebuild(reading)]
    # Where the graph is rebuilt anyway, a small repair in front of that is mostly wasted.
    if own and own.phase == Phase.QUIRKS and own.safety == "exact" and must_rebuild(reading):
        fixes.reverse()
    return replace(finding, fix=first_of(*fixes), help=finding.help or HELP)
