"""The one place where steps run: for a recipe, a dry run, the planner and the proof alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from surgery.checker import Target
from surgery.core.analysis.soundness import require_known_ops, require_well_formed
from surgery.core.base.errors import located
from surgery.core.contract.changes import Change
from surgery.core.contract.ranges import for_input
from surgery.core.contract.steps import Step
from surgery.core.program import Port, Program
from surgery.core.values.bounds import Bounds
from surgery.core.values.conditions import Condition
from surgery.pipeline.guard import guard_step
from surgery.pipeline.journal import Journal
from surgery.readers.source import Source
from surgery.recipe import Recipe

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
    journal: Journal | None = None  # kept only on request, as it costs a summary a step

    def __post_init__(self) -> None:
        if not self.steps:
            for name, bounds in self.ranges.items():
                with located("--range"):
                    tensor = self.program.find_input(name)
                    self.program.ranges[tensor.name] = for_input(bounds, Port.of(tensor))
            self.ranges_after = (dict(self.program.ranges),)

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
            if self.journal:
                self.journal = self.journal.with_step(step.name, self.program)

    def run_recipe(self, recipe: Recipe, progress: Progress) -> Iterator[tuple[str, "History"]]:
        """Each part's name and finished history, one at a time."""
        self.run(recipe.steps, progress)
        for part, steps in (recipe.parts or {"": ()}).items():
            own = replace(self, program=self.program.copy()) if len(recipe.parts) > 1 else self
            own.run(steps, progress)
            with located(self.source.path):
                require_known_ops(own.program)
            if own.journal:
                own.journal = own.journal.finished(part, own.program)
            yield part, own

    def replayed(self, count: int) -> Program:
        """The program as it was after the first `count` steps."""
        earlier = History(self.source, self.source.load(), self.target, ranges=self.ranges)
        earlier.run(self.steps[:count])
        return earlier.program


def _take_conditions(program: Program) -> tuple[Condition, ...]:
    declared = tuple(condition for half in program.halves for condition in half.conditions)
    for half in program.halves:
        half.conditions = []
    return declared
