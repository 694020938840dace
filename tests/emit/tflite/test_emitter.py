import json

import numpy as np
import onnx
import pytest

from surgery.core.base.errors import NativeError
from surgery.core.base.runtime import old_release
from surgery.emit.tflite import translation
from surgery.emit.tflite.trimming import trim
from surgery.testing import parse
from surgery.tflite import tools
from surgery.tflite.interpreters import LiteRt, Micro
from tests.support import SAMPLES, run_onnx

pytestmark = pytest.mark.usefixtures("real_litert")

CONVOLUTION = """g (float[1,3,6,6] x, float[1,5,2] z) => (float[1,5,2] copy, float[1,4,4,4] y) {
    y = Conv(x, w)
    copy = Identity(z)
}"""


@pytest.fixture
def emit(surgery, tmp_path):
    """Converts a model as it is. With no target, no rule stands in the way."""

    def run(model, *options):
        onnx.save(model, "model.onnx")
        (tmp_path / "recipe.yaml").write_text("version: 1\nsteps: []\nemit: [tflite]\n")
        return surgery("apply", "recipe.yaml", "model.onnx", "-o", "out", *options)

    return run


def facts(path):
    return json.loads(path.with_suffix(".manifest.json").read_text())["emitted"]["tflite"]


def interpreter(kind, path):
    inputs, outputs = ([s["name"] for s in facts(path)[side]] for side in ("inputs", "outputs"))
    copy = path.with_name("copy.tflite")
    return kind(path, tools.call(trim, path, copy, inputs, dict(enumerate(outputs))))


@pytest.mark.usefixtures("real_tools")
def test_the_rover_steps_in_tflite_micro_as_the_original_runs(surgery, tmp_path):
    options = ["--keep", "action", "--pin", "sequence_length=1", "--emit", "tflite", "-o", "out"]
    run = surgery("fix", SAMPLES / "rover.onnx", "--target", "tflite-micro", *options)
    assert run.status == 0, run.out
    path = tmp_path / "out/rover.tflite"
    assert facts(path)["flash_bytes"] == path.stat().st_size
    assert "FULLY_CONNECTED" in facts(path)["ops"]
    micro, rng = interpreter(Micro, path), np.random.default_rng(0)
    micro.arena = facts(path)["arena_bytes"]
    assert micro.arena <= 20 * 1024

    seen, noise = rng.normal(size=(4, 7)).astype("f"), rng.normal(0, 0.1, (4, 2)).astype("f")
    state = np.zeros((1, 40), np.float32)
    feeds = {"vector_observation:0": seen, "epsilon:0": noise, "recurrent_in:0": state}
    whole = run_onnx(SAMPLES / "rover.onnx", feeds | {"sequence_length:0": np.array(4, np.int32)})
    for step in range(4):
        call = {name: value[step % len(value)] for name, value in feeds.items()}
        (result,) = micro.run([call | {"recurrent_in:0": state}])
        state = result["recurrent_out:0"]
        np.testing.assert_allclose(result["action:0"][0], whole["action:0"][step], atol=1e-4)

    micro.arena -= 16
    with pytest.raises(NativeError):
        micro.run([call])


@pytest.mark.parametrize("options", [[], ["--no-verify"]])
def test_order_names_and_layout_are_those_of_the_onnx_file(emit, tmp_path, options):
    model = parse(CONVOLUTION, w=(4, 3, 3, 3))
    assert emit(model, *options).status == 0
    path, rng = tmp_path / "out/model.tflite", np.random.default_rng(0)
    assert [slot["name"] for slot in facts(path)["outputs"]] == ["copy", "y"]
    feeds = {"x": rng.random((1, 3, 6, 6), "f"), "z": rng.random((1, 5, 2), "f")}
    (result,) = interpreter(LiteRt, path).run([feeds])
    for name, expected in run_onnx(model, feeds).items():
        np.testing.assert_allclose(result[name], expected, atol=1e-5)


def test_a_wrong_fusion_is_avoided(emit):
    run = emit(
        parse("""g (float[1,8] x) => (float[1,8] y) <float six={6}, float zero={0}> {
            a = Mul(x, six)
            b = Clip(a, zero, six)
            y = Div(b, six)
        }""")
    )
    assert run.status == 0
    assert "node by node" in run.out


