import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import surgery
from surgery.plugin import step
from surgery.testing import ops, parse
from tests.support import ROOT, SAMPLES, dims, names

GRAPH = "g (float[N,2] x) => (float[N,2] y, float[N,2] z) { y = Softsign(x) z = Neg(x) }"


def test_a_proto_is_edited_in_memory_and_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = parse(GRAPH)
    steps = [{"keep_outputs": {"names": "z"}}, step("rename", outputs={"z": "minus"}), "simplify"]
    run = surgery.apply(steps, model, inputs={"x": np.ones((5, 2))}, emit="python")
    assert (run.succeeded, run.verdict.status, run.files) == (True, "verified", [])
    assert (ops(run.model()), names(run.model().graph.output)) == (["Neg"], ["minus"])
    assert set(run.contents()) == {"model.onnx", "model.py", "model.manifest.json"}
    assert surgery.verify(model, run).status == "verified"
    assert model == parse(GRAPH)
    assert not list(tmp_path.iterdir())


def test_paths_parts_and_params(tmp_path):
    run = surgery.apply(ROOT / "examples/split_policy.yaml", str(SAMPLES / "policy.onnx"), tmp_path)
    assert tmp_path / "policy.value.onnx" in run.files
    assert "value_estimate:0" in names(run.model("value").graph.output)
    with pytest.raises(surgery.SurgeryError, match="action, value"):
        run.model()
    fixed = surgery.apply("static", parse(GRAPH), params={"batch": 3}).model()
    assert dims(fixed.graph.input[0]) == [3, 2]


def test_check_then_fix(tmp_path):
    target = tmp_path / "ours.yaml"
    target.write_text("extends: sentis-2.1\nremove_ops: Softsign")
    (found,) = surgery.check(parse(GRAPH), target, select="unsupported-op")
    assert (found.severity, found.node, found.file) == ("error", "y", "")
    run = surgery.fix(parse(GRAPH), target, dims={"N": 1})
    assert run.succeeded
    assert "Softsign" not in ops(run.model())


def test_verify_tells_models_apart():
    other = parse(GRAPH.replace("Softsign", "Tanh"))
    assert surgery.verify(parse(GRAPH), other).status == "differs"


def test_bad_input_raises_our_error():
    with pytest.raises(surgery.SurgeryError, match="no such file"):
        surgery.load("absent.onnx")


def test_the_public_names_are_the_documented_ones():
    from surgery import plugin

    for module, page in ((surgery, "python.md"), (plugin, "plugins.md")):
        text = Path(ROOT, "docs", page).read_text("utf-8")
        assert [name for name in module.__all__ if name not in text] == []
        assert all(callable(getattr(module, name)) or name == "Tensor" for name in module.__all__)


THREADED = """
from concurrent.futures import ThreadPoolExecutor
import surgery

calls = [
    lambda: surgery.apply("static", "sample_models/policy.onnx"),
    lambda: surgery.apply("streaming", "sample_models/rover.onnx", emit="c"),
    lambda: surgery.fix("sample_models/grid_sensor.onnx", "barracuda-1.0"),
    lambda: surgery.fix("sample_models/grid_sensor.onnx", "barracuda-3.0"),
]
with ThreadPoolExecutor(4) as threads:
    runs = list(threads.map(lambda call: call(), calls * 10))
assert [run.verdict.status for run in runs] == ["verified"] * 40
assert [run.contents() for run in runs] == [call().contents() for call in calls] * 10
"""


def test_calls_from_threads_give_what_they_give_alone():
    """In a new process, so that the threads also race to import and register everything."""
    done = subprocess.run([sys.executable, "-c", THREADED], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
