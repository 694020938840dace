import json
import runpy

import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.graph.ops import DRAWS
from surgery.testing import errors, ops, parse, run_verified
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.standalone import KeepValueHead, StandalonePolicy
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants
from tests.support import SAMPLES, dims, names, run_onnx, run_unverified
from tests.transforms.policy.policies import feeds_for, floats, hybrid, old_discrete, outside

ACTIONS = ("continuous_actions", "discrete_actions")


def test_unread_outputs_go_and_the_contract_stays():
    original = hybrid(twins=True)
    lean = run_verified(original, LeanPolicy())
    unread = ("value", "deterministic")
    assert names(lean.graph.output) == [
        name for name in names(original.graph.output) if not name.startswith(unread)
    ]
    assert names(lean.graph.input) == names(original.graph.input)
    assert "ArgMax" not in ops(lean)
    assert "Multinomial" in ops(lean)


@pytest.mark.parametrize("twins", [False, True])
@pytest.mark.parametrize(("actions", "prefix"), [("deterministic", ""), ("both", "deterministic_")])
def test_greedy_actions_equal_the_trainers_twins(twins, actions, prefix):
    lean = run_verified(hybrid(twins), LeanPolicy(actions))
    feeds = feeds_for(lean)
    expected, found = run_onnx(hybrid(twins=True), feeds), run_onnx(lean, feeds)
    for name in ACTIONS:
        np.testing.assert_array_equal(found[prefix + name], expected[f"deterministic_{name}"])
    assert DRAWS.isdisjoint(ops(lean)) == (actions == "deterministic")


def test_epsilon_stays_an_input_and_changes_nothing():
    lean = run_verified(SAMPLES / "policy.onnx", LeanPolicy("deterministic"))
    feeds = feeds_for(lean)
    expected = run_onnx(SAMPLES / "policy.onnx", feeds | {"epsilon:0": 0 * feeds["epsilon:0"]})
    found = run_onnx(lean, feeds | {"epsilon:0": np.inf * feeds["epsilon:0"]})
    np.testing.assert_allclose(found["action:0"], expected["action:0"], atol=1e-6)


@pytest.mark.parametrize("scale", [1, 0])
def test_log_probabilities_leave_one_action_even_in_a_tie(scale):
    lean = run_verified(old_discrete(), LeanPolicy("deterministic"))
    feeds = {k: v if k == "action_masks" else v * scale for k, v in feeds_for(lean).items()}
    before, after = (run_onnx(model, feeds)["action"] for model in (old_discrete(), lean))
    for branch in (slice(0, 2), slice(2, 5)):
        certain = np.eye(branch.stop - branch.start)[before[:, branch].argmax(axis=1)]
        np.testing.assert_array_equal(np.exp(after[:, branch]), certain)
    assert "version_number" in names(lean.graph.initializer)


def with_version(body, outputs="float[batch,2] action", version=2):
    text = f"g (float[batch,2] vector_observation) => ({outputs}) {{ {body} }}"
    return parse(text, version_number=floats(version), is_continuous_control=floats(1))


def test_noise_that_is_not_simply_added_becomes_zero():
    model = with_version("""
        noise = RandomNormalLike<mean=0.5>(vector_observation)
        factor = Exp(noise)
        action = Mul(vector_observation, factor)""")
    lean = run_verified(model, LeanPolicy("deterministic"))
    found = run_onnx(lean, {"vector_observation": floats([1, 2])})["action"]
    np.testing.assert_allclose(found, np.exp(0.5) * floats([1, 2]), rtol=1e-6)


@pytest.mark.parametrize(("target", "kept"), [(None, 2), ("ml-agents-1", 2), ("ml-agents-3", 1)])
def test_the_old_action_goes_only_for_a_newer_package(target, kept):
    model = with_version(
        "action = Neg(vector_observation) continuous_actions = Neg(vector_observation)",
        "float[batch,2] continuous_actions, float[batch,2] action",
    )
    assert len(run_verified(model, LeanPolicy(target=target)).graph.output) == kept


