"""Files of integers, run in TFLite Micro and held against onnxruntime."""

import json

import numpy as np
import onnx
import pytest

import surgery
from surgery import SurgeryError
from surgery.emit.tflite.integers import route
from surgery.emit.tflite.trimming import trim
from surgery.testing import ops, parse
from surgery.tflite import tools
from surgery.tflite.interpreters import Micro
from tests.support import run_onnx

pytestmark = pytest.mark.usefixtures("real_quantiser")

CLASSIFIER = parse(
    """g (float[1,2,8,8] x) => (float[1,5] y) {
        a = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (x, W)
        b = BatchNormalization(a, scale, shift, shift, variance)
        c = Relu(b)
        d = Conv <pads = [1, 1, 1, 1], group = 8> (c, D)
        e = Relu(d)
        f = Flatten(e)
        g = MatMul(f, M)
        h = Mul(g, small)
        y = Softmax(h)
    }""",
    W=(8, 2, 3, 3),
    D=(8, 1, 3, 3),
    M=(128, 5),
    scale=(8,),
    shift=(8,),
    variance=np.full(8, 2, np.float32),
    small=np.full(5, 0.3, np.float32),
)
CELL = parse(
    """g (float[1,8] x, float[1,8] state_in) => (float[1,8] y, float[1,8] state_out) {
        a = Gemm(x, W)
        kept = Mul(state_in, decay)
        state_out = Add(kept, a)
        y = Gemm(state_out, V)
    }""",
    W=(8, 8),
    V=(8, 8),
    decay=np.float32(0.9),
)
# One of each op that has an integer form, and a LeakyRelu, which has none.
ZOO = parse(
    """g (float[1,4,4,4] x) => (float[1,4,4,4] y, float[1,4,4] z, float[1,4,8,8] big,
                                float[1,16,2,2] deep, float[1,4,6,6] spread) {
        gate = Sigmoid(x)
        bent = Tanh(x)
        product = Mul(gate, bent)
        gap = Sub(product, x)
        leaked = LeakyRelu(gap)
        floor = Max(leaked, low)
        swished = HardSwish(floor)
        left, right = Split <axis = 3> (swished)
        joined = Concat <axis = 3> (right, left)
        y = Gather <axis = 1> (joined, order)
        padded = Pad(x, pads)
        mirrored = Pad <mode = "reflect"> (padded, pads)
        peaks = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (mirrored)
        means = ReduceMean <axes = [3], keepdims = 0> (peaks)
        sums = ReduceSum <keepdims = 0> (x, last)
        z = MatMul(means, sums)
        big = Resize <mode = "linear"> (x, , twice)
        positive = Relu(x)
        deep = SpaceToDepth <blocksize = 2> (positive)
        spread = ConvTranspose(x, W)
    }""",
    opset=14,
    low=np.float32(-0.5),
    order=np.array([2, 0, 3, 1]),
    pads=np.array([0, 0, 1, 1] * 2),
    last=np.array([3]),
    twice=np.array([1, 1, 2, 2], np.float32),
    W=(4, 4, 3, 3),
)


def examples(model, count, seed=0):
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return np.random.default_rng(seed).normal(size=(count, *shape[1:])).astype(np.float32)


def fixed(model, folder, **options):
    run = surgery.fix(model, "tflite-micro", folder, **options)
    assert run.succeeded, run.verdict.reason
    (manifest,) = folder.glob("*.manifest.json")
    return run, json.loads(manifest.read_text())


def answers(folder, manifest, x):
    facts = manifest["emitted"]["tflite"]
    inputs, outputs = ([port["name"] for port in facts[side]] for side in ("inputs", "outputs"))
    path = folder / facts["file"]
    contents = tools.call(trim, path, folder / "copy.tflite", inputs, dict(enumerate(outputs)))
    return Micro(path, contents).run([{"x": row[None]} for row in x])


