import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pytest

from surgery import api
from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import load
from surgery.core.files.save import save
from surgery.core.graph import Constant
from surgery.readers.source import Source
from surgery.readers.tensorflow import source as tensorflow
from surgery.readers.tflite import TfliteSource
from surgery.testing import parse
from surgery.tflite import tools
from tests.support import run_onnx

pytestmark = [
    pytest.mark.skipif(
        not importlib.util.find_spec("tf2onnx") and not os.environ.get("CI"),
        reason="needs the tensorflow extra",
    ),
    pytest.mark.usefixtures("real_tools"),
]

MODELS = Path(__file__).with_name("models")


def model(name):
    return MODELS / f"{name}.tflite"


def described(ports):
    return [(port.name, str(port.dtype), tuple(port.shape)) for port in ports]


@pytest.mark.parametrize("name", ["float", "int8", "uint8", "ports"])
def test_inputs_and_outputs_are_the_files_own(name):
    source = Source.open(model(name))
    program, contents = source.load(), source.examination.contents
    assert described(program.inputs) == described(contents.inputs)
    assert described(program.outputs) == described(contents.outputs)


def test_a_float_file_is_fixed_verified_and_replayed(surgery):
    run = surgery("fix", model("float"), "--target", "sentis-2.4", "-o", "out")
    assert (run.status, run.err) == (0, "")
    assert "compared with LiteRT's own results" in run.out
    assert json.loads(Path("out/float.manifest.json").read_text())["verdict"] == "verified"

    tensorflow.worker.stop()  # a new process has other addresses and hash tables
    again = surgery("verify", model("float"), "out/float.manifest.json", "--require-verified")
    assert again.status == 0


@pytest.mark.parametrize("name", ["ports", "branches", "weights_behind"])
def test_floats_are_verified(name):
    assert api.apply([], model(name)).verdict.status == "verified"


def test_a_file_that_we_wrote_is_read_back(tmp_path):
    """Its inner tensors have no names, and its Split has a vector for an axis."""
    halves = parse(
        """halves (float[1,4] x) => (float[1,2] y) {
        a, b = Split<axis = 1>(x)
        y = Mul(a, b)
    }""",
        opset=17,
    )
    assert api.fix(halves, "litert", tmp_path, emit=["tflite"]).succeeded
    assert api.apply([], next(tmp_path.glob("*.tflite"))).verdict.status == "verified"


def test_free_sizes_stay_free():
    run = api.apply([], model("free_size"))
    assert run.verdict.status == "verified"
    (result,) = run_onnx(run.model(), {"image": np.ones((1, 5, 7, 3), np.float32)}).values()
    assert result.shape == (1, 5, 7, 8)


@pytest.mark.parametrize("name", ["int8", "uint8", "int8_branches", "old_form", "hybrid"])
def test_a_quantised_file_says_how_far_its_integer_kernels_are(name):
    verdict = api.apply([], model(name)).verdict
    assert verdict.status == "approximate"
    assert "its integer kernels round elsewhere" in verdict.reason


def test_that_distance_is_still_told_after_a_lossy_step():
    verdict = api.apply(["dequantise", {"quantise": {"to": "weights"}}], model("hybrid")).verdict
    assert any("integer kernels round elsewhere" in note for note in verdict.notes)


@pytest.mark.parametrize("name", ["float_beta", "int8_beta"])
def test_a_mistake_of_the_converter_differs(name):
    verdict = api.apply([], model(name)).verdict
    assert (verdict.status, verdict.first_bad_step) == ("differs", "the conversion to ONNX")


def test_a_fault_of_under_a_step_is_not_taken_for_rounding(monkeypatch, tmp_path):
    program = load(Source.open(model("int8")).onnx)
    bias = next(program.nodes("Conv")).inputs[2].producer
    bias.inputs[1] = Constant("wrong_scale", bias.inputs[1].value * np.float32(1.01))
    save(program, tmp_path / "wrong.onnx")
    monkeypatch.setattr(TfliteSource, "convert", lambda _: (tmp_path / "wrong.onnx").read_bytes())
    assert api.apply([], model("int8")).verdict.status in ("not verified", "differs")


@pytest.mark.parametrize(
    ("name", "cause"), [("custom", "cannot convert Sharpen"), ("int16", "quantised to int16")]
)
def test_what_does_not_convert_is_named(name, cause):
    with pytest.raises(SurgeryError, match=cause):
        api.apply([], model(name))


def test_without_litert_the_set_up_is_named(monkeypatch):
    monkeypatch.setattr(tools, "missing", lambda *modules: list(modules))
    with pytest.raises(SurgeryError, match=r"reading a \.tflite needs") as refusal:
        api.apply([], model("float"))
    assert tools.SETUP_COMMAND in refusal.value.help
