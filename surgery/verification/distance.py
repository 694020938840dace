"""How far apart two unrelated models' outputs are, where they take the same inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgery.core.base.errors import NativeError, listing
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Chain
from surgery.core.graph import Array, Tensor, upstream
from surgery.core.program import Program
from surgery.verification.cases import CaseFinder
from surgery.verification.comparison import Expectation, UsualSize, compare, worst
from surgery.verification.executor import Executor
from surgery.verification.samples import read_samples
from surgery.verification.sampling import FLAVOURS
from surgery.verification.tolerance import Tolerance, Tolerances


@dataclass(frozen=True)
class Distance:
    error: float  # the largest, as a share of the output's largest value
    within_tolerance: bool
    problem: str


@dataclass(frozen=True)
class Distances:
    outputs: dict[str, Distance] = field(default_factory=dict)
    runs: int = 0
    reason: str = ""  # why nothing was compared


def measure_distances(
    first: Path, second: Path, samples: Sequence[Path], relative: float | None
) -> Distances:
    with Executor(Bundle(first), strict=False) as a, Executor(Bundle(second), strict=False) as b:
        given = read_samples(a.program, samples)
        theirs = {tensor.name for tensor in b.program.outputs}
        shared = [tensor.name for tensor in a.program.outputs if tensor.name in theirs]
        if not shared:
            return Distances(reason="no output has the same name in both")
        if clashes := _clashing_inputs(a.program, b.program, shared):
            return Distances(reason=f"they differ in the inputs {listing(clashes)}")
        loose, tight = sorted((a, b), key=lambda model: -_freedom(model.program))
        finder = CaseFinder(loose, Chain(()), tight)
        finder.wanted = shared
        for label, sample in given.items():
            finder.add_sample(label, sample)
        for index, flavour in enumerate(FLAVOURS):
            finder.add_made_up(index, flavour)
        if not finder.cases:
            return Distances(reason=f"{loose.bundle.model.name} fails on {finder.first_failure}")
        try:
            actual = [call for case in finder.cases for call in tight(case.feeds, shared)]
        except NativeError as error:
            return Distances(reason=f"{tight.bundle.model.name} fails ({error.message})")
        expected = [call for case in finder.cases for call in case.expected]
        firsts, seconds = (expected, actual) if loose is a else (actual, expected)
        tolerances = Tolerances((a.program, b.program), relative)
        outputs = {
            name: _distance(
                [call[name] for call in firsts],
                [call[name] for call in seconds],
                tolerances(name),
            )
            for name in shared
        }
        return Distances(outputs, len(expected))


def _distance(firsts: list[Array], seconds: list[Array], tolerance: Tolerance) -> Distance:
    known = Expectation(UsualSize(firsts))
    found = worst(compare(a, b, tolerance, known) for a, b in zip(firsts, seconds, strict=True))
    return Distance(found.error, not found.problem, found.problem)


def _clashing_inputs(a: Program, b: Program, outputs: Sequence[str]) -> list[str]:
    """Of the inputs that these outputs need, those that no one value could feed to both."""
    ours, theirs = ({tensor.name: tensor for tensor in side.inputs} for side in (a, b))
    needed: set[str] = set()
    for side in (a, b):
        _, reached = upstream(map(side.find_output, outputs))
        needed |= {tensor.name for tensor in side.inputs if tensor in reached}
    both = ours.keys() & theirs.keys()
    return sorted((needed - both) | {name for name in both if not _agree(ours[name], theirs[name])})


def _agree(a: Tensor, b: Tensor) -> bool:
    if a.dtype != b.dtype or a.shape is None or b.shape is None:
        return a.dtype == b.dtype
    dims = zip(a.shape, b.shape, strict=False)
    fixed = ((x, y) for x, y in dims if isinstance(x, int) and isinstance(y, int))
    return a.rank == b.rank and all(x == y for x, y in fixed)


def _freedom(program: Program) -> int:
    """How many of the inputs' sizes are free. An input with no shape counts as one."""
    dims = [dim for tensor in program.inputs for dim in tensor.shape or ("unknown",)]
    return len([dim for dim in dims if isinstance(dim, str)])
