import os
from dataclasses import dataclass

import pytest

from surgery.cli import main
from surgery.report import terminal
from surgery.tflite import tools


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def surgery(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        terminal, "SECONDS_BETWEEN_LINES", 3600
    )  # so that no output depends on time

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def recipe(tmp_path):
    """Writes a recipe with these lines as its steps."""

    def write(*steps):
        path = tmp_path / "recipe.yaml"
        path.write_text("version: 1\nsteps:\n" + "".join(f"  - {step}\n" for step in steps))
        return path

    return write


@pytest.fixture
def real_litert():
    if tools.missing(*tools.CONVERTER_MODULES) and not os.environ.get("CI"):
        pytest.skip(f"run `{tools.SETUP_COMMAND}` first")


@pytest.fixture
def real_tools():
    if tools.missing(*tools.CONVERTER_MODULES, "tflite_micro") and not os.environ.get("CI"):
        pytest.skip(f"run `{tools.SETUP_COMMAND}` first")


@pytest.fixture(scope="session")
def real_quantiser():
    if tools.missing(*tools.PACKAGES) and not os.environ.get("CI"):
        pytest.skip(f"run `{tools.SETUP_COMMAND}` first")
