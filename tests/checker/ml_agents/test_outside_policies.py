"""Policies of these forms were run through the sensors and the ModelRunner of the real packages."""

import numpy as np
import onnx
import pytest

import surgery as api
from surgery.testing import errors, ops, parse, run_verified
from surgery.transforms.policy.wrap_policy import WrapPolicy
from tests.support import dims, names, run_onnx
from tests.transforms.policy.outsiders import OUTSIDERS, X, graph
from tests.transforms.policy.policies import written_by

IN_PACKAGE_2 = ("policy_gelu", "policy_bool_mask", "a flattened buffer", "a square buffer")


@pytest.mark.parametrize(
    ("case", "package"), [*((case, 3) for case in OUTSIDERS), *((case, 2) for case in IN_PACKAGE_2)]
)
def test_a_wrapped_agent_acts_as_the_export_did(case, package):
    outsider, rng = OUTSIDERS[case], np.random.default_rng(0)
    greedy = {"sample": False} if outsider.scores else {}
    wrap = outsider.wrap | greedy
    run = api.fix(outsider.model, f"ml-agents-{package}", wrap=wrap, allow_inexact=True)
    assert run.succeeded
    seen = outsider.observe(rng, 16)
    allowed = (rng.random((16, sum(outsider.branches))) < 0.6).astype(np.float32)
    allowed[:, np.cumsum(outsider.branches, dtype=int) - 1] = 1
    feeds = {"obs_0": written_by(package, seen)} | ({"action_masks": allowed} if greedy else {})
    assert set(names(run.model().graph.input)) == set(feeds)
    found = run_onnx(run.model(), feeds)
    taken = [found[name] for name in ("continuous_actions", "discrete_actions") if name in found]
    expected = outsider.actions(run_onnx(outsider.model, outsider.feed(seen, allowed)), allowed)
    np.testing.assert_allclose(np.concatenate(taken, axis=1), expected, atol=1e-4)


def test_package_2_has_barracuda_2():
    model = run_verified(OUTSIDERS["policy_gelu"].model, WrapPolicy())
    assert "unsupported-op" in errors(model, "ml-agents-2")
    assert "unsupported-op" not in errors(model, "ml-agents-2.3")


def test_probabilities_are_sampled_by_their_logits():
    assert ops(run_verified(OUTSIDERS["probabilities"].model, WrapPolicy())).count("Softmax") == 1


@pytest.mark.parametrize(
    "ending",
    [
        "y = Clip(p, tiny, one)",
        "y = Max(p, tiny)",
        "m = Mul(p, two) t = ReduceSum<axes=[1]>(m) y = Div(m, t)",
    ],
)
def test_probabilities_that_were_trimmed_or_scaled_keep_their_odds(ending):
    model = graph(X, "float[b,5] y", f"l = MatMul(x, w) p = Softmax(l) {ending}")
    seen = np.tile(np.linspace(-3, 3, 6, dtype=np.float32), (4000, 1))
    wrapped = run_verified(model, WrapPolicy(discrete="y"))
    feeds = {"obs_0": seen, "action_masks": np.ones((4000, 5), np.float32)}
    taken = run_onnx(wrapped, feeds)["discrete_actions"].ravel()
    odds = run_onnx(model, {"x": seen[:1]})["y"][0]
    np.testing.assert_allclose(np.bincount(taken, minlength=5) / 4000, odds, atol=0.04)


def test_logits_behind_attention_are_not_taken_for_probabilities():
    nodes = "a = Softmax(x) weighted = Mul(a, x) logits = MatMul(weighted, w)"
    wrapped = run_verified(graph(X, "float[b,5] logits", nodes), WrapPolicy())
    assert "Max" not in ops(wrapped)


def test_a_flag_that_is_observed_is_no_mask():
    nodes = "chosen = Where(flags, x, lowest) l = MatMul(chosen, w) y = Softmax(l)"
    wrapped = run_verified(graph(f"{X}, bool[b,6] flags", "float[b,5] y", nodes), WrapPolicy())
    assert set(names(wrapped.graph.input)) == {"obs_0", "obs_1", "action_masks"}


