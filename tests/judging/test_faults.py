"""Each planted fault is traced to its node, and repaired."""

import json

import numpy as np
import pytest

import surgery
from surgery.testing import ops, parse
from tests.judging.support import NETWORK, planted

# Long enough for a busy machine to start Python, and waited out only where the judge hangs.
PATIENCE = {"hang": 6}
FAULTS = [
    ("missing", 'Softsign "bent" is refused by the importer', "decompose"),
    ("attribute", 'Gemm "dense" is computed wrongly by the importer: "h" is off', "plain_gemm"),
    ("fusion", 'Mul "scaled" is computed wrongly by the importer, behind Conv "first"', None),
    ("crash", 'Conv "grouped" crashes the importer', "split_groups"),
    ("hang", 'Softplus "soft" hangs the importer', "decompose"),
]


@pytest.mark.parametrize(("fault", "message", "_"), FAULTS, ids=lambda row: str(row)[:9])
def test_check_names_the_node(fault, message, _):
    (found,) = surgery.check(NETWORK, judge=planted(fault), judge_timeout=PATIENCE.get(fault))
    assert (found.rule, found.severity) == ("judge", "error")
    assert found.message.startswith(message)
    assert ("not implemented" in found.importer_error) == (fault == "missing")


@pytest.mark.parametrize(("fault", "_", "step"), FAULTS, ids=lambda row: str(row)[:9])
def test_fix_repairs_it_and_nothing_else(fault, _, step):
    run = surgery.fix(NETWORK, judge=planted(fault), judge_timeout=PATIENCE.get(fault))
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    (made,) = [each.name for each in run.recipe.steps]
    assert made == step or step is None
    assert run.model().graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"


def test_many_faults_give_a_recipe_that_replays_with_no_judge(tmp_path):
    judge = planted("missing", "attribute", "fusion", "crash", "fixed", "old")
    run = surgery.fix(NETWORK, out=tmp_path / "a", judge=judge)
    assert run.succeeded
    record = json.loads((tmp_path / "a" / "model.manifest.json").read_text())["judge"]
    assert record["agrees"]
    assert record["calls"] <= 45
    assert not surgery.check(tmp_path / "a" / "model.onnx", judge=judge)
    replay = surgery.apply(tmp_path / "a" / "model.recipe.yaml", NETWORK)
    assert replay.contents()["model.onnx"] == run.contents()["model.onnx"]


def test_what_has_no_other_form_goes_to_a_tail():
    body = "s = MatMul(x, W) kept = Greater(s, zero) y = NonZero(kept)"
    model = parse(f"g (float[1,4] x) => (int64[2,?] y) {{ {body} }}", W=(4, 9), zero=np.float32(0))
    run = surgery.fix(model, judge=planted("missing"))
    assert run.succeeded
    assert "MatMul" in ops(run.model())
    assert "model.tail.onnx" in run.contents()


def test_a_layer_that_nothing_cures_stays_in_the_model_and_is_an_error():
    run = surgery.fix(NETWORK, judge=planted("no-conv"))
    (left,) = run.findings
    assert (run.succeeded, left.node, left.importer_error) == (
        False,
        "first",
        "cannot import first",
    )
    assert not run.verdict.judge
    assert json.loads(run.contents()["model.manifest.json"])["judge"]["agrees"] is False


def test_a_fault_behind_a_draw_is_found_too():
    body = "noise = RandomNormalLike(x) s = Add(x, noise) [dense] y = Gemm<alpha=0.5>(s, W)"
    model = parse(f"g (float[2,4] x) => (float[2,3] y) {{ {body} }}", W=(4, 3))
    assert not surgery.check(model, judge=planted())
    assert [found.node for found in surgery.check(model, judge=planted("attribute"))] == ["dense"]


def test_the_calls_are_bounded():
    run = surgery.fix(NETWORK, judge=planted("missing", "attribute"), judge_calls=3)
    (left,) = run.findings
    assert not run.succeeded
    assert "--judge-calls" in left.help