@pytest.mark.parametrize("integers", ["int8", "int16"])
@pytest.mark.usefixtures("real_tools")
def test_a_classifier_is_all_integers_and_is_measured_on_unseen_examples(tmp_path, integers):
    x = examples(CLASSIFIER, 80)
    run, manifest = fixed(CLASSIFIER, tmp_path, quantise=integers, inputs=[{"x": x}])
    facts, (accuracy,) = manifest["emitted"]["tflite"], manifest["accuracy"]
    assert manifest["verdict"] == "approximate"
    assert facts["inputs"][0]["dtype"] == facts["outputs"][0]["dtype"] == integers
    assert not {"ADD", "DEQUANTIZE", "MUL", "PAD", "RELU"} & set(facts["ops"])
    unseen = x[3::4]
    exact = np.array([run_onnx(CLASSIFIER, {"x": row[None]})["y"] for row in unseen])
    lossy = np.array([call["y"] for call in answers(tmp_path, manifest, unseen)])
    loss = accuracy["outputs"]["y"]
    assert loss["rms_error"] == pytest.approx(np.sqrt(np.mean((exact - lossy) ** 2)), rel=0.01)
    assert loss["rms_error"] < 0.02
    assert (loss["agreed"], loss["choices"]) == ((exact.argmax(2) == lossy.argmax(2)).sum(), 20)
    assert accuracy["worst_layer"]
    assert surgery.verify(CLASSIFIER, run).status == "approximate"


def test_calibration_never_sees_the_examples_that_measure(tmp_path):
    x = examples(CLASSIFIER, 40)
    x[3::4] *= 50
    run, manifest = fixed(CLASSIFIER, tmp_path, quantise="int8", inputs=[{"x": x}])
    assert manifest["emitted"]["tflite"]["inputs"][0]["scale"] < 10 / 255
    assert run.verdict.accuracy[0].ruined == ["y"]


def test_the_examples_do_not_size_a_free_batch(tmp_path):
    model = parse("g (float[N,16] x) => (float[N,4] y) { y = Gemm(x, W) }", W=(16, 4))
    x = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32)
    run, manifest = fixed(model, tmp_path, quantise="int8", inputs=[{"x": x}])
    assert manifest["emitted"]["tflite"]["inputs"][0]["shape"] == [1, 16]
    assert run.verdict.accuracy[0].examples == 10


@pytest.mark.parametrize(
    "large",
    [
        "s = Sigmoid(x) corners = Mul(s, side) y = Concat <axis = 1> (corners, scores)",
        "s = Sign(x) r = Relu(s) m = Mul(r, mask) a = Add(scores, m) y = Concat <axis = 1> (a, a)",
    ],
    ids=["boxes", "mask"],
)
def test_large_values_do_not_excuse_the_loss_of_small_ones(tmp_path, large):
    body = f"logits = Gemm(x, W) scores = Sigmoid(logits) {large}"
    constants = {"W": (4, 4), "side": np.float32(640), "mask": np.float32(-1e9)}
    model = parse(f"g (float[1,4] x) => (float[1,8] y) {{ {body} }}", **constants)
    run, _ = fixed(model, tmp_path, quantise="int8", inputs=[{"x": examples(model, 80)}])
    (accuracy,) = run.verdict.accuracy
    assert accuracy.ruined == accuracy.drowned == ["y"]
    assert accuracy.outputs["y"].small.largest <= 1


@pytest.mark.parametrize("integers", ["int8", "int16"])
def test_every_op_with_an_integer_form_runs(tmp_path, integers):
    x = np.concatenate([examples(ZOO, 15)] * 4)  # so that nothing held back is out of range
    run, _ = fixed(ZOO, tmp_path, quantise=integers, inputs=[{"x": x}])
    for name, loss in run.verdict.accuracy[0].outputs.items():
        assert loss.rms_error < 0.05 * loss.spread, name
    assert any("stay float: " in note and "LEAKY_RELU" in note for note in run.verdict.notes)


