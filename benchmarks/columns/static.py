"""Pin, fix shapes, fold and simplify, at the shapes of the model's sample."""

from pathlib import Path

import onnx

from benchmarks.columns import Model
from surgery.core.contract.steps import Step
from surgery.core.graph.randomness import RANDOM_OPS
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify

DYNAMIC_OPS = {"Compress", "Loop", "NonMaxSuppression", "NonZero", "Scan"}


def run(model: Model, out: Path) -> str:
    recipe = Recipe(tuple(map(Step, (*model.static_steps(), FoldConstants(), Simplify()))))
    (result,) = apply_recipe(recipe, model.path, out, Settings(model.samples)).results
    before, after, verdict = result.before, result.after, result.verdict
    if verdict.status != "verified":
        return f"FAILED: {verdict.status}: {verdict.reason} {verdict.first_bad_step}"
    onnx.checker.check_model(result.model, full_check=True)
    if any(before.ops.get(op) != after.ops.get(op) for op in RANDOM_OPS):
        return "FAILED: random nodes changed"
    if any("." in op for op in after.ops):
        return "FAILED: a vendor op is left"
    shapes = after.ops.get("Shape", 0)
    if shapes and not DYNAMIC_OPS & after.ops.keys():
        return "FAILED: a Shape is left"
    skipped = [note for note in result.notes if "skipped" in note]
    remarks = "".join(f", {text}" for text in [f"{shapes} Shape"] * bool(shapes) + skipped)
    return f"verified {before.cost.nodes} > {after.cost.nodes}{remarks}"
