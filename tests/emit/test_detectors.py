"""Whole detectors, from the command line to the original's detections."""

import json
import runpy
import subprocess
import sys

import numpy as np
import onnx
import pytest

from surgery import apply
from surgery.emit.kernels import numpy_kernels
from surgery.emit.lowering.elementwise import BINARY
from surgery.recipe import Recipe
from surgery.testing import parse
from tests.emit.hosts import assert_same, skip_without_csharp, start, written
from tests.support import CASES, ROOT, SAMPLES, run_onnx


@pytest.fixture(scope="module")
def detections(tmp_path_factory):
    """Each subject with inputs, and what the original gives for them."""
    folder = tmp_path_factory.mktemp("detectors")
    mask, nms = SAMPLES / "detector.onnx", CASES / "nms_tail_batched.onnx"
    samples = {
        mask: [SAMPLES / "detector.npz"],
        nms: sorted(CASES.glob("nms_tail_batched.*.npz")),
    }
    subjects = {
        mask: written(mask, folder, "detector"),
        nms: written(nms, folder, ["split_tail"], "c:batch=3"),
    }
    return [
        (subjects[source], feeds, run_onnx(source, feeds))
        for source, paths in samples.items()
        for feeds in map(dict, map(np.load, paths))
    ]


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_two_detectors_in_one_program_give_the_original_detections(language, detections):
    counts = set()
    with start(language, *dict.fromkeys(subject for subject, *_ in detections)) as host:
        for subject, feeds, expected in detections:
            assert_same(host.tail(subject, run_onnx(subject.model, feeds)), expected)
            counts |= {value.size for value in expected.values()}
    assert min(counts) == 0 < max(counts)


def test_the_python_class_needs_no_tail_file(detections):
    for subject, feeds, expected in detections:
        subject.model.with_suffix(".tail.onnx").unlink(missing_ok=True)
        actual = runpy.run_path(str(subject.model.with_suffix(".py")))["Model"]().run(feeds)
        assert_same(actual, expected)
        assert {n: v.dtype for n, v in actual.items()} == {n: v.dtype for n, v in expected.items()}


def test_the_manifest_lists_the_files_and_the_check(surgery, tmp_path):
    skip_without_csharp()
    sample = SAMPLES / "detector.npz"
    model = sample.with_suffix(".onnx")
    assert not surgery(
        "apply", "detector", model, "--inputs", sample, "--emit", "csharp", "-o", "out"
    ).status
    emitted = json.loads((tmp_path / "out/detector.manifest.json").read_text())["emitted"]["csharp"]
    assert emitted["files"] == ["Detector.cs", "DetectorSentis.cs"]
    assert emitted["tail_calls_compared"] > 0
    assert "using Unity.InferenceEngine;" in (tmp_path / "out/DetectorSentis.cs").read_text()


def test_a_wrong_lowering_is_caught(surgery, tmp_path, monkeypatch):
    monkeypatch.setitem(BINARY, "Add", "subtract")
    sample = SAMPLES / "detector.npz"
    model = sample.with_suffix(".onnx")
    run = surgery("apply", "detector", model, "--inputs", sample, "--emit", "python", "-o", "out")
    assert run.status == 1
    assert "in the generated Python tail" in run.out + run.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("target", "request_", "file", "namespace"),
    [
        (None, "csharp:engine=barracuda", "NegBarracuda.cs", "Unity.Barracuda"),
        ("barracuda-1.3", "csharp", "NegBarracuda.cs", "Unity.Barracuda"),
        ("sentis-2.1", "csharp", "NegSentis.cs", "Unity.Sentis"),
        ("sentis-2.4", "csharp", "NegSentis.cs", "Unity.InferenceEngine"),
        ("sentis-2.6", "csharp", "NegSentis.cs", "Unity.InferenceEngine"),
        ("barracuda-3.0", "csharp:engine=sentis-2.1", "NegSentis.cs", "Unity.Sentis"),
    ],
)
def test_the_option_or_else_the_target_chooses_the_engine(
    target, request_, file, namespace, tmp_path
):
    onnx.save(parse("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }", 9), tmp_path / "neg.onnx")
    apply(Recipe((), target=target), tmp_path / "neg.onnx", tmp_path / "out", emit=[request_])
    assert f"using {namespace};" in (tmp_path / "out" / file).read_text()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ("csharp:engine=godot", "not one of the choices"),
        ("c:detection=5", 'did you mean "detections"'),
        ("c:batch=0", "batch is 0"),
        ("c:5", "is not OPTION=VALUE"),
    ],
)
def test_a_bad_option_is_refused(request_, message, surgery):
    run = surgery("apply", "detector", SAMPLES / "detector.onnx", "--emit", request_, "-o", "out")
    assert run.status == 2
    assert message in run.err


def test_finding_an_emitter_loads_no_optional_library():
    script = """
import sys
from surgery.core.contract.emitters import EMITTERS
EMITTERS.all()
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"tensorflow", "tf2onnx", "onnxruntime"} & set(loaded)


def test_a_threshold_that_rounding_flips_is_no_mismatch(tmp_path):
    text = """g (float[4096] x) => (bool[?] above) {
        hits = NonZero(x)
        flat = Squeeze(hits, zero)
        picked = Gather(x, flat)
        score = Sigmoid(picked)
        above = Greater(score, edge)
    }"""
    x = np.linspace(0.9999, 1.0001, 4096, dtype=np.float32)
    sigmoid = parse("g (float[4096] x) => (float[4096] y) { y = Sigmoid(x) }")
    theirs, ours = run_onnx(sigmoid, {"x": x})["y"], numpy_kernels.sigmoid(x)
    edge = np.minimum(theirs, ours)[theirs != ours][0]
    model = parse(text, zero=np.int64([0]), edge=edge)
    run = apply(["split_tail"], model, tmp_path, inputs=[{"x": x}], emit=["python"])
    assert run.succeeded
