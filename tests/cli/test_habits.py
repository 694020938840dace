"""Defaults, JSON, verbosity, colour, completion and the hook."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, SAMPLES

GRID = SAMPLES / "grid_sensor.onnx"


@pytest.mark.parametrize(
    ("name", "table"), [("surgery.toml", ""), ("pyproject.toml", "tool.surgery.")]
)
def test_defaults_are_found_above_and_overridden(surgery, monkeypatch, name, table):
    Path("ours.yaml").write_text("extends: sentis-2.1\nremove_ops: Conv")
    lines = ['target = "ours.yaml"', 'out = "built"', "check.json = true", "apply.set.batch = 2"]
    Path(name).write_text("\r\n".join(table + line for line in lines), "utf-8-sig")
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    assert "unsupported-op" in {found["rule"] for found in json.loads(surgery("check", GRID).out)}
    assert surgery("check", GRID, "--target", "sentis-2.1").status == 0
    assert surgery("check", GRID, "--no-config").status == 2
    assert "[2, 70]" in surgery("apply", "static", GRID, "--no-verify").out
    assert Path("../built/grid_sensor.onnx").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('traget = "x"', 'did you mean "target"'),
        ('jobs = "many"', "jobs: "),
        ('target = ["a", "b"]', "takes one value"),
        ('plugin = "code.py"', "as they run code"),
        ("check = 1", "must head a table"),
        ("target = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_defaults_is_named(surgery, text, message):
    Path("other.toml").write_text(text)
    run = surgery("check", GRID, "-t", "sentis-2.1", "--config", "other.toml")
    assert run.status == 2
    assert "other.toml: " in run.err
    assert message in run.err


def test_every_report_has_json_and_a_quiet_mode(surgery):
    for command in (
        ["apply", "static", GRID, "-o", "out"],
        ["verify", GRID, "out/grid_sensor.manifest.json"],
        ["fix", GRID, "-t", "sentis-2.1", "-o", "out"],
        ["check", GRID, "-t", "sentis-2.1"],
        ["diff", GRID, GRID],
    ):
        assert isinstance(json.loads(surgery(*command, "--json", "-v").out), list | dict)
        assert vars(surgery("--quiet", *command)) == {"status": 0, "out": "", "err": ""}
    assert "batch" in json.loads(surgery("explain", "fix_shapes", "--json").out)["explanation"]


def test_quiet_still_shows_failures_and_verbose_shows_steps(surgery):
    Path("ours.yaml").write_text("extends: sentis-2.1\nremove_ops: Conv")
    assert "unsupported-op" in surgery("check", GRID, "-t", "ours.yaml", "-q").out
    command = "apply", "static", GRID, "-o", "out", "--no-verify"
    assert "fold_constants" not in surgery(*command).out
    assert "fold_constants" in surgery(*command, "-v").out


def test_colour_needs_a_terminal_and_no_objection(surgery, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    assert "\x1b" not in surgery("inspect", GRID).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b" in surgery("inspect", GRID).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in surgery("inspect", GRID).out


def command_line(*arguments, **environment):
    command = [sys.executable, "-m", "surgery", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.run(command, capture_output=True, env=environment)


@pytest.mark.parametrize(("typed", "offer"), [("ch", b"check"), ("apply --dr", b"--dry-run")])
def test_the_shell_completes(typed, offer):
    words = {"COMP_WORDS": f"surgery {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert command_line(_SURGERY_COMPLETE="complete_bash", **words).stdout.split() == [offer]


def test_a_narrow_code_page_is_no_crash(surgery):
    shutil.copy(GRID, "模型.onnx")
    done = command_line("inspect", "模型.onnx", PYTHONIOENCODING="cp1252")
    assert (done.returncode, b"\\u6a21" in done.stdout) == (0, True)


def test_the_hook_and_the_workflow_run(surgery):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    names = ["a.onnx", "B.ONNX", "a.tail.onnx", "a.onnx.meta"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]
    assert surgery(*hook["entry"].split()[1:], "--target", "sentis-2.1", GRID).status == 0
    Path("models").mkdir()
    shutil.copy(GRID, "models")
    (line,) = re.findall("run: surgery (.*)", (ROOT / "examples/github-workflow.yml").read_text())
    assert surgery(*line.split()).status == 0
    assert Path("report.html").exists()
