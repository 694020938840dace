"""`fix` from end to end: plan a recipe, run it like any other, and check what was written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.core.load import load
from surgery.core.steps import Transform
from surgery.planner import Plan, plan
from surgery.recipe import Recipe
from surgery.runner import Outcome, Settings, apply_recipe
from surgery.validate import Diagnostic, Target, check_file
from surgery.verify.samples import read_sample


@dataclass(frozen=True)
class Fixed:
    plan: Plan
    outcome: Outcome
    remaining: list[Diagnostic]

    @property
    def succeeded(self) -> bool:
        return self.outcome.succeeded and all(d.severity != "error" for d in self.remaining)


def fix_model(
    source: Path,
    target: Target,
    out: Path,
    settings: Settings,
    first: Sequence[Transform] = (),
    *,
    allow_inexact: bool = False,
) -> Fixed:
    """`first` are the user's own choices, such as the outputs to keep."""
    target = replace(target, sample_shapes=_sample_shapes(source, settings.samples))
    planned = plan(source, target, first, allow_inexact=allow_inexact, progress=settings.progress)
    outcome = apply_recipe(Recipe(planned.steps, target=target.name), source, out, settings)
    if not outcome.succeeded:
        return Fixed(planned, outcome, planned.remaining)
    explained = {(d.rule, d.message): d for d in planned.remaining}
    written = check_file(outcome.results[0].model, target)
    remaining = [replace(explained.get((d.rule, d.message), d), file=d.file) for d in written]
    return Fixed(planned, outcome, remaining)


def _sample_shapes(source: Path, samples: Sequence[Path]) -> dict[str, tuple[int, ...]]:
    """Where samples disagree, the first decides."""
    if not samples:
        return {}
    original = load(source)
    arrays = (read_sample(path, original) for path in reversed(samples))
    return {name: value.shape for sample in arrays for name, value in sample.items()}
