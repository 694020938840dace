import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import surgery
from surgery import SurgeryError
from surgery.testing import ops, parse
from surgery.transforms.quantise.rounding import weights
from tests.support import run_onnx

WEIGHTS = {"quantise": {"to": "weights"}}
DENSE = "g (float[1,32] x) => (float[1,16] y) { y = Gemm(x, W) }"
LSTM = """g (float[t,1,16] x) => (float[t,{0},1,16] y) {{
    y = LSTM <hidden_size = 16, direction = "{1}"> (x, W, R)
}}"""
# The graph, the shape of W, and the axes along which its output channels lie.
LAYERS = {
    "Gemm": (DENSE, (32, 16), (1,)),
    "transposed Gemm": (DENSE.replace("Gemm", "Gemm <transB = 1>"), (16, 32), (0,)),
    "MatMul": ("g (float[1,2,32] x) => (float[1,2,16] y) { y = MatMul(x, W) }", (32, 16), (1,)),
    "left MatMul": ("g (float[32,2] x) => (float[16,2] y) { y = MatMul(W, x) }", (16, 32), (0,)),
    "Conv": ("g (float[1,8,6] x) => (float[1,16,4] y) { y = Conv(x, W) }", (16, 8, 3), (0,)),
    "ConvTranspose": (
        "g (float[1,8,6] x) => (float[1,16,8] y) { y = ConvTranspose(x, W) }",
        (8, 16, 3),
        (1,),
    ),
    "depthwise ConvTranspose": (
        "g (float[1,64,2] x) => (float[1,64,6] y) { y = ConvTranspose <group = 64> (x, W) }",
        (64, 1, 5),
        (0,),
    ),
    "LSTM": (LSTM.format(1, "forward"), (1, 64, 16), (0, 1)),
    "two-way LSTM": (LSTM.format(2, "bidirectional"), (2, 64, 16), (0, 1)),
}


def stored(model):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


@pytest.mark.parametrize("layer", LAYERS)
def test_each_output_channel_keeps_its_own_precision(layer):
    text, shape, axes = LAYERS[layer]
    rng = np.random.default_rng(1)
    sizes = 10.0 ** rng.uniform(-4, 0, [n if at in axes else 1 for at, n in enumerate(shape)])
    original = (rng.normal(size=shape) * sizes).astype(np.float32)
    recurrence = {"R": original / 2} if "LSTM" in layer else {}
    run = surgery.apply([WEIGHTS, "simplify"], parse(text, W=original, **recurrence))
    assert run.verdict.status == "approximate"
    values = stored(run.model())
    assert not any(v.dtype == np.float32 and v.ndim > 1 for v in values.values())
    restored = values["W/int8"].reshape(shape) * values["W/scales"].reshape(sizes.shape)
    others = tuple(at for at in range(len(shape)) if at not in axes)
    half_a_step = np.abs(original).max(others, keepdims=True) / 254
    assert (np.abs(restored - original) <= half_a_step * 1.001).all()


def test_the_recorded_error_is_the_real_one(tmp_path):
    model = parse(DENSE, W=(32, 16))
    x = np.random.default_rng(2).normal(size=(20, 32)).astype(np.float32)
    run = surgery.apply([WEIGHTS], model, tmp_path, inputs=[{"x": x}])
    exact, lossy = ([run_onnx(m, {"x": row[None]})["y"] for row in x] for m in (model, run.model()))
    (path,) = tmp_path.glob("*.manifest.json")
    manifest = json.loads(path.read_text())
    (accuracy,) = manifest["accuracy"]
    assert manifest["verdict"] == "approximate"
    assert (accuracy["examples"], accuracy["made_up"]) == (20, False)
    error = np.sqrt(np.mean(np.square(np.subtract(exact, lossy))))
    assert accuracy["outputs"]["y"]["rms_error"] == pytest.approx(error, rel=1e-3)
    assert surgery.verify(model, run).status == "approximate"


def test_a_classifier_has_its_agreement_counted():
    text = "g (float[1,32] x) => (float[1,16] y) { z = Gemm(x, W) y = Softmax(z) }"
    verdict = surgery.apply([WEIGHTS], parse(text, W=(32, 16))).verdict
    assert verdict.accuracy[0].outputs["y"].choices == 100
    assert "top-1 agreement" in verdict.reason