@pytest.mark.parametrize(
    ("node", "options", "reason"),
    [
        ("Elu<alpha=2.0>", [], "is off by"),
        ("Swish", [], "ONNX_SWISH"),
        ("Sign", ["--emit", "c"], "builtin opcode 'SIGN'"),
    ],
)
def test_a_file_that_fails_or_differs_is_not_written(
    emit, tmp_path, request, node, options, reason
):
    if "c" in options:  # which is for TFLite Micro
        request.getfixturevalue("real_tools")
    text = f"g (float[1,8] x) => (float[1,8] y) {{ a = Sin(x) bad = {node}(a) y = Add(a, bad) }}"
    run = emit(parse(text, 24 if node == "Swish" else 23), *options)
    if node == "Swish" and old_release():  # it cannot run opset 24, to compare with
        assert (run.status, "is too old" in run.err) == (2, True)
        return
    assert run.status == 1
    assert f'{node.partition("<")[0]} "bad"' in run.out
    assert reason in run.out
    assert not list(tmp_path.glob("out/*"))


def test_state_that_the_converter_hides_shows_at_the_second_call(emit):
    text = """g (float[3,1,2] x) => (float[3,1,1,4] y) { y = LSTM<hidden_size=4>(x, w, r) }"""
    run = emit(parse(text, w=(1, 16, 2), r=(1, 16, 4)), "--emit", "c")
    assert run.status == 1
    assert 'LSTM "y"' in run.out


def test_a_free_size_is_refused(emit):
    run = emit(parse("g (float[N,8] x) => (float[N,8] y) { y = Relu(x) }"))
    assert run.status == 2
    assert "fix_shapes" in run.err


def test_missing_tools_name_the_set_up_command(emit, monkeypatch):
    monkeypatch.setattr(tools, "CONVERTER_MODULES", ("a_converter_that_is_absent",))
    run = emit(parse("g (float[8] x) => (float[8] y) { y = Relu(x) }"))
    assert run.status == 2
    assert "surgery setup tflite" in run.err


def test_unrolled_steps_share_their_weights(surgery, tmp_path):
    text = "g (float[20,1,32] x) => (float[20,1,1,32] y) { y = GRU<hidden_size=32>(x, w, r) }"
    onnx.save(parse(text, w=(1, 96, 32), r=(1, 96, 32)), "gru.onnx")
    run = surgery("fix", "gru.onnx", "--target", "tflite-micro", "--emit", "tflite", "-o", "out")
    assert run.status == 0, run.out
    weight_bytes = 2 * 96 * 32 * 4
    assert (tmp_path / "out/gru.tflite").stat().st_size < 3 * weight_bytes


def test_a_wide_concatenation_is_nested(emit):
    parts = ", ".join(["x", "n"] * 60)
    text = f"g (float[1,2] x) => (float[1,240] y) {{ n = Neg(x) y = Concat<axis=1>({parts}) }}"
    assert emit(parse(text), "--emit", "c").status == 0


@pytest.mark.parametrize("keep", [True, False])
def test_tensors_keep_their_names_on_request(emit, tmp_path, keep):
    text = "g (float[1,8] x) => (float[1,8] y) { hidden = Sin(x) y = Cos(hidden) }"
    assert emit(parse(text), "--emit", f"tflite:names={keep}").status == 0
    assert (b"hidden" in (tmp_path / "out/model.tflite").read_bytes()) == keep


def test_a_model_that_onnxruntime_cannot_run_is_not_converted(emit):
    run = emit(parse("g (int16[1,4] x) => (int16[1,4] y) { y = Relu(x) }", 14))
    assert (run.status, "nothing to be compared with" in run.err) == (2, True)


def test_the_search_for_the_bad_node_is_bounded(emit, monkeypatch):
    monkeypatch.setattr(translation, "MOST_NODES_BISECTED", 2)
    text = """g (float[1,8] x) => (float[1,8] y) {
        a = Sin(x) b = Cos(a) bad = Elu<alpha=2.0>(x) y = Add(b, bad)
    }"""
    run = emit(parse(text))
    assert run.status == 1
    assert 'between Elu "bad" and Add "y"' in run.out


@pytest.mark.usefixtures("real_tools")
def test_over_budget_is_an_error_that_offers_quantising(surgery, tmp_path):
    text = "g (float[1,256] x) => (float[1,2] y) { wide = Gemm(x, w) y = Gemm(wide, v) }"
    onnx.save(parse(text, w=(256, 128), v=(128, 2)), "model.onnx")
    command = ["fix", "model.onnx", "--target", "tflite-micro", "-o", "out"]
    run = surgery(*command, "--flash", "128K")
    assert run.status == 1
    assert 'largest layers are Gemm "wide"' in run.out
    assert "--quantise int8" in run.out
    (footprint,) = json.loads((tmp_path / "out/model.manifest.json").read_text())["footprints"]
    assert footprint["flash"] > (tmp_path / "out/model.tflite").stat().st_size + 15_000
    assert surgery(*command, "--flash", footprint["flash"], "--ram", footprint["ram"]).status == 0
    assert surgery(*command, "--ram", footprint["ram"] - 1).status == 1
