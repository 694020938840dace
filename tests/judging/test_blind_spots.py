"""Faults that a plain look at the outputs would miss."""

import numpy as np
import pytest

import surgery
from surgery.testing import parse
from tests.judging.support import planted

DENSE = "[dense] s = Gemm<alpha=0.5>(x, W)"
HIDING = {
    "a choice": ("int64[1,1]", "y = ArgMax<axis=1>(s)"),
    "a draw": ("int32[1,1]", "y = Multinomial(s)"),
    "nothing found": ("float[?]", "k = Greater(s, far) f = Squeeze(k) y = Compress(s, f)"),
    "scores beside pixels": (
        "float[1,12]",
        "p = Sigmoid(s) big = Add(p, pixels) b = Floor(big) y = Concat<axis=1>(b, p)",
    ),
}


@pytest.mark.parametrize(("output", "body"), HIDING.values(), ids=HIDING)
def test_a_fault_is_seen_behind(output, body):
    weights = {"W": (4, 6), "far": np.float32(1e3), "pixels": np.float32([2, 9, 40, 90, 300, 640])}
    used = {name: value for name, value in weights.items() if name in DENSE + body}
    model = parse(f"g (float[1,4] x) => ({output} y) {{ {DENSE} {body} }}", **used)
    assert not surgery.check(model, judge=planted())
    assert [found.node for found in surgery.check(model, judge=planted("attribute"))] == ["dense"]


def test_fix_repairs_what_a_choice_hides():
    model = parse(
        f"g (float[1,4] x) => (int64[1,1] y) {{ {DENSE} y = ArgMax<axis=1>(s) }}", W=(4, 6)
    )
    run = surgery.fix(model, judge=planted("attribute"))
    assert run.verdict.judge
    assert [step.name for step in run.recipe.steps] == ["plain_gemm"]


BRANCHES = (
    "then_branch=a () => (float[4] p) {p = Neg(x)}, else_branch=b () => (float[4] q) {q = Abs(x)}"
)
UNTRIED = {
    "no detections": "k = Greater(x, far) y = Compress(x, k)",
    "nothing inside": "m = ReduceMax(x) k = Greater(m, far) y = If<"
    + BRANCHES.replace("Abs", "RandomNormalLike")
    + ">(k)",
    "only one branch": f"m = ReduceMax(x) k = Greater(m, far) y = If<{BRANCHES}>(k)",
}


@pytest.mark.parametrize(("doubt", "body"), UNTRIED.items(), ids=UNTRIED)
def test_a_judge_that_has_seen_too_little_does_not_vouch(doubt, body):
    model = parse(f"g (float[4] x) => (float[?] y) {{ {body} }}", far=np.float32(1e3))
    run = surgery.fix(model, judge=planted())
    assert not run.verdict.judge
    assert doubt in run.verdict.notes[-1]


def test_the_judge_is_given_values_in_the_stated_range():
    body = "above = Sub(raw, floor) x = Relu(above) y = Gemm<alpha=0.5>(x, W)"
    model = parse(
        f"g (float[1,4] raw) => (float[1,6] y) {{ {body} }}", W=(4, 6), floor=np.float32(50)
    )
    run = surgery.fix(model, judge=planted("attribute"), ranges={"raw": (100, 200)})
    assert [step.name for step in run.recipe.steps] == ["plain_gemm"]
