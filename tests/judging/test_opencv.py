"""The built-in targets and judge, against the real OpenCV 4 that the tests install."""

import cv2
import numpy as np
import onnx
import pytest

import surgery
from surgery.testing import parse
from tests.support import SAMPLES, run_onnx

PADDED_LOW = parse(
    """g (float[1,4,6,6] x) => (float[1,2,3,3] y) {
        c = Conv<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x, W)
        y = Hardmax<axis=1>(c)
    }""",
    W=(2, 4, 3, 3),
)


def test_the_rules_predict_what_the_real_importer_does():
    found = {(each.rule, each.node) for each in surgery.check(PADDED_LOW, "opencv-4")}
    assert found == {("judge", "c"), ("faulty-form", "c"), ("unsupported-op", "y")}


@pytest.mark.parametrize("by", [{"target": "opencv-4"}, {"judge": "opencv-4"}], ids=str)
def test_a_repaired_model_is_right_in_opencv(tmp_path, by):
    run = surgery.fix(PADDED_LOW, **by)
    assert run.succeeded
    assert run.verdict.judge == "opencv-4"
    onnx.save(run.model(), tmp_path / "fixed.onnx")
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "fixed.onnx"))
    x = np.random.default_rng(1).normal(size=(1, 4, 6, 6)).astype(np.float32)
    net.setInput(x)
    np.testing.assert_array_equal(net.forward(), run_onnx(PADDED_LOW, {"x": x})["y"])


def test_a_recurrent_policy_gets_through():
    assert surgery.fix(SAMPLES / "rover.onnx", "opencv-4", pins={"sequence_length": 1}).succeeded


def test_another_version_goes_by_its_rules_alone():
    run = surgery.fix(PADDED_LOW, "opencv-5")
    assert (run.succeeded, run.verdict.judge) == (True, "")
    with pytest.raises(surgery.SurgeryError, match="opencv-python-headless==5"):
        surgery.check(PADDED_LOW, judge="opencv-5")


def test_a_model_that_onnxruntime_cannot_run_goes_by_the_rules_alone():
    model = parse("g (double[2,3] x) => (double[2,3] y) { y = Erf(x) }")
    assert "judge" not in {found.rule for found in surgery.check(model, "opencv-4")}
    with pytest.raises(surgery.SurgeryError, match="which a judge is held to"):
        surgery.check(model, judge="opencv-4")
