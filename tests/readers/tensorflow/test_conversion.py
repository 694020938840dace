import hashlib
import importlib.util
import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery import api
from surgery.core.base.errors import SurgeryError
from surgery.readers.source import Source
from surgery.readers.tensorflow import source
from tests.support import SAMPLES, names, run_onnx

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("tf2onnx") and not os.environ.get("CI"),
    reason="needs the tensorflow extra",
)

MODELS = Path(__file__).with_name("models")
ROVER = SAMPLES / "rover.pb"


def converted(name, *steps):
    run = api.apply(steps, MODELS / name, require_verified=True)
    assert run.succeeded
    return run.model()


def ports(model):
    return names(model.graph.input), names(model.graph.output)


def test_a_frozen_policy_converts_verifies_and_replays(surgery, recipe):
    steps = recipe("pin_inputs: {values: {sequence_length: 1}}", "keep_outputs: {names: [action]}")
    run = surgery("apply", steps, ROVER, "-o", "out")
    assert (run.status, run.err) == (0, "")
    assert "compared with TensorFlow's own results" in run.out
    manifest = json.loads(Path("out/rover.manifest.json").read_text())
    digest = hashlib.sha256(ROVER.read_bytes()).hexdigest()
    assert manifest["source"] == {"file": "rover.pb", "sha256": digest}
    assert manifest["verdict"] == "verified"

    source.worker.stop()  # a new process has other addresses and hash tables
    assert surgery("verify", ROVER, "out/rover.manifest.json", "--require-verified").status == 0
    assert surgery("apply", steps, ROVER, "-o", "again").status == 0
    assert Path("again/rover.onnx").read_bytes() == Path("out/rover.onnx").read_bytes()


@pytest.mark.parametrize(
    "name", ["saved_v1", "saved_v2", "saved_with_slots", "dense.keras", "dense.h5"]
)
def test_declared_names_and_weights_arrive(name):
    results = run_onnx(converted(name), {"x": np.ones((1, 3), np.float32)})
    np.testing.assert_allclose(results["y"], [[0.6, 0.9]], rtol=1e-6)


def test_a_policy_checkpoint_keeps_its_value_head_and_constants():
    outputs = ["action:0", "optimizer/value_estimate:0", "memory_size:0"]
    assert ports(converted("policy")) == (["vector_observation:0"], outputs)


def test_training_is_left_out_of_any_other_checkpoint():
    assert ports(converted("classifier")) == (["x:0"], ["scores:0"])


def test_keep_reaches_an_inner_tensor():
    assert "mean:0" in ports(converted("policy", {"keep_outputs": {"names": ["mean"]}}))[1]


def test_options_override_what_is_found():
    cut = {"read_tensorflow": {"inputs": ["mean"], "outputs": ["action"]}}
    assert ports(converted("policy", cut)) == (["mean:0"], ["action:0"])
    other = {"read_tensorflow": {"signature": "negated"}}
    assert ports(converted("saved_v2", other)) == (["x"], ["minus"])


def test_a_placeholder_with_a_default_can_be_pinned():
    model = converted("classifier", {"pin_inputs": {"values": {"sharpness": 0}}})
    assert run_onnx(model, {"x:0": np.ones((1, 3), np.float32)})["scores:0"].tolist() == [
        [0.5, 0.5]
    ]


def test_an_input_of_unknown_rank_can_be_shaped():
    steps = {"fix_shapes": {"shapes": {"x": [1, 3]}}}, {"keep_outputs": {"names": ["y"]}}
    onnx.checker.check_model(converted("awkward.bytes", *steps), full_check=True)


def test_a_wrong_conversion_is_caught_and_blamed(monkeypatch, tmp_path):
    model = onnx.load(Source.open(MODELS / "policy").onnx)
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    onnx.save(model, tmp_path / "wrong.onnx")
    monkeypatch.setattr(source.TensorFlowSource, "onnx", tmp_path / "wrong.onnx")
    verdict = api.apply(["fold_constants"], MODELS / "policy").outcome.results[0].verdict
    assert (verdict.status, verdict.first_bad_step) == ("differs", "the conversion to ONNX")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("awkward.bytes", {}, "give its shape with --shape x="),
        ("policy", {"outputs": ["actoin"]}, 'did you mean "action"'),
        ("saved_v2", {"signature": "negate"}, 'did you mean "negated"'),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(SurgeryError, match=message):
        converted(name, {"read_tensorflow": options})


def test_an_op_that_does_not_convert_is_named():
    with pytest.raises(SurgeryError, match='cannot convert Lgamma "gamma"'):
        converted("awkward.bytes", {"fix_shapes": {"shapes": {"x": [1, 3]}}})


def test_a_graph_without_its_checkpoint_is_refused(tmp_path):
    with pytest.raises(SurgeryError, match="not frozen"):
        api.load(shutil.copy(MODELS / "policy/raw_graph_def.pb", tmp_path))


def test_a_truncated_graph_is_refused(tmp_path):
    (tmp_path / "cut.pb").write_bytes(ROVER.read_bytes()[:5000])
    with pytest.raises(SurgeryError, match="check that the files are whole"):
        api.load(tmp_path / "cut.pb")


def test_an_onnx_model_has_nothing_to_read():
    with pytest.raises(SurgeryError, match="not a TensorFlow model"):
        api.apply(["read_tensorflow"], SAMPLES / "grid_sensor.onnx")


def test_tensorflow_can_be_asked_for_inner_tensors():
    opened = Source.open(MODELS / "policy")
    judge, program = opened.judge(), opened.load()
    assert (judge.has_tensor("mean:0"), judge.has_tensor("absent:0")) == (True, False)
    feeds = {"vector_observation:0": np.ones((1, program.inputs[0].shape[1]), np.float32)}
    (theirs,) = judge([feeds], ["mean:0"])
    ours = run_onnx(converted("policy", {"keep_outputs": {"names": ["mean"]}}), feeds)
    np.testing.assert_allclose(theirs["mean:0"], ours["mean:0"], rtol=1e-5)
