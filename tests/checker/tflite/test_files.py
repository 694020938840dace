"""`check` on a finished `.tflite`."""

import random
import re
from pathlib import Path

import pytest

from surgery import api
from surgery.checker.findings import errors_among
from surgery.core.base.errors import SurgeryError
from surgery.readers.tflite import TfliteSource
from tests.readers.tflite.test_conversion import model
from tests.support import SAMPLES

pytestmark = pytest.mark.usefixtures("real_litert")


@pytest.fixture(autouse=True)
def no_conversion(monkeypatch):
    monkeypatch.setattr(TfliteSource, "convert", lambda _: pytest.fail("that needs TensorFlow"))


def errors(name, target="tflite-micro", **options):
    return errors_among(api.check(model(name), target, **options))


@pytest.mark.parametrize(
    ("name", "on_micro", "on_litert"),
    [
        ("float", [], []),
        ("int8", [], []),
        ("int16", [], []),
        ("old_form", [], []),
        ("hybrid", ["hybrid-op"], []),
        ("weights_behind", ["external-weights"], []),
        ("no_kernels", ["missing-kernel", "missing-kernel"], []),
        ("custom", ["missing-kernel"], ["missing-kernel"]),
        ("int64", ["interpreter-refusal"], []),
    ],
)
def test_each_interpreter_has_its_own_answer(name, on_micro, on_litert, request):
    if on_micro == ["interpreter-refusal"]:
        request.getfixturevalue("real_tools")
    assert [found.rule for found in errors(name)] == on_micro
    assert [found.rule for found in errors(name, "litert")] == on_litert


def test_every_missing_kernel_is_named():
    assert {found.message.split()[-1] for found in errors("no_kernels")} == {"TILE", "SIGN"}


def test_a_kernel_of_ones_own_can_be_excused():
    assert errors("custom", ignore=["missing-kernel"]) == []


@pytest.mark.usefixtures("real_tools")
def test_the_sizes_that_it_reports_are_the_smallest_budget():
    (note,) = api.check(model("int8"), "tflite-micro")
    flash, ram = (int(n.replace(",", "")) for n in re.findall(r"([\d,]+) bytes", note.message))
    assert "arena" in note.message
    assert errors("int8", flash=flash, ram=ram) == []
    assert [e.rule for e in errors("int8", flash=flash - 1, ram=ram - 1)] == ["over-budget"] * 2


@pytest.mark.usefixtures("real_tools")
def test_a_budget_comes_from_the_command_or_the_target(surgery):
    Path("board.yaml").write_text("version: 1\nextends: tflite-micro\nram: 1K\n")
    over = surgery("check", model("int8"), "--target", "board.yaml")
    assert over.status == 1
    assert 'CONV_2D "' in over.out
    assert surgery("check", model("int8"), "--target", "board.yaml", "--ram", "1M").status == 0


def test_a_budget_is_never_passed_unchecked():
    assert "unchecked-budget" in {found.rule for found in errors("custom", ram="1M")}
    with pytest.raises(SurgeryError, match="is for a microcontroller"):
        errors("float", "litert", ram="1M")
    with pytest.raises(SurgeryError, match=r"only a finished \.tflite"):
        api.check(SAMPLES / "policy.onnx", "tflite-micro", ram="1M")


def test_nothing_is_written_beside_the_file(tmp_path):
    (tmp_path / "m.tflite").write_bytes(model("custom").read_bytes())
    api.check(tmp_path / "m.tflite", "tflite-micro")
    assert [path.name for path in tmp_path.iterdir()] == ["m.tflite"]


@pytest.mark.parametrize("size", random.Random(0).sample(range(8, 4000), 5))
def test_a_truncated_file_is_called_that(size, tmp_path):
    (tmp_path / "m.tflite").write_bytes(model("int8").read_bytes()[:size])
    with pytest.raises(SurgeryError, match="truncated or damaged"):
        api.check(tmp_path / "m.tflite", "tflite-micro")