def test_state_is_calibrated_on_rollouts_and_weights_are_advised(tmp_path):
    x = examples(CELL, 200)
    sample = {"x": x, "state_in": np.zeros_like(x)}
    run, _ = fixed(CELL, tmp_path, quantise="int8", inputs=[sample])
    (accuracy,) = run.verdict.accuracy
    assert accuracy.steps == 1000
    assert accuracy.outputs["y"].drift < 0.1 * accuracy.outputs["y"].rms
    assert any("--quantise weights" in note for note in run.outcome.results[0].notes)


def test_weights_that_the_quantiser_stores_outside_come_back_in(tmp_path):
    model = parse("g (float[1,1300] x) => (float[1,256] y) { y = Gemm(x, W) }", W=(1300, 256))
    run, _ = fixed(model, tmp_path, quantise="int8", inputs=[{"x": examples(model, 24)}])
    loss = run.verdict.accuracy[0].outputs["y"]
    assert loss.rms_error < 0.05 * loss.rms


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_examples_are_refused(count):
    samples = [{"x": examples(CLASSIFIER, count)}] if count else []
    with pytest.raises(SurgeryError, match="--inputs"):
        surgery.fix(CLASSIFIER, "tflite-micro", quantise="int8", inputs=samples)


@pytest.mark.parametrize(
    ("target", "reason"), [("sentis-2.1", "is for TFLite"), ("no-runtime", "to weights instead")]
)
def test_integers_need_a_tflite_target(target, reason):
    with pytest.raises(SurgeryError, match=reason):
        surgery.fix(CLASSIFIER, target, quantise="int8")


def test_a_wrong_conversion_does_not_hide_behind_approximate(tmp_path, monkeypatch):
    model = parse("g (float[1,8] x) => (float[1,8] y) { y = Elu <alpha = 1.1> (x) }")
    monkeypatch.setattr(route, "quantise", None)
    steps = [{"quantise": {"to": "int8"}}]
    run = surgery.apply(steps, model, inputs=[{"x": examples(model, 8)}])
    assert run.verdict.status == "differs"


@pytest.fixture(scope="module")
def quantised_already(tmp_path_factory, real_quantiser):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rows = iter(examples(CLASSIFIER, 50))

        def get_next(self):
            return next(({"x": row[None]} for row in self.rows), None)

    folder = tmp_path_factory.mktemp("qdq")
    steps = [{"quantise": {"to": "int8"}}]  # for its folding
    floats = surgery.apply(steps, CLASSIFIER, inputs=[{"x": examples(CLASSIFIER, 4)}]).model()
    onnx.save(floats, folder / "floats.onnx")
    path = folder / "model.onnx"
    quantization.quantize_static(folder / "floats.onnx", path, Reader(), per_channel=True)
    return path


@pytest.mark.usefixtures("real_tools")
def test_a_model_that_is_int8_stays_int8_with_its_own_scales(tmp_path, quantised_already):
    run, manifest = fixed(quantised_already, tmp_path, emit=["tflite"])
    assert "QuantizeLinear" in ops(run.model())
    (port,) = manifest["emitted"]["tflite"]["inputs"]
    scales = {t.name: t for t in onnx.load(quantised_already).graph.initializer}
    assert port["dtype"] == "int8"
    assert port["scale"] == pytest.approx(onnx.numpy_helper.to_array(scales["x_scale"]), 1e-5)
    x = examples(CLASSIFIER, 10, seed=5)
    for row, call in zip(x, answers(tmp_path, manifest, x), strict=True):
        expected = run_onnx(quantised_already, {"x": row[None]})["y"]
        np.testing.assert_allclose(call["y"], expected, atol=0.02)


@pytest.mark.usefixtures("real_tools")
def test_it_becomes_floats_where_only_verified_will_do(tmp_path, quantised_already):
    _, manifest = fixed(quantised_already, tmp_path, emit=["tflite"], require_verified=True)
    assert manifest["emitted"]["tflite"]["inputs"][0]["dtype"] == "float32"
    options = {"emit": ["tflite"], "require_verified": True}
    assert surgery.apply(["dequantise"], quantised_already, **options).succeeded
    assert not surgery.apply([], quantised_already, **options).verdict.accuracy
