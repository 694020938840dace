"""One generated model under one generated recipe, judged without our verifier.

Random nodes carry seeds, so two fresh sessions draw alike unless a draw was frozen or merged.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import onnx
import yaml

from surgery.core.base.errors import SurgeryError
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import load_recipe
from tests.robustness.graphs import GraphMaker
from tests.support import dims, names, run_onnx

PLAIN_STEPS = ["fold_constants", "simplify", "simplify", "unroll_recurrent", "split_tail"]


@dataclass
class Plan:
    """A recipe, and our own account of what it does to the interface."""

    outputs: dict  # each kept output's first name, and its name now
    steps: list = field(default_factory=list)
    batch: int | None = None
    mode: int | None = None


def make_plan(maker, model):
    plan = Plan({name: name for name in names(model.graph.output)})
    for _ in range(maker.rng.integers(1, 6)):
        output = maker.pick(plan.outputs)
        match maker.pick(["batch", "pin", "keep", "rename", "opset", "plain", "plain", "plain"]):
            case "batch" if plan.batch is None:
                plan.batch = maker.pick([1, 2])
                plan.steps.append({"fix_shapes": {"batch": plan.batch}})
            case "pin" if plan.mode is None:
                plan.mode = maker.pick([0, 1, 2])
                plan.steps.append({"pin_inputs": {"values": {"mode": plan.mode}}})
            case "keep":
                plan.outputs = {output: plan.outputs[output]}
                plan.steps.append({"keep_outputs": {"names": [plan.outputs[output]]}})
            case "rename":
                old, plan.outputs[output] = plan.outputs[output], f"renamed{len(plan.steps)}"
                plan.steps.append({"rename": {"outputs": {old: plan.outputs[output]}}})
            case "opset":
                plan.steps.append({"set_opset": {"version": maker.pick([9, 11, 13, 18, 21])}})
            case _:
                plan.steps.append(maker.pick(PLAIN_STEPS))
    return plan


def run_trial(seed, folder, *, verify):
    """Gives "refused" or "matched", and raises on anything else."""
    maker = GraphMaker(seed)
    model = maker.model()
    plan = make_plan(maker, model)
    onnx.save(model, folder / "model.onnx")
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"version": 1, "steps": plan.steps}))
    recipe, out = load_recipe(folder / "recipe.yaml"), folder / "out"
    try:
        outcome = apply_recipe(recipe, folder / "model.onnx", out, Settings(verify=verify))
    except SurgeryError as error:
        assert error.help
        return "refused"
    assert outcome.succeeded, outcome.results[0].verdict
    manifest = json.loads((out / "model.manifest.json").read_text())
    files = [out / name for name in (manifest["model"], manifest["tail"]) if name]
    for path in files:
        onnx.checker.check_model(path, full_check=True)
    for batch in [plan.batch] if plan.batch else [1, 3]:
        feeds = {
            info.name: maker.rng.normal(size=(batch, *dims(info)[1:])).astype(np.float32)
            for info in model.graph.input[:2]
        }
        feeds["mode"] = np.array(batch % 3 if plan.mode is None else plan.mode)
        expected, values = run_onnx(model, feeds), dict(feeds)
        for path in files:
            values |= run_onnx(path, {n: values[n] for n in names(onnx.load(path).graph.input)})
        for first, now in plan.outputs.items():
            scale = np.abs(expected[first]).max(initial=1)
            np.testing.assert_allclose(values[now], expected[first], 0, 1e-4 * scale, strict=True)
    return "matched"
