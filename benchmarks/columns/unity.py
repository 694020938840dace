"""`fix` for each of Unity's importers, judged by our own `check`, and its recipe run again."""

from pathlib import Path

from benchmarks.columns import Model
from surgery.checker import load_target
from surgery.pipeline.fixing import fix_model
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.pipeline.user_steps import chosen_steps
from surgery.recipe import load_recipe

TARGETS = ("sentis-2.4", "sentis-2.1", "barracuda-3.0", "barracuda-1.0")


def run(model: Model, out: Path) -> str:
    cells = [_fix(model, target, out / target) for target in TARGETS]
    failed = any(cell.isupper() for cell in cells)
    return "FAILED: " * failed + " / ".join(cells)


def _fix(model: Model, target: str, out: Path) -> str:
    first = chosen_steps((), {}, {}, model.pins)
    fixed = fix_model(model.path, load_target(target), out, Settings(model.samples), first)
    (result,) = fixed.outcome.results
    if result.verdict.status == "differs":
        return "DIFFERS"
    recipe = load_recipe(result.model.with_suffix(".recipe.yaml"))
    (again,) = apply_recipe(recipe, model.path, out / "again", Settings(verify=False)).results
    if again.model.read_bytes() != result.model.read_bytes():
        return "NOT REPEATABLE"
    if not fixed.succeeded:
        return next(found.rule for found in fixed.remaining if found.severity == "error")
    return f"{result.verdict.status} in {len(fixed.plan.steps)}"
