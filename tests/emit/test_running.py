"""Generated code is built and run before it is handed over, and a fault in it is caught."""

import json

import numpy as np
import pytest

import surgery
from surgery.emit.kernels import Library
from surgery.emit.running.toolchains import c_toolchains, csharp_toolchains
from surgery.emit.shared import printing
from surgery.testing import parse
from tests.emit.hosts import first_of

LANGUAGES = {"python": "Python", "c": "C", "csharp": "C#"}
SPLIT = ["split_tail"]
WIRE = [{"wire_state": {"pairs": {"sum": "next"}, "initial": {"sum": 3}}}]
PICKER = """g (float[6] x) => (float[?] y) {
    a = Neg(x)
    m = Greater(a, zero)
    picked = Compress(a, m)
    y = Sigmoid(picked)
}"""
COUNTER = """g (float[2] x, float[2] sum) => (float[2] y, float[2] next) {
    next = Add(sum, x)
    y = Neg(next)
}"""


@pytest.fixture(autouse=True)
def _compilers():
    first_of(c_toolchains())
    first_of(csharp_toolchains())


def run(text, steps, *emit, verify=True, **constants):
    model = parse(text, zero=np.float32(0), **constants)
    return surgery.apply(steps, model, emit=emit, verify=verify)


def emitted(result):
    return json.loads(result.contents()["model.manifest.json"])["emitted"]


@pytest.mark.parametrize(("text", "steps"), [(PICKER, SPLIT), (COUNTER, WIRE)])
def test_every_language_runs_and_says_so(text, steps):
    result = run(text, steps, *LANGUAGES)
    assert result.verdict.status == "verified"
    for kind, name in LANGUAGES.items():
        report = emitted(result)[kind]
        assert (report["ran"], report["tail_calls_compared"] > 3) == (True, steps is SPLIT)
        assert any(f"generated {name} was" in n and "agrees" in n for n in result.verdict.notes)
    assert not [name for name in result.contents() if "driver" in name]


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "problem"),
    [
        ("python", "1 / (1 + np.exp(-x))", "1 / (1 + np.exp(x))", "is off by"),
        ("c", "1 / (1 + expf(-a))", "a > 100 ? 0 : 1 / (1 + expf(-a))", "is off by"),
        ("c", "1 / (1 + expf(-a))", "1 / (1 + expf(-a)", "fails with"),
        ("c", "TRY(fit(out));", "return BAD_VALUE;", "fails where onnxruntime runs"),
        ("c", "TRY(fit(out));", "return OVER_CAPACITY;", "over capacity"),
        ("csharp", "Math.Exp(-a)", "Math.Exp(a)", "is off by"),
        ("csharp", "Math.Exp(-a)", "Math.Exp((float)(object)null)", "crashed"),
    ],
)
def test_a_fault_in_a_kernel_differs(monkeypatch, kind, right, wrong, problem):
    real = Library.needed_by
    monkeypatch.setattr(Library, "needed_by", lambda *given: real(*given).replace(right, wrong))
    result = run(PICKER, SPLIT, kind)
    assert (result.succeeded, result.verdict.status) == (False, "differs")
    assert f"generated {LANGUAGES[kind]} " in result.verdict.reason
    assert problem in result.verdict.reason


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("python", "values.update(self._state or", "values.update("),
        ("python", "        self._state = {}", "        self._state = vars(self).get('_state')"),
        ("c", "= 3.0f", "= 0"),
        ("c", "sizeof state->sum", "4"),
        ("csharp", "Copy(Sum, Next);", ""),
    ],
)
def test_a_fault_in_the_state_differs(monkeypatch, kind, right, wrong):
    def write(path, *sections):
        printing.write_source(path, *(section.replace(right, wrong) for section in sections))

    monkeypatch.setattr(f"surgery.emit.{kind}.emitter.write_source", write)
    assert run(COUNTER, WIRE, kind).verdict.status == "differs"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "no compiler is on the PATH"),
        ("echo 'error: no licence' >&2; exit 1", "cc does not work here (error: no licence)"),
        ("exit 0", "its program does not start"),
    ],
)
def test_a_missing_or_broken_compiler_is_a_note(monkeypatch, tmp_path, script, reason):
    if script:
        (tmp_path / "cc").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run(PICKER, SPLIT, "c")
    assert result.verdict.status == "verified"
    assert reason in result.verdict.notes[-1]
    assert not emitted(result)["c"]["ran"]
    assert reason in emitted(result)["c"]["not_run"]


def test_the_next_compiler_is_tried_and_none_without_verification(monkeypatch, tmp_path):
    (tmp_path / "cc").write_text(f"#!/bin/sh\necho > {tmp_path}/called; exit 1\n")
    (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert not emitted(run(COUNTER, WIRE, "c", verify=False))["c"]["ran"]
    assert not (tmp_path / "called").exists()
    assert emitted(run(COUNTER, WIRE, "c"))["c"]["ran_with"] in ("gcc", "clang")


def test_a_reported_limit_is_no_mismatch():
    text = """g (int64[4] x, bool[4] m) => (int64[?] y) { p = Compress(x, m)  y = Mul(p, p) }"""
    result = run(text, SPLIT, "c:candidates=3", "csharp", "python")
    assert result.verdict.status == "verified"
    compared = {kind: report["tail_calls_compared"] for kind, report in emitted(result).items()}
    assert 0 < compared["c"] <= compared["csharp"] < compared["python"]


def test_a_limit_that_changes_values_is_a_condition():
    text = """g (double[4] x, bool[4] m) => (double[?] y) { p = Compress(x, m)  y = Exp(p) }"""
    result = run(text, SPLIT, "python")
    assert result.verdict.status == "conditional"
    (condition,) = json.loads(result.contents()["model.manifest.json"])["conditions"]
    assert "computes in float32" in condition


def test_a_model_that_draws_its_own_numbers_runs():
    text = """g (float[2] x) => (float[2] y, float[2] z) {
        noise = RandomNormalLike(x)  y = Add(x, noise)  z = Neg(x)
    }"""
    assert emitted(run(text, ["fold_constants"], "python"))["python"]["ran"]


@pytest.mark.parametrize("kind", LANGUAGES)
def test_a_tie_that_rounding_flips_is_no_mismatch(monkeypatch, kind):
    """The kernel is made a few last bits larger, which breaks the tie of every comparison."""
    nudges = {"1 / (1 + np.exp(-x))": "", "1 / (1 + expf(-a))": "f", "1 / (1 + Math.Exp(-a))": ""}

    def nudged(*given, real=Library.needed_by):
        code = real(*given)
        for formula, suffix in nudges.items():
            code = code.replace(formula, f"1.000002{suffix} * {formula}")
        return code

    monkeypatch.setattr(Library, "needed_by", nudged)
    text = """g (float[6] x, bool[6] m) => (bool[?] y) {
        p = Compress(x, m)  z = Mul(p, zero)  s = Sigmoid(z)  y = Greater(s, half)
    }"""
    result = run(text, SPLIT, kind, half=np.float32(0.5))
    assert result.verdict.status != "differs"
    assert emitted(result)[kind]["ran"]


def test_a_product_that_overflows_64_bits_is_no_mismatch():
    text = "g (int64[9] x, bool[9] m) => (int64[1] y) { p = Compress(x, m)  y = ReduceProd(p) }"
    result = surgery.apply(
        SPLIT, parse(text), emit=["python"], inputs={"x": np.full(9, 999), "m": np.ones(9, bool)}
    )
    assert (result.verdict.status, emitted(result)["python"]["ran"]) == ("verified", True)
