"""The registry of readers, tried with a format that holds one number: y = x + shift > 1."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import surgery
from surgery.readers.source import READERS, ConvertedSource, Source, reader
from surgery.testing import ops, parse
from surgery.verification.agreement import TIE_NOTE
from tests.support import ROOT, SAMPLES

MARK = b"TOY "
GRAPH = "g (float[9] x) => (bool[9] y) { h = Add(x, shift) y = Greater(h, one) }"
ONES = {"x": np.ones(9, np.float32)}


class ToyJudge:
    name = "the toy"

    def __init__(self, shift):
        self.shift = shift

    def __call__(self, feeds, wanted):
        sums = [call["x"] + self.shift for call in feeds]
        return [{name: {"h": h, "y": h > 1}[name] for name in wanted} for h in sums]

    def has_tensor(self, name):
        return name == "h"


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """Registers the reader for one test."""
    Source.open(SAMPLES / "rover.onnx")
    monkeypatch.setattr(READERS, "_entries", READERS.all())

    @reader("toy")
    class ToySource(ConvertedSource):
        file = tmp_path / "toy.onnx"  # the bytes count, not the name
        error = 0.0
        conversions = 0

        @classmethod
        def recognise(cls, path, steps):
            return cls(path) if path.is_file() and path.read_bytes().startswith(MARK) else None

        def shift(self):
            return np.float32(self.path.read_bytes().removeprefix(MARK))

        def convert(self):
            ToySource.conversions += 1
            shift = self.shift() + np.float32(self.error)
            return parse(GRAPH, shift=shift, one=np.float32(1)).SerializeToString()

        def judge(self):
            return ToyJudge(self.shift())

    ToySource.file.write_bytes(MARK + b"0")
    return ToySource


def test_a_new_format_is_converted_once_and_judged(toy):
    run = surgery.apply([], toy.file)
    assert ops(run.model()) == ["Add", "Greater"]
    assert run.verdict.status == "verified"
    assert run.verdict.notes == ("compared with the toy's own results",)
    assert toy.conversions == 1


def test_a_decision_does_not_hide_a_wrong_conversion(toy):
    toy.error = 0.01
    verdict = surgery.apply([], toy.file, inputs=[ONES]).verdict
    assert (verdict.status, verdict.first_bad_step) == ("differs", "the conversion to ONNX")


def test_a_tie_that_the_conversion_flips_is_excused(toy):
    toy.error = 1e-6
    verdict = surgery.apply([], toy.file, inputs=[ONES]).verdict
    assert (verdict.status, verdict.notes[0]) == ("verified", TIE_NOTE)


def test_a_conversion_without_a_judge_is_not_verified(toy):
    del toy.judge
    verdict = surgery.apply([], toy.file).verdict
    assert (verdict.status, "conversion to ONNX" in verdict.reason) == ("not verified", True)


def test_what_no_reader_claims_is_read_as_onnx(toy):
    source = Source.open(SAMPLES / "rover.onnx")
    assert (source.onnx, source.bridge) == (SAMPLES / "rover.onnx", None)


def test_threads_can_convert_the_same_model(toy):
    toy.file.write_bytes(MARK + b"0.25")
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(surgery.load, [toy.file] * 16))
    assert [ops(model) for model in models] == [["Add", "Greater"]] * 16


def test_finding_a_reader_loads_no_optional_library():
    script = """
import pathlib, sys
from surgery.readers.source import READERS, Source
Source.open(pathlib.Path("sample_models/rover.pb"))
assert list(READERS.all()) == ["barracuda", "onnx", "tensorflow", "tflite"]
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"tensorflow", "tf2onnx", "onnxruntime"} & set(loaded)
