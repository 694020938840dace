from pathlib import Path

import numpy as np
import pytest

from benchmarks import fuzz_nn
from surgery import apply, fix
from surgery.cli.find_models import find_models
from surgery.core.base.errors import SurgeryError
from surgery.readers.barracuda.format import read_network
from surgery.testing import errors
from tests.readers.barracuda import files
from tests.support import dims, names, run_onnx

RNG = np.random.default_rng(0)


def read(file, folder):
    return apply([], file.save(folder / "policy.nn")).model()


def lstm_step(file, observation, previous, memory):
    """The memory holds c and then h, as TensorFlow's did."""
    c, h = np.split(memory, 2, axis=1)
    x = np.hstack([observation, np.eye(2)[previous[:, 0]], np.eye(3)[previous[:, 1]], h])
    i, j, f, o = (x @ w[:, 0, 0] + b.ravel() for w, b in map(file.weights.get, "ijfo"))
    c = c / (1 + np.exp(-f)) + np.tanh(j) / (1 + np.exp(-i))
    return np.hstack([c, np.tanh(c) / (1 + np.exp(-o))])


def test_a_policy_has_the_interface_of_version_2(tmp_path):
    model = read(files.visual(), tmp_path)
    assert {info.name: dims(info) for info in model.graph.input} == {
        "visual_observation_0": ["batch", 6, 8, 3],
        "action_masks": ["batch", 5],
    }
    assert names(model.graph.output) == [
        *("action", "action_output_shape", "is_continuous_control", "memory_size"),
        "version_number",
    ]


def test_memories_lie_side_by_side_in_recurrent_in(tmp_path):
    file = files.recurrent()
    observation, memory = (RNG.normal(size=(2, n)).astype(np.float32) for n in (3, 8))
    previous = np.int32([[1, 0], [0, 2]])
    feeds = {"vector_observation": observation, "prev_action": previous, "recurrent_in": memory}
    found = run_onnx(read(file, tmp_path), feeds | {"action_masks": np.ones((2, 5), np.float32)})
    expected = lstm_step(file, observation, previous, memory)
    np.testing.assert_allclose(found["recurrent_out"], expected, atol=1e-6)


@pytest.mark.parametrize("target", ["ml-agents-2", "ml-agents-3"])
@pytest.mark.parametrize("make", [files.continuous, files.visual, files.recurrent])
def test_fix_revives_a_policy_and_says_what_it_did_not_compare(make, target, tmp_path):
    run = fix(make().save(tmp_path / "policy.nn"), target)
    assert not errors(run.model(), target)
    assert run.verdict.status == "not verified"
    assert "agrees with the network that was read" in run.verdict.reason
    assert "the reading of policy.nn is unchecked" in run.verdict.reason


def test_a_revived_policy_remembers_the_action_that_it_took(tmp_path):
    file = files.recurrent()
    model = fix(file.save(tmp_path / "policy.nn"), "ml-agents-3").model()
    memory, state, previous = np.zeros((4, 1, 10), np.float32), np.zeros((4, 8)), np.zeros((4, 2))
    for step in range(4):
        observation = RNG.normal(size=(4, 3)).astype(np.float32)
        forced = np.stack([(np.arange(4) + step) % size for size in (2, 3)], axis=1)
        masks = np.hstack([np.eye(2)[forced[:, 0]], np.eye(3)[forced[:, 1]]], dtype=np.float32)
        feeds = {"obs_0": observation, "action_masks": masks, "recurrent_in": memory}
        found = run_onnx(model, feeds)
        state, previous = lstm_step(file, observation, previous.astype(int), state), forced
        memory = found["recurrent_out"]
        np.testing.assert_array_equal(found["discrete_actions"], forced)
        np.testing.assert_allclose(memory[:, 0], np.hstack([state, forced]), atol=1e-5)


GREEDY = {"lean_policy": {"actions": "deterministic"}}


@pytest.mark.parametrize("steps", [[GREEDY], ["upgrade_policy", GREEDY], ["standalone_policy"]])
def test_greedy_actions_are_compared_on_masks_that_unity_can_feed(steps, tmp_path):
    assert apply(steps, read(files.recurrent(), tmp_path)).verdict.status == "verified"


def test_a_folder_with_an_onnx_file_stands_for_that_alone(tmp_path):
    policy = files.continuous().save(tmp_path / "ball.nn")
    assert find_models([tmp_path]) == [policy]
    (tmp_path / "ball.onnx").touch()
    assert find_models([tmp_path]) == [tmp_path / "ball.onnx"]


def test_the_command_line_never_calls_it_verified(surgery):
    Path("policies").mkdir()
    files.continuous().save(Path("policies/ball.nn"))
    command = "fix", "policies", "--target", "ml-agents-3"
    assert surgery(*command, "-o", "strict", "--require-verified").status == 1
    assert surgery(*command, "-o", "out").status == 0
    assert '"not verified"' in Path("out/ball.manifest.json").read_text()
    assert "not verified" in surgery("verify", "policies/ball.nn", "out/ball.manifest.json").out


def test_weights_of_nan_are_pointed_out(tmp_path):
    file = files.continuous()
    assert not apply([], file.save(tmp_path / "sound.nn")).verdict.notes
    file.block[-1][...] = np.nan
    assert "diverged" in " ".join(apply([], file.save(tmp_path / "lost.nn")).verdict.notes)


def test_an_unread_scalar_input_is_left_out(tmp_path):
    file = files.continuous()
    file.inputs["sequence_length"] = ()
    assert names(read(file, tmp_path).graph.input) == ["vector_observation"]


@pytest.mark.parametrize(("version", "advice"), [(20, "from an .onnx file"), (12, ".bytes")])
def test_another_version_is_named(version, advice):
    with pytest.raises(SurgeryError, match=f"(?s)has format {version}.*{advice}"):
        read_network(files.continuous().to_bytes(version))


def test_a_file_cut_anywhere_is_damaged():
    data = files.continuous().to_bytes()
    for length in range(0, len(data), 7):
        with pytest.raises(SurgeryError, match="ends after"):
            read_network(data[:length])


def test_damaged_files_get_plain_answers(tmp_path):
    assert {fuzz_nn.fuzz(seed, tmp_path) for seed in range(200)} == {"loaded", "refused"}
