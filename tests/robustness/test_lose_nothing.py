"""A result appears whole or not at all."""

import errno
import itertools
import os
from pathlib import Path

import onnx
import pytest

from surgery.testing import parse
from tests.support import SAMPLES

GRID = SAMPLES / "grid_sensor.onnx"
APPLY = "apply", "static", GRID, "-o", "out", "--no-verify"


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def fail_at(monkeypatch, owner, name, call, error):
    real, calls = getattr(owner, name), itertools.count()

    def failing(*arguments):
        if next(calls) == call:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize(("owner", "name"), [(os, "fsync"), (Path, "replace")])
@pytest.mark.parametrize("call", range(3))
def test_an_earlier_result_survives(surgery, monkeypatch, error, owner, name, call):
    surgery(*APPLY)
    earlier = contents()
    fail_at(monkeypatch, owner, name, call, error)
    run = surgery(*APPLY, "--set", "batch=2", "--emit", "python")
    assert run.status not in (0, 3)
    assert contents() == earlier


def test_files_of_another_result_go_unless_they_were_edited(surgery):
    surgery(*APPLY, "--emit", "python")
    surgery(*APPLY)
    assert "grid_sensor.py" in contents()
    surgery(*APPLY, "--emit", "python")
    surgery(*APPLY, "--set", "batch=2")
    assert "grid_sensor.py" not in contents()
    surgery(*APPLY, "--emit", "python")
    Path("out/grid_sensor.py").write_text("# mine")
    surgery(*APPLY, "--set", "batch=2")
    assert contents()["grid_sensor.py"] == b"# mine"


def test_the_source_data_file_is_never_overwritten(surgery):
    model = parse("g (float[1,128] x) => (float[1,128] y) { y = MatMul(x, w) }", w=(128, 128))
    onnx.save(model, "in.onnx", save_as_external_data=True, location="result.onnx.data")
    before = contents(".")
    run = surgery("apply", "static", "in.onnx", "-o", "result.onnx")
    assert (run.status, "overwrite" in run.err) == (2, True)
    assert contents(".") == before


def test_a_file_in_place_of_the_output_folder(surgery):
    Path("out").write_text("mine")
    assert surgery(*APPLY).status == 2
    assert Path("out").read_text() == "mine"
