"""A result appears whole or not at all, and destroys nothing of the user's."""

import errno
import itertools
import json
import os
from pathlib import Path
from unittest.mock import Mock

import onnx
import pytest

from surgery.testing import parse
from tests.support import SAMPLES

GRID = SAMPLES / "grid_sensor.onnx"
APPLY = "apply", "static", GRID, "-o", "out", "--no-verify"
FIX = "fix", *APPLY[2:], "-t", "sentis-2.4", "--emit=python", "--emit=c", "--emit=csharp"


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


def backups(folder="out"):
    return {name: data for name, data in contents(folder).items() if name.endswith(".bak")}


def plant(name, data=b"mine"):
    Path("out").mkdir(exist_ok=True)
    Path("out", name).write_bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        *("grid_sensor.onnx", "grid_sensor.manifest.json", "grid_sensor.recipe.yaml"),
        *("grid_sensor.py", "grid_sensor.h", "GridSensor.cs"),
    ],
)
def test_a_strange_or_edited_file_goes_to_a_backup_of_its_own(surgery, name):
    plant(name, b"hand-written")
    run = surgery(*FIX)
    assert run.status == 0
    assert f"{name} to {name}.bak" in run.out
    written = contents()[name]
    edited = written[:-2] + b"?" + written[-1:]
    plant(name, edited)
    (record,) = json.loads(surgery(*FIX, "--json").out)
    file = Path("out", name)
    assert record["backups"] == [{"file": str(file), "moved_to": f"{file}.2.bak"}]
    assert backups() == {f"{name}.bak": b"hand-written", f"{name}.2.bak": edited}
    assert contents()[name] == written


def test_a_manifest_with_an_edited_value_is_kept(surgery):
    surgery(*APPLY)
    edited = contents()["grid_sensor.manifest.json"].replace(b'"pinned": {}', b'"pinned": {"a":1}')
    plant("grid_sensor.manifest.json", edited)
    assert "backup" in surgery(*APPLY, "--quiet").out
    assert backups() == {"grid_sensor.manifest.json.bak": edited}


def test_unedited_and_equal_files_need_no_backup(surgery):
    for batch in (1, 2):
        surgery(*APPLY, "--set", f"batch={batch}", "--emit", "python", "--report", "out/r.html")
    Path("out/grid_sensor.manifest.json").unlink()
    assert "backup" not in surgery(*APPLY, "--set", "batch=2", "--emit", "python").out
    assert not backups()


def test_a_model_that_its_manifest_gives_no_digest_is_kept(surgery):
    surgery(*APPLY)
    manifest = json.loads(contents()["grid_sensor.manifest.json"])
    manifest["files"] = {"grid_sensor.onnx": "", "grid_sensor.tail.onnx": ""}
    plant("grid_sensor.manifest.json", json.dumps(manifest).encode())
    plant("grid_sensor.tail.onnx")
    model = contents()["grid_sensor.onnx"]
    assert surgery(*APPLY, "--set", "batch=2").status == 0
    assert backups()["grid_sensor.onnx.bak"] == model
    assert backups()["grid_sensor.tail.onnx.bak"] == b"mine"
    assert "grid_sensor.tail.onnx" not in contents()


def test_an_edited_model_is_kept_with_its_data_file(surgery):
    model = parse("g (float[1,128] x) => (float[1,128] y) { y = MatMul(x, w) }", w=(128, 128))
    onnx.save(model, "in.onnx", save_as_external_data=True)
    command = "apply", "static", "in.onnx", "-o", "out", "--no-verify"
    surgery(*command)
    plant("in.onnx")
    surgery(*command)
    assert backups() == {"in.onnx.bak": b"mine", "in.onnx.data.bak": contents()["in.onnx.data"]}


@pytest.mark.skipif(os.name != "posix", reason="links need special rights elsewhere")
def test_a_link_is_kept_and_not_followed(surgery):
    plant("theirs.txt")
    Path("out/grid_sensor.onnx").symlink_to("theirs.txt")
    surgery(*APPLY)
    assert Path("out/grid_sensor.onnx.bak").readlink() == Path("theirs.txt")
    assert contents()["theirs.txt"] == b"mine"


@pytest.mark.parametrize("can_link", [True, False])
def test_a_failed_run_leaves_the_users_file_and_no_backup(surgery, monkeypatch, can_link):
    plant("grid_sensor.onnx")
    if not can_link:
        monkeypatch.setattr(os, "link", Mock(side_effect=OSError(errno.EPERM, "No hard links")))
    fail_at(monkeypatch, Path, "replace", 1, OSError(errno.ENOSPC, "No space left"))
    assert surgery(*APPLY).status == 2
    assert contents() == {"grid_sensor.onnx": b"mine"}
    assert surgery(*APPLY).status == 0
    assert backups() == {"grid_sensor.onnx.bak": b"mine"}


def test_an_edited_recipe_runs_into_its_own_folder(surgery):
    surgery(*FIX)
    edited = contents()["grid_sensor.recipe.yaml"] + b"# mine\n"
    plant("grid_sensor.recipe.yaml", edited)
    assert surgery("apply", "out/grid_sensor.recipe.yaml", *APPLY[2:]).status == 0
    assert (contents()["grid_sensor.recipe.yaml"], backups()) == (edited, {})


@pytest.mark.parametrize(
    ("option", "name", "text"),
    [
        ("--plugin", "grid_sensor.py", b"# no steps yet"),
        ("--target", "grid_sensor.recipe.yaml", b"version: 1\nextends: sentis-2.4\n"),
    ],
)
def test_a_plugin_or_target_of_the_run_is_never_overwritten(surgery, option, name, text):
    plant(name, text)
    run = surgery(*FIX, option, f"out/{name}")
    assert (run.status, "overwrite" in run.err) == (2, True)
    assert contents() == {name: text}


@pytest.mark.parametrize(
    "command",
    [
        ("check", GRID, "-t", "sentis-2.4", "--report", "out/index.html"),
        ("init", GRID, "--force", "-o", "out/recipe.yaml"),
        ("schema", "-o", "out/package.json"),
    ],
)
def test_other_commands_keep_what_is_in_their_way(surgery, command):
    name = Path(command[-1]).name
    plant(name)
    assert f"{name}.bak" in surgery(*command).out
    assert "backup" not in surgery(*command).out
    edited = contents()[name] + b"and mine"
    plant(name, edited)
    surgery(*command)
    assert backups() == {f"{name}.bak": b"mine", f"{name}.2.bak": edited}
