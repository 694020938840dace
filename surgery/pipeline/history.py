"""The one place where steps run: for a recipe, a dry run, the planner and the proof alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from surgery.checker import Target
from surgery.core.analysis.soundness import require_known_ops, require_well_formed
from surgery.core.base.errors import SurgeryError, located
from surgery.core.contract.changes import Change
from surgery.core.contract.ranges import for_input
from surgery.core.contract.steps import Step
from surgery.core.program import Port, Program
from surgery.core.values.bounds import ANYTHING, Bounds
from surgery.core.values.conditions import Condition
from surgery.core.values.missing import guarded_inputs
from surgery.pipeline.costs import Burden, Rise
from surgery.pipeline.guard import guard_step
from surgery.pipeline.journal import Journal
from surgery.readers.source import Source
from surgery.recipe import Recipe
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.lower.decompose import why_it_stays
from surgery.transforms.optimise.fold_constants import FoldConstants

Progress: TypeAlias = Callable[[str], None]


def no_progress(_: str) -> None:
    """Unlike a lambda, this can be sent to another process."""


@dataclass
class History:
    """A program, the steps that made it from its source, and the change that each declared."""

    source: Source
    program: Program
    target: Target | None = None
    steps: tuple[Step, ...] = ()
    changes: tuple[Change | None, ...] = ()
    ranges: Mapping[str, Bounds] = field(default_factory=dict)  # of the source's inputs
    ranges_after: tuple[Mapping[str, Bounds], ...] = ()  # no step, then each step
    conditions: tuple[tuple[Condition, ...], ...] = ()  # of each step
    burdens: tuple[Burden, ...] = ()  # no step, then each step
    journal: Journal | None = None  # kept only on request, as it costs a summary a step

    def __post_init__(self) -> None:
        if not self.steps:
            self.program.ranges |= dict.fromkeys(guarded_inputs(self.program.graph), ANYTHING)
            for name, bounds in self.ranges.items():
                with located("--range"):
                    tensor = self.program.find_input(name)
                    self.program.ranges[tensor.name] = for_input(bounds, Port.of(tensor))
            self.ranges_after = (dict(self.program.ranges),)
            self.burdens = (Burden.of(self.program),)

    @classmethod
    def start(
        cls,
        source: Source,
        target: Target | None,
        ranges: Mapping[str, Bounds],
        *,
        journal: bool = False,
    ) -> "History":
        program = source.load()
        with located(source.path):
            require_well_formed(program)
        started = Journal.start(program) if journal else None
        return cls(source, program, target, ranges=ranges, journal=started)

    @property
    def all_conditions(self) -> list[Condition]:
        return [condition for declared in self.conditions for condition in declared]

    def run(self, steps: Sequence[Step], progress: Progress = no_progress) -> None:
        """After a refusal the program may be half edited: replay the steps before it."""
        recipe = (*self.steps, *steps)
        for step in (guard_step(step, self.target, recipe) for step in steps):
            progress(step.name)
            self.changes += (step.run(self.program),)
            self.steps += (step,)
            self.ranges_after += (dict(self.program.ranges),)
            self.conditions += (_take_conditions(self.program),)
            self.burdens += (Burden.of(self.program),)
            if self.journal:
                self.journal = self.journal.with_step(step.name, self.program)

    def run_recipe(self, recipe: Recipe, progress: Progress) -> Iterator[tuple[str, "History"]]:
        """Each part's name and finished history, one at a time."""
        self.run(recipe.steps, progress)
        for part, steps in (recipe.parts or {"": ()}).items():
            own = self.fork() if len(recipe.parts) > 1 else self
            own.run(steps, progress)
            with located(self.source.path):
                require_known_ops(own.program, why_it_stays)
            if own.journal:
                own.journal = own.journal.finished(part, own.program)
            yield part, own

    def fork(self) -> "History":
        return replace(self, program=self.program.copy())

    @property
    def rises(self) -> list[Rise]:
        """Of the steps that can add work. Fixing a size only shows the work that was there."""
        steps = zip(self.steps, self.burdens, self.burdens[1:], strict=False)
        return [Rise(step.name, *both) for step, *both in steps if not _settles_sizes(step)]

    def original_burden(self) -> Burden:
        """With the sizes that the steps have fixed or folded since, to compare with the result."""
        first, last = self.burdens[0], self.burdens[-1]
        if last.multiply_adds <= first.multiply_adds:
            return first
        program = self.source.load()
        for step in (*filter(_settles_sizes, self.steps), Step(FoldConstants())):
            with suppress(SurgeryError):  # it may name what another step has made
                step.run(program)
        work = max(Burden.of(program).multiply_adds, first.multiply_adds)
        return first._replace(multiply_adds=work)

    def replayed(self, count: int) -> Program:
        """The program as it was after the first `count` steps."""
        earlier = History(self.source, self.source.load(), self.target, ranges=self.ranges)
        earlier.run(self.steps[:count])
        return earlier.program


def _settles_sizes(step: Step) -> bool:
    return isinstance(step.transform, FixShapes | PinInputs)


def _take_conditions(program: Program) -> tuple[Condition, ...]:
    declared = tuple(condition for half in program.halves for condition in half.conditions)
    for half in program.halves:
        half.conditions = []
    return declared
