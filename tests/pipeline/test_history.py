"""Every command runs steps in the one way."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

from surgery.checker import builtin_targets
from surgery.core.contract.steps import Step
from surgery.testing import parse
from tests.support import SAMPLES, names
from tests.transforms.policy.test_lean import with_version

DENSE = parse(
    "g (float[1,4] x) => (float[1,3] y) { product = MatMul(x, w) y = Add(product, b) }",
    w=(4, 3),
    b=(3,),
)


@pytest.fixture
def made_for_a_team(surgery):
    """The recipe names the product, which `simplify` fuses away unless it knows the target."""
    onnx.save(DENSE, "dense.onnx")
    Path("team.yaml").write_text(
        "ops: [Add, MatMul]\nhost_code: false\nrules: {unsupported-op: on}"
    )
    Path("recipe.yaml").write_text("target: team.yaml\nsteps:\n- simplify\n")
    surgery("apply", "recipe.yaml", "dense.onnx", "-o", "out")
    (product,) = onnx.load("out/dense.onnx").graph.node[0].output
    with Path("recipe.yaml").open("a") as recipe:
        recipe.write(f"- expose_tensors: {{names: [{product}]}}")
    run = surgery("apply", "recipe.yaml", "dense.onnx", "-o", "out")
    assert run.status == 0, run.err
    return Path("out/dense.manifest.json")


def test_a_manifest_replays_without_the_teams_target_file(surgery, made_for_a_team):
    Path("team.yaml").unlink()
    assert surgery("verify", "dense.onnx", made_for_a_team, "--require-verified").status == 0


def test_a_manifest_that_has_only_the_targets_path_replays(surgery, made_for_a_team):
    manifest = json.loads(made_for_a_team.read_text())
    del manifest["target_file"]
    made_for_a_team.write_text(json.dumps(manifest))
    assert surgery("verify", "dense.onnx", made_for_a_team, "--require-verified").status == 0


@pytest.mark.parametrize("options", [[], ["--verbose"], ["--report", "r.html"], ["--dry-run"]])
def test_each_step_runs_once(surgery, monkeypatch, options):
    ran, run = [], Step.run
    monkeypatch.setattr(Step, "run", lambda step, p: ran.append(step.name) or run(step, p))
    assert surgery("apply", "static", SAMPLES / "policy.onnx", "-o", "out", *options).status == 0
    assert ran == ["fix_shapes", "fold_constants", "simplify"]


@pytest.mark.parametrize(("package", "kept"), [("ml-agents-1", True), ("ml-agents-3", False)])
def test_a_copy_of_a_packages_target_makes_the_same_lean_policy(surgery, package, kept):
    model = with_version(
        "action = Neg(vector_observation) continuous_actions = Neg(vector_observation)",
        "float[batch,2] continuous_actions, float[batch,2] action",
    )
    onnx.save(model, "policy.onnx")
    shutil.copy(builtin_targets()[package], "mine.yaml")
    surgery("apply", "policy-inference", "policy.onnx", "--set", "target=mine.yaml", "-o", "out")
    assert ("action" in names(onnx.load("out/policy.onnx").graph.output)) == kept
