"""The self-test in C# passes on the written model, and fails once its weights are changed."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from surgery import SurgeryError, apply
from surgery.emit.selftest import csharp
from surgery.testing import parse
from tests.emit.csharp.models import CARRY_MEMORY, CELL, ENGINES, text_model, write
from tests.emit.csharp.project import play
from tests.support import SAMPLES, run_onnx

SCRIPT = """foreach (string file in new[] { "net.onnx", "changed.onnx" })
        Note(file, NetSelfTest.Run(StandIn.Load(file)) ? 1 : 0);
    foreach (string line in UnityEngine.Debug.Lines.Concat(UnityEngine.Debug.Errors))
        Note(line, 0);"""
RNG = np.random.default_rng(0)
DENSE = parse(
    "g (float[1,64] x) => (float[1,32] y) { y = MatMul(x, w) }",
    w=np.float32(RNG.normal(size=(64, 32))),
)


def change_weights(folder, factor=1.02):
    """Scales the largest float constant."""
    model = onnx.load(folder / "net.onnx")
    floats = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT]
    weight = max(floats, key=lambda t: np.prod(t.dims))
    scaled = numpy_helper.to_array(weight) * np.float32(factor)
    weight.CopyFrom(numpy_helper.from_array(scaled, weight.name))
    onnx.save(model, folder / "changed.onnx")


def outcome(tmp_path, model, engine, steps=(), change=None, **settings):
    run = write(tmp_path, model, "net", engine, steps, emit=["selftest"], verify=True, **settings)
    change_weights(tmp_path / "out", **(change or {}))
    shown = play(tmp_path / "out", engine, SCRIPT)
    assert (shown.pop("net.onnx"), shown.pop("changed.onnx")) == ([1], [0]), list(shown)
    return run, list(shown)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_backend_is_tried_and_logged(engine, tmp_path):
    _, lines = outcome(tmp_path, CELL, engine, CARRY_MEMORY)
    assert [" passed: " in line for line in lines] == [True] * 3 + [False] * 3
    assert all("is off by" in line and line.startswith("Net on ") for line in lines)


def test_weights_that_only_the_state_meets_are_checked(tmp_path):
    text = """g (float[B,2] x, float[B,2] memory_in) => (float[B,2] y, float[B,2] memory_out) {
        y = Add(x, memory_in)
        memory_out = Mul(y, decay)
    }"""
    outcome(tmp_path, parse(text, decay=np.float32([0.5, 0.9])), "sentis", CARRY_MEMORY)


@pytest.mark.parametrize(
    ("model", "steps", "settings"),
    [
        (text_model(), [], {}),
        (SAMPLES / "decoder.onnx", "decoder", {"change": {"factor": 1.5}}),
        (SAMPLES / "rover.onnx", "streaming", {}),
        (SAMPLES / "detector.onnx", "detector", {"inputs": SAMPLES / "detector.npz"}),
    ],
    ids=["text", "decoder", "rover", "detector"],
)
def test_other_kinds_of_model(model, steps, settings, tmp_path):
    outcome(tmp_path, model, "sentis", steps, **settings)


def test_a_quantised_result_is_held_to_its_own_error_from_the_original(tmp_path):
    run, lines = outcome(
        tmp_path, DENSE, "sentis", [{"quantise": {"to": "weights"}}], {"factor": 1.1}
    )
    assert run.verdict.status == "approximate"
    x = {"x": np.float32(RNG.normal(size=(1, 64)))}
    error = np.abs(run_onnx(DENSE, x)["y"] - run_onnx(tmp_path / "out/net.onnx", x)["y"]).max()
    logged = float(lines[0].partition("is off by ")[2].partition(",")[0])
    assert error / 5 < logged < error * 5


def test_it_compiles_in_a_namespace_and_runs_as_a_component(tmp_path):
    options = {"options": ",namespace=Game", "emit": ["selftest"], "verify": True}
    write(tmp_path, DENSE, "action", "sentis-2.1", **options)
    script = """UnityEngine.SystemInfo.supportsComputeShaders = false;
        Live(new Game.ActionSelfTest(), StandIn.Load("action.onnx"), 1);
        foreach (string line in UnityEngine.Debug.Lines) Note(line.Split(':')[0], 0);"""
    assert list(play(tmp_path / "out", "sentis-2.1", script)) == [
        "Action on CPU passed",
        "Action on GPUCompute cannot run",
        "Action on GPUPixel passed",
    ]


def test_a_model_may_have_the_name_of_one_of_its_own_types(tmp_path):
    write(tmp_path, DENSE, "result", "sentis", emit=["selftest"], verify=True)
    script = 'Note("passed", ResultSelfTest.Run(StandIn.Load("result.onnx")) ? 1 : 0);'
    assert play(tmp_path / "out", "sentis", script) == {"passed": [1]}


def test_a_large_input_makes_no_large_file(tmp_path):
    text = "g (float[1,3,256,256] x) => (float[1,3,256,256] y) { y = Mul(x, w) }"
    outcome(tmp_path, parse(text, w=np.float32(RNG.normal(size=256))), "sentis")
    assert (tmp_path / "out/NetSelfTest.cs").stat().st_size < 100_000


def test_data_that_may_stop_a_project_from_compiling_gets_a_warning(monkeypatch):
    assert not apply([], DENSE, emit=["csharp", "selftest"]).findings
    monkeypatch.setattr(csharp, "MOST_BYTES", 100)
    (finding,) = apply([], DENSE, emit=["csharp", "selftest"]).findings
    assert finding.rule == "large-selftest"


def test_the_run_names_what_is_not_checked_and_tries_more_where_there_are_only_choices():
    text = """g (float[1,4] x) => (int64[1,1] best, int32[1,1] drawn) {
        best = ArgMax<axis=1>(x)
        drawn = Multinomial(x)
    }"""
    (result,) = apply([], parse(text), emit=["csharp", "selftest"]).outcome.results
    (note,) = (note for note in result.notes if "SelfTest" in note)
    assert int(note.split()[2]) > 3
    assert "allows no error; it cannot check drawn" in note


RANDOM = parse(
    """g (float[2] x) => (float[2] y, float version) {
        y = RandomNormalLike(x)
        version = Identity(three)
    }""",
    three=np.float32(3),
)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (DENSE, {"emit": ["selftest", "c"]}, "needs code that runs the whole model"),
        (DENSE, {"emit": ["selftest", "csharp"], "verify": False}, "which ran on none"),
        (RANDOM, {"emit": ["selftest", "csharp"]}, "has no answer to ask for"),
    ],
)
def test_a_test_that_could_not_fail_is_refused(model, settings, message):
    with pytest.raises(SurgeryError, match=message):
        apply([], model, **settings)
