"""The one place where steps run: for a recipe, a dry run, the planner and the proof alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from surgery.checker import Target
from surgery.core.analysis.soundness import require_known_ops, require_well_formed
from surgery.core.base.errors import located
from surgery.core.contract.changes import Change
from surgery.core.contract.steps import Step
from surgery.core.program import Program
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
    journal: Journal | None = None  # kept only on request, as it costs a summary a step

    @classmethod
    def start(cls, source: Source, target: Target | None, *, journal: bool = False) -> "History":
        program = source.load()
        with located(source.path):
            require_well_formed(program)
        return cls(source, program, target, journal=Journal.start(program) if journal else None)

    def run(self, steps: Sequence[Step], progress: Progress = no_progress) -> None:
        """After a refusal the program may be half edited: replay the steps before it."""
        recipe = (*self.steps, *steps)
        for step in (guard_step(step, self.target, recipe) for step in steps):
            progress(step.name)
            self.changes += (step.run(self.program),)
            self.steps += (step,)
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
        earlier = History(self.source, self.source.load(), self.target)
        earlier.run(self.steps[:count])
        return earlier.program
