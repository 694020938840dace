import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, ops, parse, run_verified
from surgery.transforms.policy.free_batch import FreeBatch
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.pack_memory import PackMemory
from surgery.transforms.policy.upgrade_policy import UpgradePolicy
from surgery.transforms.policy.wrap_policy import WrapPolicy
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants
from tests.support import SAMPLES, dims, names, run_onnx
from tests.transforms.policy.policies import feeds_for, hybrid, old_discrete, outside

INDICES = """g (float[batch,4] input) => (int64[batch] actions) {{
    logits = MatMul(input, w)
    odds = Softmax(logits)
    best = ArgMax<axis=1, keepdims=0>(odds)
    actions = {}
}}"""


def shapes(infos):
    return {info.name: dims(info)[1:] for info in infos}


@pytest.mark.parametrize("batch", ["batch", 1])
def test_an_outside_lstm_gets_one_memory_and_a_free_batch(batch):
    wrapped = run_verified(outside(batch), WrapPolicy(branches=(2, 3), sample=False))
    assert shapes(wrapped.graph.input) == {
        "obs_0": [4],
        "action_masks": [5],
        "recurrent_in": [1, 6],
    }
    assert not errors(wrapped, "ml-agents-3")
    feeds = feeds_for(wrapped)
    h, c = np.split(feeds["recurrent_in"].transpose(1, 0, 2), 2, axis=2)
    expected = run_onnx(outside(), {"obs": feeds["obs_0"], "h_in": h, "c_in": c})
    found = run_onnx(wrapped, feeds)
    memory = np.concatenate([expected["h_out"], expected["c_out"]], 2).transpose(1, 0, 2)
    np.testing.assert_allclose(found["recurrent_out"], memory, atol=1e-6)
    allowed = np.where(feeds["action_masks"], expected["logits"], -np.inf)
    best = [part.argmax(axis=1) for part in np.split(allowed, [2], axis=1)]
    np.testing.assert_array_equal(found["discrete_actions"], np.stack(best, 1))
    assert found["discrete_action_output_shape"].tolist() == [[2, 3]]
    assert found["memory_size"].tolist() == [6]


def test_logits_are_sampled():
    assert "Multinomial" in ops(run_verified(outside(), WrapPolicy()))


def test_masks_reach_an_exported_argmax():
    wrapped = run_verified(parse(INDICES.format("Identity(best)"), w=(4, 3)), WrapPolicy())
    feeds = feeds_for(wrapped) | {"action_masks": np.eye(3, dtype=np.float32)}
    assert run_onnx(wrapped, feeds)["discrete_actions"].tolist() == [[0], [1], [2]]


def test_observations_take_the_order_that_is_given():
    model = parse("""g (float[1,2] a, double[1,3] b) => (float[1] mu) {
        narrow = Cast<to=1>(b)
        both = Concat<axis=1>(a, narrow)
        mu = ReduceMax<axes=[1], keepdims=0>(both)
    }""")
    wrapped = run_verified(model, WrapPolicy(observations=("b", "a")))
    assert shapes(wrapped.graph.input) == {"obs_0": [3], "obs_1": [2]}
    assert shapes(wrapped.graph.output)["continuous_actions"] == [1]


def test_an_upgraded_policy_picks_what_csharp_would_have():
    upgrade = UpgradePolicy(sensors=(2, "visual", 4))
    assert not errors(run_verified(old_discrete(), upgrade), "ml-agents-3")
    greedy = run_verified(old_discrete(), upgrade, LeanPolicy("deterministic"))
    feeds = feeds_for(greedy)
    assert list(feeds) == ["obs_0", "obs_1", "obs_2", "action_masks"]
    old_feeds = {
        "vector_observation": np.concatenate([feeds["obs_0"], feeds["obs_2"]], 1),
        "visual_observation_0": feeds["obs_1"].transpose(0, 2, 3, 1),
        "action_masks": feeds["action_masks"],
    }
    branches = np.split(run_onnx(old_discrete(), old_feeds)["action"], [2], axis=1)
    found = run_onnx(greedy, feeds)
    assert found["discrete_actions"].T.tolist() == [b.argmax(axis=1).tolist() for b in branches]
    assert found["version_number"].tolist() == [3]


def test_an_upgraded_memory_has_rank_3():
    upgraded = run_verified(SAMPLES / "rover.onnx", UpgradePolicy())
    assert shapes(upgraded.graph.input) == {"obs_0": [7], "epsilon": [2], "recurrent_in": [1, 40]}
    assert shapes(upgraded.graph.output)["recurrent_out"] == [1, 40]
    assert "action" not in names(upgraded.graph.output)


def test_each_row_of_a_freed_batch_has_its_own_noise():
    model = parse(
        """g (float[1,6] x) => (float[1,2,3] y) {
        noise = RandomNormalLike(x)
        noisy = Add(x, noise)
        y = Reshape(noisy, target)
    }""",
        target=np.array([1, -1, 3]),
    )
    assert dims(run_verified(model, FreeBatch()).graph.output[0]) == ["batch", 2, 3]


WITH_PREVIOUS = old_discrete(
    ", int32[batch,1] prev_action",
    "previous = Cast<to=1>(prev_action) features = Add(vector_observation, previous)",
)
SUMMED = parse("g (float[1,4] x) => (float[4] y) { y = ReduceMax<axes=[0], keepdims=0>(x) }")


@pytest.mark.parametrize(
    ("model", "step", "message"),
    [
        (hybrid(), WrapPolicy(), "already"),
        (SUMMED, WrapPolicy(), "`continuous` or `discrete`"),
        (outside(), WrapPolicy(state={"h_in": "h_out"}, observations=("obs",)), "feed c_in"),
        (parse(INDICES.format("Neg(best)"), w=(4, 3)), WrapPolicy(), "cannot be masked"),
        (old_discrete(), UpgradePolicy(sensors=(3, 3)), "`visual` 1 times"),
        (WITH_PREVIOUS, UpgradePolicy(), "prev_action, which does not match"),
        (SUMMED, FreeBatch(), "built for a batch of 1"),
        (outside(2), FreeBatch(), "is not 1"),
        (SUMMED, PackMemory(), "option `state`"),
        (SUMMED, WritePolicyConstants(), "wrap_policy"),
    ],
)
def test_refusals(model, step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(model, step)
