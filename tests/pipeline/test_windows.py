"""What only Windows gets in the way of."""

import json
import stat
import sys
from pathlib import Path

import onnx
import pytest

from surgery.testing import parse
from tests.judging.support import NETWORK, planted

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows does this")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def write(surgery, op):
    onnx.save(parse(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}"), "net.onnx")
    return surgery("apply", "static", "net.onnx", "-o", "out")


@on_windows
def test_a_result_that_another_program_has_open_stays_whole(surgery):
    write(surgery, "Neg")
    before = contents("out")
    with Path("out/net.onnx").open("rb"):
        run = write(surgery, "Abs")
    assert (run.status, "close any program" in run.err) == (2, True)
    assert contents("out") == before


def test_a_read_only_result_leaves_no_hidden_folder(surgery):
    write(surgery, "Neg")
    before = contents("out")
    Path("out/net.onnx").chmod(stat.S_IREAD)
    write(surgery, "Abs")
    assert contents("out").keys() == before.keys()


@on_windows
def test_a_batch_file_is_given_a_model_whose_name_holds_an_ampersand(surgery):
    onnx.save(NETWORK, "Q&A.onnx")
    Path("judge.bat").write_text('@"{}" "{}" {} %*'.format(*planted()))
    run = surgery("check", "Q&A.onnx", "--target", "sentis-2.4", "--judge", "judge.bat")
    assert (run.status, "ran this model" in run.out) == (0, True)


def test_a_manifest_lists_its_files_in_one_order_everywhere(surgery):
    write(surgery, "Neg")
    surgery("apply", "static", "net.onnx", "-o", "out/ant.onnx", "--emit", "csharp")
    files = list(json.loads(Path("out/ant.manifest.json").read_bytes())["files"])
    assert files == sorted(files) != sorted(files, key=str.lower)
