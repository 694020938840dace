"""The feeds here are those that the packages' own sensors were seen to write."""

import numpy as np
import pytest

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, findings, ops, run_fixed, run_verified
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.policy.feed_floats import FeedFloats
from surgery.transforms.policy.set_buffer_feed import SetBufferFeed
from tests.checker.ml_agents.pairs import observing
from tests.support import dims, run_onnx, run_unverified
from tests.transforms.policy.policies import (
    attending,
    old_discrete,
    policy_of,
    tensorflow_camera,
    written_by,
)

FEED = "policy-buffer-feed"


def entities(count=4, width=3):
    rows = np.random.default_rng(0).standard_normal((5, count, width), np.float32)
    rows[:, -1] = 0
    return rows


def actions(model, observation):
    return run_onnx(model, {"obs_0": observation})["continuous_actions"]


def test_package_2_writes_a_buffer_down_its_columns():
    rows = np.arange(6).reshape(1, 2, 3)
    assert written_by(2, rows).tolist() == [[[0, 2, 4], [1, 3, 5]]]


@pytest.mark.parametrize("sizes", [(4, 3), (3, 3), (2, 6)])
@pytest.mark.parametrize("package", [2, 3])
@pytest.mark.parametrize("trainer", [2, 3])
def test_either_export_acts_rightly_in_either_package(trainer, package, sizes):
    export, target, rows = attending(trainer, *sizes), f"ml-agents-{package}", entities(*sizes)
    assert (FEED in errors(export, target)) == (trainer != package)
    found = actions(run_fixed(export, target), written_by(package, rows))
    np.testing.assert_allclose(found, actions(attending(3, *sizes), rows), atol=1e-6)


@pytest.mark.parametrize("step", [Simplify(), LayOutForBarracuda("2.0")])
@pytest.mark.parametrize("trainer", [2, 3])
def test_the_feed_is_seen_in_a_rewritten_graph(trainer, step):
    rewritten = run_unverified(attending(trainer), step)
    assert not findings(rewritten, f"ml-agents-{trainer}", FEED)
    assert findings(rewritten, f"ml-agents-{5 - trainer}", FEED)


def test_a_conversion_is_made_once_and_leaves_no_trace_when_undone():
    flattening = observing("float[batch,4,3]")
    flat = run_verified(flattening, SetBufferFeed("flat"), SetBufferFeed("flat"))
    assert ops(flat).count("Transpose") == 1
    assert not findings(flat, "ml-agents-2", FEED)
    assert ops(run_verified(flat, SetBufferFeed("rows"))) == ops(flattening)


def test_a_flat_feed_is_built_where_it_cannot_be_cancelled():
    laid_out = run_unverified(attending(2), LayOutForBarracuda("2.0"))
    found = actions(run_verified(laid_out, SetBufferFeed("rows")), entities())
    np.testing.assert_allclose(found, actions(attending(3), entities()), atol=1e-6)


def test_a_buffer_needs_its_sizes():
    with pytest.raises(SurgeryError, match="no fixed size"):
        run_verified(observing("float[batch,rows,3]"), SetBufferFeed("flat"))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_policy_integer_observation(dtype):
    model = observing(f"{dtype}[batch,12]")
    assert errors(model, "ml-agents-3") == {"policy-input-type"}
    whole = np.arange(24).reshape(2, 12).astype(dtype)
    found = actions(run_fixed(model, "ml-agents-3"), whole.astype(np.float32))
    np.testing.assert_allclose(found, actions(model, whole), rtol=1e-6)


def test_a_byte_is_held_at_its_limits():
    model = observing("uint8[batch,12]")
    fed = np.tile(np.float32([-3, 300]), (1, 6))
    found = actions(run_verified(model, FeedFloats(("obs_0",))), fed)
    np.testing.assert_allclose(found, actions(model, fed.clip(0, 255).astype(np.uint8)), rtol=1e-6)
    with pytest.raises(SurgeryError, match="no input"):
        run_verified(model, FeedFloats(("obs_1",)))


@pytest.mark.parametrize("target", ["ml-agents-1", "ml-agents-2", "ml-agents-3"])
def test_a_tensorflow_camera_gets_its_channels_first(target):
    fixed = run_fixed(tensorflow_camera(), target)
    assert dims(fixed.graph.input[0])[1:] == [3, 6, 7]
    assert target != "ml-agents-1" or "Transpose" not in ops(fixed)


@pytest.mark.parametrize("target", ["ml-agents-1", "ml-agents-2"])
def test_constants_that_barracuda_would_drop_become_outputs(target):
    assert "policy-constant" in errors(old_discrete(), target)
    assert "version_number" in [
        info.name for info in run_fixed(old_discrete(), target).graph.output
    ]


@pytest.mark.parametrize(
    ("rows", "advice", "options"),
    [
        ("rows", "--dim rows=N", {"dims": {"rows": 5}}),
        ("?", "--shape obs_0=-1,N,3", {"shapes": {"obs_0": "-1,5,3"}}),
        ("n", "--dim n=N", {"inputs": {"obs_0": entities(5)}}),
    ],
)
def test_a_free_size_is_asked_for_in_words_that_work(rows, advice, options):
    nodes = "most = ReduceMax<axes=[1], keepdims=0>(obs_0) actions = MatMul(most, w)"
    model = policy_of(f"float[batch,{rows},3] obs_0", nodes, w=(3, 2))
    (left,) = (f for f in surgery.check(model, "ml-agents-3") if f.severity == "error")
    assert advice in left.help
    run = surgery.fix(model, "ml-agents-3", **options)
    assert run.succeeded
    assert dims(run.model().graph.input[0]) == ["batch", 5, 3]
