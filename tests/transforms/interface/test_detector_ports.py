import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, parse, run_verified
from surgery.transforms.interface.prepare_image import PrepareImage
from surgery.transforms.interface.split_output import SplitOutput
from surgery.transforms.tail.split_tail import SplitTail
from tests.support import CASES, dims, names, run_onnx

IMAGE = "g (float[batch,3,5,6] image) => (float[batch,3,5,6] y) { y = Neg(image) }"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def test_raw_pixels_are_prepared_as_training_did():
    step = PrepareImage(mean=MEAN, std=STD, swap_red_blue=True, layout="NHWC", dtype="uint8")
    model = run_verified(parse(IMAGE), step)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3), np.uint8)
    prepared = ((pixels[..., ::-1] / 255 - MEAN) / STD).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(run_onnx(model, {"image": pixels})["y"], -prepared, atol=1e-5)


def test_only_what_is_asked_for_is_added():
    assert ops(run_verified(parse(IMAGE), PrepareImage())) == ["Mul", "Neg"]


def test_a_detector_is_verified_from_raw_pixels():
    sample = dict(np.load(CASES / "nms_tail_batched.busy.npz"))
    steps = SplitTail(), PrepareImage(mean=0.5, std=0.25, layout="NHWC")
    model = run_verified(CASES / "nms_tail_batched.onnx", *steps, inputs=sample)
    assert dims(model.graph.input[0]) == ["batch", 8, 8, 3]


@pytest.mark.parametrize(
    ("shape", "step", "message"),
    [
        ("1,3,5,6", PrepareImage(mean=(0.5, 0.5)), "mean has 2 values"),
        ("1,1,5,6", PrepareImage(swap_red_blue=True), "no red and blue"),
        ("1,3,5,3", PrepareImage(), "set model_layout"),
        ("1,3", PrepareImage(), "rank 4"),
    ],
)
def test_a_preparation_that_does_not_fit_is_refused(shape, step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}"), step)


def test_boxes_leave_apart_from_scores():
    step = SplitOutput("decoded", {"boxes": 4, "scores": -1})
    model = run_verified(CASES / "decode_by_scatter_mixed_ranges.onnx", step)
    assert names(model.graph.output) == ["boxes", "scores"]
    assert [dims(output) for output in model.graph.output] == [[1, 16, 4], [1, 16, 2]]


JOINED = """g (float[1,2,7] x) => (float[1,6,7] rows, float[1,2,7] last) {
    centres = Neg(x)
    sizes = Exp(x)
    last = Sigmoid(x)
    rows = Concat<axis=1>(centres, sizes, last)
}"""


def test_columns_that_were_joined_never_meet():
    model = run_verified(parse(JOINED), SplitOutput("rows", {"boxes": 4, "scores": 2}, axis=1))
    assert names(model.graph.output) == ["boxes", "scores", "last"]
    assert "Slice" not in ops(model)
    assert [list(n.input) for n in model.graph.node if n.op_type == "Concat"] == [
        ["centres", "sizes"]
    ]


def test_an_output_of_the_tail_splits_too():
    sample = dict(np.load(CASES / "nms_tail_batched.busy.npz"))
    steps = SplitTail(), SplitOutput("kept_boxes", {"centres": 2, "sizes": 2})
    model = run_verified(CASES / "nms_tail_batched.onnx", *steps, inputs=sample)
    assert "centres" not in names(model.graph.output)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (SplitOutput("rows", {"a": 4, "b": 2}), "has 7 columns"),
        (SplitOutput("rows", {"a": 4, "last": 3}), "is taken"),
        (SplitOutput("rows", {"a": 1}, axis=3), "no fixed size"),
    ],
)
def test_columns_that_do_not_fit_are_refused(step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(parse(JOINED), step)