def test_drift_adds_up_through_the_state():
    text = """g (float[1,32] x, float[1,16] sum) => (float[1,16] y, float[1,16] next) {
        step = Gemm(x, W)
        next = Add(sum, step)
        y = Identity(next)
    }"""
    steps = [{"wire_state": {"pairs": {"sum": "next"}}}, WEIGHTS]
    (accuracy,) = surgery.apply(steps, parse(text, W=(32, 16))).verdict.accuracy
    (one_step,) = surgery.apply([WEIGHTS], parse(DENSE, W=(32, 16))).verdict.accuracy
    assert accuracy.steps == 1000
    assert accuracy.outputs["y"].drift > 10 * one_step.outputs["y"].rms_error


def test_a_fault_in_another_step_still_differs(monkeypatch):
    def skew(self, program):
        next(program.nodes("Gemm")).attrs["alpha"] = 1.001

    monkeypatch.setattr("surgery.transforms.optimise.simplify.Simplify.apply", skew)
    for steps in (["simplify", WEIGHTS], [WEIGHTS, "simplify"]):
        assert surgery.apply(steps, parse(DENSE, W=(32, 16))).verdict.status == "differs"


def test_a_tolerance_or_require_verified_refuses_the_loss():
    model = parse(DENSE, W=(32, 16))
    assert surgery.apply([WEIGHTS], model, tolerance=1e-4).verdict.status == "differs"
    assert surgery.apply([WEIGHTS], model, tolerance=0.05).succeeded
    assert not surgery.apply([WEIGHTS], model, require_verified=True).succeeded


def test_small_weights_and_those_with_other_readers_stay():
    text = """g (float[1,32] x) => (float[1,2] y, float[32,16] z) {
        h = Gemm(x, W)
        y = Gemm(h, small)
        z = Neg(W)
    }"""
    run = surgery.apply([WEIGHTS], parse(text, W=(32, 16), small=(16, 2)))
    assert run.verdict.status == "verified"
    assert "DequantizeLinear" not in ops(run.model())


def test_a_channel_of_zeros_stays_zero():
    levels, scales = weights._rounded(np.zeros((2, 4), np.float32), 0)
    assert not levels.any()
    assert np.isfinite(scales).all()


def test_an_old_opset_is_refused_by_the_step_and_raised_by_fix(tmp_path):
    model = parse(DENSE, opset=11, W=(32, 16))
    with pytest.raises(SurgeryError, match="set_opset"):
        surgery.apply([WEIGHTS], model)
    (target := tmp_path / "own.yaml").write_text("ops: [Gemm, DequantizeLinear]")
    run = surgery.fix(model, target, quantise="weights")
    assert (run.succeeded, run.verdict.status) == (True, "approximate")
    onnx.checker.check_model(run.model())


@pytest.mark.parametrize(
    ("target", "reason"), [("tflite-micro", "int8 or int16"), ("sentis-2.1", "gain nothing")]
)
def test_a_target_that_gains_nothing_is_refused(target, reason):
    with pytest.raises(SurgeryError, match=reason):
        surgery.fix(parse(DENSE, W=(32, 16)), target, quantise="weights")


def test_a_ruinous_error_is_the_last_word(surgery):
    values = np.random.default_rng(0).normal(size=(32, 16)).astype(np.float32)
    values[0] = 1e4
    onnx.save(parse(DENSE, W=values), "model.onnx")
    np.savez("x.npz", x=np.tile(np.arange(32, dtype=np.float32), (4, 1)))
    Path("recipe.yaml").write_text("version: 1\nsteps: [quantise: {to: weights}]")
    options = ["--inputs", "x.npz", "-o", "out", "--report", "report.html", "--quiet"]
    run = surgery("apply", "recipe.yaml", "model.onnx", *options)
    assert run.status == 0
    assert "WARNING" in run.out
    assert "ruined" in run.out.splitlines()[-1]
    assert "is ruinous" in Path("report.html").read_text()
    (record,) = json.loads(surgery("apply", "recipe.yaml", "model.onnx", *options, "--json").out)
    assert record["results"][0]["verdict"]["accuracy"][0]["outputs"]["y"]["rms_error"] > 1
