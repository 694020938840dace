"""What a user reads of a conditional result, and output that is awkward to write."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import onnx
import pytest

from surgery.report import terminal
from surgery.testing import parse
from tests.support import FAULTS, ROOT, SAMPLES

DOUBLES = "g (double[4] x, bool[4] m) => (double[?] y) { p = Compress(x, m)  y = Neg(p) }"
CONDITION = "computes in float32"
ODD_MODELS = {
    "empty": "g (float[0,3] x) => (int64[2,?] y) { a = Relu(x)  y = NonZero(a) }",
    "strings": "g (string[2] x, bool[2] m) => (string[?] y) { y = Compress(x, m) }",
    "sequence": "g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }",
    "float8": "g (float8e4m3fn[2] x) => (float8e5m2[2] y) { y = Cast <to=19> (x) }",
}


@pytest.fixture
def conditional(surgery, recipe):
    for name in ("a.onnx", "b.onnx"):
        onnx.save(parse(DOUBLES), name)
    command = "apply", recipe("split_tail"), "a.onnx", "-o", "out", "--emit", "python"
    return lambda *more: surgery(*command, *more)


def test_a_conditional_result_says_when_it_is_wrong_and_what_to_do(conditional):
    run = conditional("--quiet", "--report", "r.html")
    assert run.status == 0
    for text in (run.out, Path("r.html").read_text()):
        assert text.index("known to be wrong") < text.index(CONDITION) < text.index("safe to use")
        assert "--range" not in text  # no range makes float32 as exact as float64
    verdict = json.loads(conditional("--json").out)[0]["results"][0]["verdict"]
    assert (verdict["status"], CONDITION in verdict["conditions"][0]) == ("conditional", True)


def test_a_range_is_advised_until_one_is_given(surgery):
    fix = "fix", FAULTS / "hashed_ids.onnx", "--target", "barracuda-3.0", "-o", "out"
    assert "--range" in surgery(*fix).out
    run = surgery(*fix, "--range", "x=0:9999999")
    assert "conditional" in run.out
    assert "--range" not in run.out


def test_conditions_show_in_a_refusal_a_summary_and_without_verification(conditional):
    run = conditional("--require-verified")
    assert (run.status, "nothing was written, as --require-verified" in run.out) == (1, True)
    assert "passed with conditions: a.onnx, b.onnx" in conditional("b.onnx").out
    unverified = conditional("--no-verify").out
    assert unverified.index("known to be wrong") < unverified.index(CONDITION)


def fix_into(stdout, out):
    words = "fix", SAMPLES / "grid_sensor.onnx", "-t", "sentis-2.4", "-o", out, "--no-verify"
    command = [sys.executable, "-m", "surgery", *words]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, cwd=ROOT)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_an_error(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = fix_into(full, tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("error: cannot write to standard output: No space")
    assert "Traceback" not in done.stderr


def test_a_closed_pipe_is_no_error(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = fix_into(writer, tmp_path)
    os.close(writer)
    assert (done.returncode, "error" in done.stderr.lower()) == (0, False)
    assert (tmp_path / "grid_sensor.manifest.json").exists()


@pytest.mark.parametrize("kind", ODD_MODELS)
def test_odd_types_get_a_result_or_a_refusal(surgery, recipe, kind):
    onnx.save(parse(ODD_MODELS[kind], 21), "m.onnx")
    apply = "apply", recipe("fold_constants"), "m.onnx", "-o", "out"
    for command in (("inspect", "m.onnx"), ("diff", "m.onnx", "m.onnx"), apply):
        assert surgery(*command).status == 0
        assert json.loads(surgery(*command, "--json").out)
    assert surgery(*apply, "--report", "r.html", "--emit=python", "--emit=c").status == 0
    run = surgery(*apply, "--emit=csharp")
    assert run.status == (2 if kind in ("strings", "sequence") else 0)
    assert not run.status or f"host code has no {kind[:6]}" in run.err


def test_long_work_shows_progress_in_a_pipe(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0.001)
    monkeypatch.setattr(terminal, "_verbosity", "normal")
    monkeypatch.setattr(terminal, "say", lambda _, text, stderr: "folding" in text and said.set())
    with terminal.progress() as update:
        update("folding")
        assert said.wait(60)


def test_onnxruntimes_own_dump_waits_for_verbose(surgery):
    text = """g (float[n,4] x, int64[2] s) => (float[a,b] y) {
        none = Sub(s, s) shape = Add(none, odd) y = Reshape(x, shape)
    }"""
    onnx.save(parse(text, odd=[7, 1003]), "m.onnx")
    command = "apply", "static", "m.onnx", "-o", "out"
    assert "Non-zero status code" in surgery(*command, "--verbose").out
    out = surgery(*command).out
    assert "cannot be reshaped" in out
    assert "Non-zero status code" not in out
