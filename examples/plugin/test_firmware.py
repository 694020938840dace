"""Run with pytest once the plugin is installed."""

import pytest

from surgery import SurgeryError
from surgery.plugin import step
from surgery.testing import errors, ops, parse, run_verified

CLASSIFIER = """classifier (float[1,1000] x) => (float[1,N] scores) {
    scores = MatMul(x, w)
}"""


def test_scores_become_an_index():
    result = run_verified(parse(CLASSIFIER, w=(1000, 10)), step("top_class", output="scores"))
    assert ops(result) == ["MatMul", "ArgMax", "Cast"]


def test_a_scalar_is_refused():
    model = parse("g (float x) => (float y) { y = Neg(x) }")
    with pytest.raises(SurgeryError, match="not a row of scores"):
        run_verified(model, step("top_class", output="y"))


@pytest.mark.parametrize(("classes", "expected"), [(750, set()), (751, {"weights-budget"})])
def test_the_budget(classes, expected):
    assert errors(parse(CLASSIFIER, w=(1000, classes)), "small-flash") == expected
