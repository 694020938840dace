"""The self-test in C passes on the written model, and fails once its weights are changed."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery import apply, fix
from surgery.testing import parse
from tests.emit.csharp.models import CARRY_MEMORY, CELL, text_model
from tests.emit.csharp.project import play
from tests.emit.hosts import SANITIZED, STRICT, build
from tests.emit.selftest.test_csharp import DENSE
from tests.emit.tflite import test_wrapper
from tests.support import SAMPLES

MAIN = "int net_selftest(void);\nint main(void) { return net_selftest(); }\n"
HITS = parse(
    """g (float[8] x) => (int64[1,N] hits, float[8] y) {
        y = Mul(x, w)
        above = Greater(y, edge)
        hits = NonZero(above)
    }""",
    w=np.float32(np.linspace(0.3, 2, 8)),
    edge=np.float32(0.25),
)
# A model, the recipe before `fix`, and the options of `fix`.
MODELS = {
    "state": (CELL, CARRY_MEMORY, {}),
    "integers": (text_model(5, 1), [], {}),
    "free output": (HITS, [], {}),
    "rover": (SAMPLES / "rover.onnx", "streaming", {}),
    "quantised": (DENSE, [], {"quantise": "weights"}),
}


def written(kind, folder, *emit):
    model, recipe, options = MODELS[kind]
    apply(recipe, model, folder / "before/net.onnx", verify=False)
    run = fix(folder / "before/net.onnx", "no-runtime", folder, emit=["selftest", *emit], **options)
    assert run.verdict.status == ("approximate" if options else "verified")


def change_weights(path, factor):
    """Scales the longest list of floats."""
    text = path.read_text()
    longest = max(re.findall(r"(?:-?\d[\d.e+-]*f,\s+){4,}", text), key=len)
    scaled = re.sub(r"(-?\d[\d.e+-]*)f", lambda m: f"{float(m[1]) * factor:e}f", longest)
    path.write_text(text.replace(longest, scaled))


def status(folder, *flags):
    (folder / "main.c").write_text(MAIN)
    build("gcc", *STRICT, *flags, *folder.glob("*.c"), "-lm", "-o", folder / "main")
    return subprocess.run([folder / "main"], check=False).returncode


@pytest.mark.parametrize("kind", MODELS)
def test_with_no_runtime(kind, tmp_path):
    written(kind, tmp_path, "c")
    assert status(tmp_path, *SANITIZED) == 0
    change_weights(tmp_path / "net.c", 1.1 if kind == "quantised" else 1.02)
    assert 0 < status(tmp_path, "-O2", "-ffast-math") < 100


def test_csharp_with_no_runtime(tmp_path):
    written("state", tmp_path, "csharp:namespace=Game")
    script = "Note(\"passed\", Game.NetSelfTest.Run(line => Note(line.Split(':')[0], 0)) ? 1 : 0);"
    assert play(tmp_path, "sentis", script) == {"Net passed": [0], "passed": [1]}
    change_weights(tmp_path / "Net.cs", 1.02)
    assert play(tmp_path, "sentis", script) == {"Net FAILED": [0], "passed": [0]}


def test_with_tflite_micro_its_state_noise_and_tail(tmp_path, real_tools):
    """The stand-in for the library computes this one model, whose weight is its 2."""
    onnx.save(parse(test_wrapper.MODEL), tmp_path / "net.onnx")
    out, library = tmp_path / "out", tmp_path / "library"
    fix(tmp_path / "net.onnx", "tflite-micro", out, emit=["selftest", "tflite", "c"])
    shutil.copytree(Path(test_wrapper.__file__).with_name("stand_in"), library)
    interpreter = next(library.rglob("micro_interpreter.h"))

    def linked():
        build("g++", "-c", "-I", library, out / "net_tflm.cc", "-o", out / "wrapper.o")
        return status(out, out / "wrapper.o", "-lstdc++")

    assert linked() == 0
    interpreter.write_text(interpreter.read_text().replace("2 * at(3)", "2.02f * at(3)"))
    assert linked() == 2  # the first call that the state reaches


def test_int8_is_held_to_the_error_of_the_tflite(tmp_path, real_tools, real_quantiser):
    samples = {"x": np.float32(np.random.default_rng(0).normal(size=(40, 64)))}
    options = {"emit": ["c", "selftest"], "inputs": samples, "quantise": "int8"}
    run = fix(DENSE, "tflite-micro", tmp_path / "net.onnx", **options)
    (loss,) = run.verdict.accuracy[0].outputs.values()
    text = (tmp_path / "net_selftest.c").read_text()
    allowed = [float(number) for number in re.findall(r"{32, 1, (\S+)f, ", text)]
    assert len(allowed) == 3
    assert all(2 * loss.rms_error < each < 4 * loss.largest_error for each in allowed)


def test_the_cmake_library_has_the_self_test_only_where_c_has_one():
    emit = ["cmake", "selftest", "c", "csharp"]
    for run, has_one in (
        (fix(DENSE, "no-runtime", emit=emit), True),
        (apply([], DENSE, emit=emit), False),
    ):
        files = run.contents()
        assert ("model_selftest.c" in files) == has_one
        assert (b"model_selftest.c" in files["model.cmake"]) == has_one