@pytest.mark.parametrize(
    ("model", "step", "message"),
    [
        (outside(), LeanPolicy(), "not an ML-Agents policy"),
        (outside(), StandalonePolicy(), "not an ML-Agents policy"),
        (
            with_version("y = Neg(vector_observation)", "float[batch,2] y"),
            LeanPolicy(),
            "no action",
        ),
        (
            with_version("action = RandomUniformLike(vector_observation)"),
            LeanPolicy("deterministic"),
            "without chance",
        ),
        (old_discrete(), LeanPolicy("deterministic", branches=(2, 2)), "do not add up"),
        (old_discrete(), KeepValueHead(), "no value head"),
    ],
)
def test_refusals(model, step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(model, step)


def test_one_file_each_for_actions_and_a_hidden_value(surgery, tmp_path):
    model = hybrid()
    model.graph.output.remove(next(o for o in model.graph.output if o.name == "value_estimate"))
    next(n for n in model.graph.node if "to_value" in n.input).output[0] = (
        "optimizer/value_estimate"
    )
    onnx.save(model, tmp_path / "p.onnx")
    assert surgery("apply", "policy-split", "p.onnx", "--require-verified", "-o", "out").status == 0
    action, value = (onnx.load(tmp_path / f"out/p.{part}.onnx") for part in ("action", "value"))
    assert names(action.graph.output) == names(model.graph.output)
    assert names(value.graph.output) == ["recurrent_out", "value_estimate"]
    assert names(value.graph.input) == ["obs_0", "recurrent_in"]


def test_outside_ml_agents_the_memory_is_carried(surgery, tmp_path):
    onnx.save(hybrid(), tmp_path / "p.onnx")
    run = surgery("apply", "policy-standalone", "p.onnx", "--emit", "python", "-o", "out")
    assert run.status == 0
    assert json.loads((tmp_path / "out/p.manifest.json").read_text())["verdict"] == "verified"
    policy = runpy.run_path(str(tmp_path / "out/p.py"))["Model"]()
    feeds, memory = feeds_for(hybrid(), batch=1), np.zeros((1, 1, 6), np.float32)
    del feeds["recurrent_in"]
    for _ in range(3):
        expected = run_onnx(hybrid(twins=True), feeds | {"recurrent_in": memory})
        found, memory = policy.run(feeds), expected["recurrent_out"]
        assert list(found) == list(ACTIONS)
        for name in ACTIONS:
            np.testing.assert_allclose(found[name], expected[f"deterministic_{name}"], atol=1e-6)


@pytest.mark.parametrize("actions", ["sampled", "deterministic"])
def test_outside_ml_agents_log_probabilities_become_indices(actions):
    alone = run_verified(old_discrete(), StandalonePolicy(actions))
    assert dims(alone.graph.output[0]) == ["batch", 2]
    assert "version_number" not in names(alone.graph.initializer)


def test_outside_ml_agents_sampling_takes_its_noise_as_an_input(surgery, tmp_path):
    options = "--set", "actions=sampled", "--require-verified", "-o", "p.onnx"
    assert surgery("apply", "policy-standalone", SAMPLES / "grid_sensor.onnx", *options).status == 0
    assert names(onnx.load(tmp_path / "p.onnx").graph.input)[-1] == "normal_noise"


def test_a_policy_that_runs_in_package_1_goes_on_running(surgery, tmp_path):
    model = with_version("""
        sigma = Exp(log_sigma)
        noise = RandomNormalLike(vector_observation)
        spread = Mul(noise, sigma)
        action = Add(vector_observation, spread)""")
    stored = {
        "log_sigma": floats([1, 2]),
        "memory_size": floats(0),
        "action_output_shape": floats(2),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in stored.items())
    model = run_unverified(model, WritePolicyConstants())
    onnx.save(model, tmp_path / "p.onnx")
    assert errors(run_verified(model, Simplify()), "ml-agents-1")
    assert surgery("apply", "policy-inference", "p.onnx", "-o", "out").status == 0
    assert not errors(tmp_path / "out/p.onnx", "ml-agents-1")


def test_a_recipes_target_reaches_the_step(surgery, tmp_path):
    onnx.save(run_unverified(hybrid()), tmp_path / "p.onnx")
    run = surgery("apply", "policy-inference", "p.onnx", "--set", "target=ml-agents-3", "-o", "o")
    assert run.status == 0
    assert json.loads((tmp_path / "o/p.manifest.json").read_text())["target"] == "ml-agents-3"


def test_inspect_speaks_of_actions_and_packages(surgery, tmp_path):
    onnx.save(hybrid(), tmp_path / "p.onnx")
    policy = json.loads(surgery("inspect", "p.onnx", "--json").out)["policy"]
    assert (policy["continuous_actions"], policy["discrete_branches"]) == (2, [2, 3])
    assert (policy["memory_size"], policy["packages"]["ml-agents-3"]) == (6, [])
    assert "never read" in surgery("inspect", "p.onnx").out
