import numpy as np
import onnx
import pytest

from benchmarks.judging.trial import CORRECT, WRONG, Case, Trial
from benchmarks.op_graphs import draw, drawable
from benchmarks.op_graphs.computed import WAYS
from benchmarks.op_graphs.maker import Maker
from benchmarks.op_graphs.patterns import PATTERNS
from surgery.checker import builtin_targets, load_target
from surgery.core.base.runtime import old_release
from surgery.testing import parse
from tests.robustness.judge import runner

UNITY = [name for name in builtin_targets() if name.startswith(("barracuda", "sentis"))]
OPS = frozenset().union(*(load_target(name).ops for name in UNITY))


def test_every_op_and_pattern_is_drawn_in_a_graph_that_is_valid_and_runs():
    assert OPS - set(drawable(OPS)) == {"ImageScaler", "MirrorPad"}
    for seed, subject in enumerate([*drawable(OPS), *sorted({p.__name__ for p in PATTERNS})]):
        if subject == "Swish" and old_release():
            continue  # which is of opset 24
        drawn = draw(seed, OPS, [subject])
        onnx.checker.check_model(drawn.model, full_check=True)
        assert subject.islower() or subject in {node.op_type for node in drawn.model.graph.node}
        assert len([runner(drawn.model)(feeds) for feeds in drawn.feeds]) >= 2


def test_every_pattern_can_be_drawn_with_the_fewest_ops_that_a_target_has():
    ops = load_target("barracuda-1.0").ops
    for pattern in dict.fromkeys(PATTERNS):
        assert draw(0, ops, [pattern.__name__]).subject == pattern.__name__


def test_a_computed_constant_has_the_value_that_was_asked_for():
    used = set()
    for way in dict.fromkeys(WAYS):
        for array in (np.int64([[1, 4], [-2, 0]]), np.float32([0.5] * 3), np.array(True)):
            g = Maker(np.random.default_rng(0), 13)
            g.input([2, 3], np.float32)
            if name := way(g, array):
                np.testing.assert_array_equal(g.run([name])[0][name], array, strict=True)
                used.add(way)
    assert used == set(WAYS)


def test_a_seed_gives_one_graph_of_the_targets_ops():
    ops = load_target("barracuda-1.0").ops
    for seed in range(10):
        model = draw(seed, ops).model
        assert model == draw(seed, ops).model
        assert {node.op_type for node in model.graph.node} <= ops


@pytest.mark.parametrize("op", ["Tanh", "RandomNormalLike"])
@pytest.mark.parametrize(
    ("importer", "outcome"),
    [(lambda y: y, CORRECT), (lambda y: y * 0, WRONG), (lambda y: y[:1], WRONG)],
)
def test_a_trial_tells_a_right_importer_from_a_wrong_one(tmp_path, op, importer, outcome):
    def judge(target, model, feeds):
        return {"y": importer(runner(onnx.load(model))(feeds)["y"])}

    path = tmp_path / "model.onnx"
    onnx.save(parse(f"g (float[N,40] x) => (y) {{ y = {op}(x) }}"), path)
    feeds = [{"x": np.linspace(-2, 2, 120, dtype=np.float32).reshape(3, 40)}]
    trial = Trial(Case("model", path, feeds), "sentis-2.4", judge)
    trial.try_original()
    trial.try_fix(verify=False)
    assert trial.record.outcome == outcome
    assert bool(trial.record.original_fault) == (outcome == WRONG)
