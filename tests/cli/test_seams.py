"""Features that meet in one run, through the command line."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery.testing import parse

SAMPLING_LSTM = parse(
    """g (float[N,T,4] x) => (int64[?,?] picks, float[N,5] action) {
        steps = Transpose<perm=[1,0,2]>(x)
        y, h = LSTM<hidden_size=5>(steps, w, r, "", "", h0)
        mean = Squeeze(h, first)
        noise = RandomNormalLike(mean)
        action = Add(mean, noise)
        high = Greater(action, mean)
        picks = NonZero(high)
    }""",
    w=(1, 20, 4),
    r=(1, 20, 5),
    h0=(1, 1, 5),
    first=np.array([0]),
)
STEPPED = ("fix_shapes: {batch: 1}", "step_recurrent")


def manifest(folder):
    return json.loads(Path(folder, "model.manifest.json").read_text())


def test_state_noise_and_a_tail_in_one_result(surgery, recipe):
    onnx.save(SAMPLING_LSTM, "model.onnx")
    steps = recipe(*STEPPED, "noise_inputs", "split_tail")
    run = surgery("apply", steps, "model.onnx", "-o", "out", "--emit", "python")
    assert (run.status, "tail outputs" in run.out) == (0, True)
    assert (manifest("out")["verdict"], len(manifest("out")["state"])) == ("verified", 2)
    assert surgery("verify", "model.onnx", "out/model.manifest.json").status == 0
    again = surgery("apply", "static", "out/model.onnx", "-o", "again")
    assert "does not carry without wire_state" in again.out
    assert "model.tail.onnx is not part of this result" in again.out


def test_fix_keeps_the_state_of_a_stepped_model(surgery, recipe):
    onnx.save(SAMPLING_LSTM, "model.onnx")
    assert surgery("apply", recipe(*STEPPED), "model.onnx", "-o", "cell").status == 0
    assert surgery("fix", "cell/model.onnx", "--target", "sentis-2.4", "-o", "out").status == 0
    assert surgery("verify", "cell/model.onnx", "out/model.manifest.json").status == 0
    assert surgery("apply", "out/model.recipe.yaml", "cell/model.onnx", "-o", "again").status == 0
    cell, fixed, again = (
        [(wire["input"], wire["output"], wire["initial"]) for wire in manifest(folder)["state"]]
        for folder in ("cell", "out", "again")
    )
    assert cell == fixed == again
    assert np.any(cell[0][2])
    assert "model.recipe.yaml" in manifest("out")["files"]


@pytest.mark.parametrize(
    ("initial", "message"), [("{h: [1, 2, 3]}", "does not fit"), ("{x: 1}", "takes state")]
)
def test_a_wrong_initial_state_is_refused(surgery, recipe, initial, message):
    text = "g (float[2] x, float[2] h) => (float[2] y, float[2] k) { k = Add(x, h) y = Neg(k) }"
    onnx.save(parse(text), "model.onnx")
    steps = recipe(f"wire_state: {{pairs: {{h: k}}, initial: {initial}}}")
    run = surgery("apply", steps, "model.onnx", "-o", "out")
    assert (run.status, message in run.err) == (2, True)


def test_fix_makes_no_tail_that_host_code_cannot_compute(surgery):
    onnx.save(parse("g (float[N,3,3] x) => (float[N] y) { a = Abs(x) y = Det(a) }"), "model.onnx")
    run = surgery("fix", "model.onnx", "--target", "sentis-2.4", "--shape", "x=1x3x3", "-o", "out")
    assert (run.status, manifest("out")["tail"]) == (1, None)
    assert "host code cannot compute Det" in run.out


def test_pad_with_int32_axes_is_not_broken(surgery):
    text = 'g (float[2,3] x) => (float[2,5] y) { y = Pad(x, pads, "", axes) }'
    onnx.save(parse(text, 18, pads=np.array([1, 1]), axes=np.array([1], np.int32)), "model.onnx")
    assert "broken-graph" not in surgery("check", "model.onnx", "--target", "sentis-2.4").out


def test_diff_ignores_how_an_exporter_numbers_free_dimensions(surgery):
    for number in (1, 2):
        text = f"g (float[unk__{number}] x) => (float[unk__{number}] y) {{ y = Neg(x) }}"
        onnx.save(parse(text), f"{number}.onnx")
    assert surgery("diff", "1.onnx", "2.onnx").status == 0


def test_a_saved_recipe_survives_a_run_on_a_new_export(surgery):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "model.onnx")
    assert surgery("fix", "model.onnx", "--target", "sentis-2.4", "-o", "out").status == 0
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Abs(x) }"), "model.onnx")
    assert surgery("apply", "out/model.recipe.yaml", "model.onnx", "-o", "out").status == 0
    assert Path("out/model.recipe.yaml").exists()


def test_a_custom_op_with_a_standard_name_is_unknown(surgery):
    model = parse("g (float[2] x) => (float[2] y) { y = mine.Relu(x) }")
    model.opset_import.add(domain="mine", version=1)
    onnx.save(model, "model.onnx")
    run = surgery("check", "model.onnx", "--target", "litert")
    assert (run.status, "unknown-op" in run.out) == (1, True)


def test_fix_does_not_decompose_in_circles(surgery):
    body = "places = NonZero(x) size = Shape(places) y = Expand(one, size)"
    onnx.save(parse(f"g (float[4] x) => (float[1,?] y) {{ {body} }}", one=(1,)), "model.onnx")
    assert surgery("fix", "model.onnx", "--target", "tflite-micro", "-o", "out").status == 0
    assert len(manifest("out")["steps"]) < 5
