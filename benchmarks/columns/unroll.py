"""Unroll each recurrent model at the shapes of its sample."""

from pathlib import Path

from benchmarks.columns import Model
from surgery.core.contract.steps import Step
from surgery.core.files.load import load
from surgery.core.graph.ops import LOOPS, RECURRENT_LAYERS
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe
from surgery.transforms.recurrent.analysis.recurrences import find_recurrences
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent


def run(model: Model, out: Path) -> str:
    program = load(model.path)
    if not any(find_recurrences(graph, program.opset) for graph in program.graph.graphs()):
        return ""
    recipe = Recipe(tuple(map(Step, (*model.static_steps(), UnrollRecurrent()))))
    (result,) = apply_recipe(recipe, model.path, out, Settings(model.samples)).results
    if result.verdict.status != "verified":
        return f"FAILED: {result.verdict.status}: {result.verdict.reason}"
    if left := result.after.ops.keys() & {*RECURRENT_LAYERS, *LOOPS, "If"}:
        return f"FAILED: {', '.join(sorted(left))} is left"
    return f"verified {result.before.cost.nodes} > {result.after.cost.nodes}"
