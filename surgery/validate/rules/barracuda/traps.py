"""How Barracuda's rules are declared."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.core.steps import Transform
from surgery.validate.findings import Finding, Fix, Phase
from surgery.validate.remedies import GIVE_SIZES, first_of
from surgery.validate.rule import rule
from surgery.validate.rules.barracuda.model.reading import Reading, reading_of
from surgery.validate.rules.barracuda.rebuild import must_rebuild, rebuild
from surgery.validate.target import Target

Trap: TypeAlias = Callable[[Reading], Iterable[Finding]]

HELP = f"{GIVE_SIZES}, or leave out what needs the node with --keep NAME"


def trap(name: str, *, errors: Sequence[str] = ()) -> Callable[[Trap], Trap]:
    """Register a rule that looks at a `Reading`. `rebuild` stands behind each of its fixes."""

    def register(function: Trap) -> Trap:
        def run(program: Program, target: Target) -> Iterator[Finding]:
            reading = reading_of(program, target)
            for finding in function(reading):
                yield replace(finding, fix=_fixes(finding, reading), help=finding.help or HELP)

        run.__doc__ = function.__doc__
        rule(name, errors=errors)(run)
        return function

    return register


def on(step: Callable[..., Transform], node: Node) -> Fix:
    return Fix(step(nodes=(node.name,)))


def _fixes(finding: Finding, reading: Reading) -> Fix | None:
    own = finding.fix if isinstance(finding.fix, Fix | None) else Fix(finding.fix)
    if finding.severity == "warning":
        return own
    # Where the graph is rebuilt anyway, a small repair in front of that is mostly wasted.
    if own and own.phase == Phase.QUIRKS and own.safety == "exact" and must_rebuild(reading):
        return first_of(rebuild(reading), own)
    return first_of(own, rebuild(reading))
