import importlib.util
import subprocess
import sys

import pytest

from surgery.core.base.errors import SurgeryError
from surgery.tflite import installing, tools

NO_WHEEL = "ERROR: No matching distribution found for it"


@pytest.fixture
def pip(monkeypatch, tmp_path):
    """An empty environment. Fill the dict with what pip prints for a package that it fails on."""
    failures = {}

    def run(command, **_):
        assert "--no-user" in command
        (module,) = (name for name, own in tools.PACKAGES.items() if own[0] in command)
        if module not in failures:
            (tools.FOLDER / module).mkdir(parents=True)
        return subprocess.CompletedProcess(command, module in failures, "", failures.get(module))

    monkeypatch.setattr(tools, "FOLDER", tmp_path / "tools")
    monkeypatch.setattr(tools, "_is_installed", lambda _: False)
    monkeypatch.setattr(tools, "may_exist", lambda _: True)
    monkeypatch.setattr(installing.subprocess, "run", run)
    return failures


def test_tools_are_installed_once(surgery, pip):
    assert "installed onnx2tf" in surgery("setup", "tflite").out
    assert not tools.missing(*tools.PACKAGES)
    assert "already there" in surgery("setup", "tflite").out


def test_one_tool_without_a_wheel_does_not_stop_the_rest(surgery, pip):
    pip["tflite_micro"] = NO_WHEEL
    run = surgery("setup", "tflite")
    assert run.status == 0
    assert tools.missing(*tools.PACKAGES) == ["tflite_micro"]
    assert "cannot be checked" in " ".join(run.out.split())


def test_without_litert_another_way_is_named(surgery, pip):
    pip["ai_edge_litert"] = NO_WHEEL
    run = surgery("setup", "tflite")
    assert run.status == 2
    assert "no-runtime" in run.err


def test_being_offline_is_not_taken_for_a_lack_of_wheels(pip):
    pip["onnx2tf"] = f"WARNING: Retrying after connection broken\n{NO_WHEEL}"
    with pytest.raises(SurgeryError, match="it needs the network"):
        installing.set_up()


def test_pythons_own_wheel_stands_in_for_pip(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    python, pip = installing.find_pip()[:2]
    assert python == sys.executable
    answer = subprocess.run([python, "-S", pip, "--version"], capture_output=True, check=True)
    assert b".whl" in answer.stdout
