"""`set_opset` to 9, 11 and 17, on the model as it came."""

from pathlib import Path

import onnx

from benchmarks.columns import Model
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe
from surgery.transforms.lower.set_opset import SetOpset

VERSIONS = (9, 11, 17)


def run(model: Model, out: Path) -> str:
    outcomes = {version: _convert(model, version, out / str(version)) for version in VERSIONS}
    cell = ", ".join(f"{version} {outcome}" for version, outcome in outcomes.items())
    return cell if set(outcomes.values()) <= {"verified", "refused"} else f"FAILED: {cell}"


def _convert(model: Model, version: int, out: Path) -> str:
    recipe = Recipe((Step(SetOpset(version)),))
    try:
        (result,) = apply_recipe(recipe, model.path, out, Settings(model.samples)).results
    except SurgeryError as error:
        return "refused" if "cannot express" in error.message else error.message
    if result.verdict.status != "verified":
        return f"{result.verdict.status}: {result.verdict.reason}"
    onnx.checker.check_model(result.model, full_check=True)
    return "verified"
