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


def skip_without(*modules):
    if (absent := tools.missing(*modules)) and not os.environ.get("CI"):
        pytest.skip(f"{absent[0]} {tools.absence(absent[0])}")


@pytest.fixture
def real_litert():
    skip_without(*tools.CONVERTER_MODULES)


@pytest.fixture
def real_tools():
    skip_without(*tools.CONVERTER_MODULES, "tflite_micro")


@pytest.fixture(scope="session")
def real_quantiser():
    skip_without(*tools.CONVERTER_MODULES, tools.QUANTISER_MODULE)
