"""Samples that are read well, and that the steps or a runtime cannot take as they are."""

import numpy as np
import pytest

import surgery
from surgery import SurgeryError
from surgery.testing import parse

ONE_ROW = [{"fix_shapes": {"batch": 1}}]
ADDITION = "g (float[N,3] x, float[N,3] z) => (float[N,3] y) { y = Add(x, z) }"


def rows(x, z):
    return {"x": np.ones((x, 3)), "z": np.ones((z, 3))}


def test_a_sample_of_no_rows_is_not_blamed_on_the_step():
    verdict = surgery.apply(ONE_ROW, parse(ADDITION), inputs=[rows(0, 0)]).verdict
    assert verdict.status == "not verified"
    assert '"x" is empty, with the shape [0, 3]' in verdict.reason


def test_an_empty_axis_that_stays_free_is_compared():
    model = parse("g (float[N,T] x) => (float[N,T] y) { y = Relu(x) }")
    run = surgery.apply(ONE_ROW, model, inputs=[{"x": np.ones((2, 0))}])
    assert run.verdict.status == "verified"


@pytest.mark.parametrize(
    ("steps", "counts", "is_noted"),
    [
        (ONE_ROW, (5, 3), True),
        ([{"rename": {"inputs": {"x": "a"}}}, {"fix_shapes": {"batch": 5}}], (5, 3), True),
        (ONE_ROW, (5, 5), False),
        (ONE_ROW, (5, 1), False),
    ],
)
def test_rows_are_not_paired_in_silence(steps, counts, is_noted):
    run = surgery.apply(steps, parse(ADDITION), inputs=[rows(*counts)])
    assert run.verdict.status == "verified"
    (result,) = run.outcome.results
    assert any('"x" has 5 rows, "z" has' in note for note in result.notes) == is_noted


@pytest.mark.usefixtures("real_tools")
def test_an_infinity_that_tflite_micro_clamps_is_named():
    model = parse("g (float[1,3] x) => (float[1,3] y) { y = Add(x, x) }")
    sample = {"x": np.array([[1, np.inf, 2]])}
    verdict = surgery.fix(model, "tflite-micro", emit=["tflite"], inputs=[sample]).verdict
    assert verdict.status == "differs"
    assert 'an infinity in the input "x"' in verdict.reason


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_gaps_do_not_pass_for_a_lack_of_error(gap):
    text = "g (float[1,3] x) => (float[1,64] y) { h = MatMul(x, v) y = MatMul(h, w) }"
    model, plain = parse(text, v=(3, 64), w=(64, 64)), [[1.5, -2, 3], [0.25, 1200, 6]]

    def reason(values):
        inputs = [{"x": np.array(values)}]
        return surgery.apply([{"quantise": {"to": "weights"}}], model, inputs=inputs).verdict.reason

    assert "on 2 examples" in reason(plain)
    assert reason([[1, gap, 3], *plain]) == reason(plain)
    with pytest.raises(SurgeryError, match="cannot be measured"):
        reason([[1, gap, 3], [4, gap, 6]])


@pytest.mark.parametrize("last", ["Relu(h)", "ReduceSum(h, rows)"])
def test_a_sample_of_no_rows_does_not_pass_for_a_lack_of_error(last):
    text = f"g (float[N,64] x) => (y) {{ h = MatMul(x, w) y = {last} }}"
    model = parse(text, w=(64, 64), rows=np.array([0]))

    def reason(*counts):
        inputs = [{"x": np.ones((count, 64))} for count in counts]
        return surgery.apply([{"quantise": {"to": "weights"}}], model, inputs=inputs).verdict.reason

    assert reason(0, 2) == reason(2)
    with pytest.raises(SurgeryError, match="the samples are empty"):
        reason(0)
