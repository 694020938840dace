"""What only Windows gets in the way of."""

import json
import stat
import sys
import tempfile
from pathlib import Path

import onnx
import pytest

import surgery as api
from surgery.testing import parse
from tests.judging.support import NETWORK, planted

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows does this")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def write(surgery, op):
    onnx.save(parse(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}"), "net.onnx")
    return surgery("apply", "static", "net.onnx", "-o", "out")


@on_windows
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_result_that_another_program_has_open_stays_whole(surgery, is_edited):
    write(surgery, "Neg")
    if is_edited:
        onnx.save(NETWORK, "out/net.onnx")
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
@pytest.mark.parametrize("folder", ["R&D", "Smith,J", "Tools (x86)"])
def test_a_batch_file_is_a_judge_whatever_the_paths_hold(surgery, monkeypatch, folder):
    onnx.save(NETWORK, "Q&A.onnx")
    Path(folder).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path(folder).absolute()))
    Path(folder, "judge.bat").write_text('@"{}" "{}" {} %1 %2 %3'.format(*planted()))
    run = surgery("check", "Q&A.onnx", "--target", "sentis-2.4", "--judge", f'"{folder}/judge.bat"')
    assert (run.status, "ran this model" in run.out) == (0, True)


@on_windows
def test_a_batch_file_gets_its_own_arguments_as_they_were(tmp_path):
    words = ["--dir=C:\\no tools\\", '--option={"a":1}', "--in=D:\\none\\"]
    seen, judge = tmp_path / "seen.json", tmp_path / "judge.bat"
    (tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:-3]))")
    judge.write_text(f'@"{sys.executable}" "{tmp_path / "echo.py"}" %* > "{seen}"')
    with pytest.raises(api.SurgeryError, match="no readable OUTPUTS"):
        api.check(NETWORK, judge=[judge, *words])
    assert json.loads(seen.read_text()) == words


def test_a_manifest_lists_its_files_in_one_order_everywhere(surgery):
    write(surgery, "Neg")
    surgery("apply", "static", "net.onnx", "-o", "out/ant.onnx", "--emit", "csharp")
    files = list(json.loads(Path("out/ant.manifest.json").read_bytes())["files"])
    assert files == sorted(files) != sorted(files, key=str.lower)