def fix(surgery, model, *options, target="ml-agents-3"):
    onnx.save(model, "p.onnx")
    return surgery("fix", "p.onnx", "--target", target, "-o", "out", *options)


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_a_bare_layer_is_asked_about_and_the_answer_works(surgery, kind):
    asked = fix(surgery, OUTSIDERS["godot"].model, "--allow-inexact")
    assert asked.status == 1
    assert f"--wrap {kind}=output" in asked.out
    assert fix(surgery, OUTSIDERS["godot"].model, "--wrap", f"{kind}=output").status == 0
    assert f"{kind}_actions" in names(onnx.load("out/p.onnx").graph.output)
    assert surgery("apply", "out/p.recipe.yaml", "p.onnx", "-o", "again").status == 0


def test_one_bounded_number_beside_odds_is_asked_about(surgery):
    nodes = "l = MatMul(x, w) y = Softmax(l) k = MatMul(x, wv) z = Tanh(k)"
    asked = fix(surgery, graph(X, "float[b,5] y, float[b,1] z", nodes), "--allow-inexact")
    assert (asked.status, "--wrap discrete=y" in asked.out) == (1, True)


@pytest.mark.parametrize("consent", [["--allow-inexact"], ["--wrap", "continuous=actions"]])
def test_policy_free_rows(surgery, consent):
    nodes = "most = ReduceMax<axes=[1], keepdims=0>(x) actions = MatMul(most, w2)"
    model = graph("float[b,n,6] x", "float[b,2] actions", nodes)
    asked = fix(surgery, model, *consent)
    assert (asked.status, "--dim n=N" in asked.out) == (1, True)
    np.savez("sample.npz", x=np.ones((2, 5, 6), np.float32))
    for answer in (["--dim", "n=5"], ["--inputs", "sample.npz"]):
        assert fix(surgery, model, *consent, *answer).status == 0
        assert dims(onnx.load("out/p.onnx").graph.input[0]) == ["b", 5, 6]


def test_package_1_is_offered_no_wrap(surgery):
    refused = fix(surgery, OUTSIDERS["unnamed_action"].model, target="ml-agents-1")
    assert refused.status == 1
    assert "package 2.0 or later" in refused.out
    assert "--allow-inexact" not in refused.out


@pytest.mark.parametrize("steps", ["1", "T"])
def test_package_1_asks_no_sizes_of_an_outside_lstm(surgery, steps):
    model = parse(
        f"""g (float[{steps},N,4] x, float[1,N,2] h, float[1,N,2] c)
            => (float[1,N,2] actions, float[1,N,2] cell) {{
            all, actions, cell = LSTM<hidden_size=2>(x, w, r, b, , h, c)
        }}""",
        w=(1, 8, 4),
        r=(1, 8, 2),
        b=(1, 16),
    )
    refused = fix(surgery, model, target="ml-agents-1")
    assert (refused.status, "package 2.0 or later" in refused.out) == (1, True)
    assert "--dim" not in refused.out


@pytest.mark.parametrize(
    ("option", "target", "status", "message"),
    [
        ("discret=y", "ml-agents-3", 2, "discrete"),
        ("branches=2,two", "ml-agents-3", 2, "two"),
        ("discrete=z", "ml-agents-3", 1, 'no output "z"'),
        ("discrete=y", "sentis-2.1", 2, "is for ML-Agents"),
    ],
)
def test_mistakes_in_the_option(surgery, option, target, status, message):
    refused = fix(surgery, OUTSIDERS["probabilities"].model, "--wrap", option, target=target)
    assert (refused.status, message in refused.out + refused.err) == (status, True)


def test_lists_and_pairs_in_the_option(surgery):
    nodes = "a = Add(x, rays) kept = Add(a, last) l = MatMul(kept, w2) y = Tanh(l)"
    model = graph(f"{X}, float[b,1] rays, float[b,6] last", "float[b,2] y, float[b,6] kept", nodes)
    options = ["--wrap", "observations=rays,x", "--wrap", "state={last: kept}"]
    assert fix(surgery, model, *options).status == 0
    inputs = {info.name: dims(info)[1:] for info in onnx.load("out/p.onnx").graph.input}
    assert inputs == {"obs_0": [1], "obs_1": [6], "recurrent_in": [1, 6]}
