"""Windows and macOS have LiteRT, but not TFLite Micro's Python package."""

import json
import re
from pathlib import Path

import onnx
import pytest

from surgery import api
from surgery.checker.findings import errors_among
from surgery.core.base.errors import NativeError
from surgery.testing import parse
from surgery.tflite import tools
from surgery.tflite.examination import NO_KERNEL, examine
from surgery.tflite.interpreters import Micro
from surgery.tflite.without_micro import BUILTIN_KERNELS, generous_arena
from tests.readers.tflite.test_conversion import model
from tests.support import SAMPLES
from tests.tflite.probe import write_every_builtin

ROVER = SAMPLES / "rover.onnx", "--keep", "action", "--pin", "sequence_length=1"
FIRMWARE = "--emit", "tflite", "--emit", "c", "-o", "out"


@pytest.fixture
def no_micro(real_litert, monkeypatch):
    missing = tools.missing
    monkeypatch.setattr(
        tools, "missing", lambda *names: [n for n in names if n == Micro.module or missing(n)]
    )


def test_the_list_of_kernels_is_the_real_one(real_tools, tmp_path):
    contents, found = examine(model("int64")).contents, set()
    for kind, path in tools.call(write_every_builtin, model("int64"), tmp_path).items():
        try:
            Micro(path, contents).load()
        except NativeError as error:
            if NO_KERNEL.search(error.message):
                continue
        found.add(kind)
    assert found == set(BUILTIN_KERNELS.split())


@pytest.mark.parametrize("name", ["float", "int8", "int16", "ports"])
def test_the_estimated_arena_is_enough(real_tools, name):
    contents = examine(model(name)).contents
    assert generous_arena(contents) >= Micro(model(name), contents).arena


def test_firmware_is_written_and_never_called_verified(no_micro, surgery):
    run = surgery("fix", *ROVER, "--target", "tflite-micro", *FIRMWARE)
    assert run.status == 0
    manifest = json.loads(Path("out/rover.manifest.json").read_text())
    assert manifest["verdict"] == "not verified"
    assert "rover.tflite agrees in LiteRT" in manifest["reason"]
    facts = manifest["emitted"]["tflite"]
    assert (facts["interpreter"], facts["arena_bytes"]) == ("LiteRT", None)
    header = Path("out/rover_tflm.h").read_text()
    assert "estimate" in header
    assert int(re.search(r"ARENA_BYTES (\d+)", header)[1]) > 0


def test_an_op_that_only_litert_has_is_caught(no_micro, surgery):
    onnx.save(parse("g (float[1,4] x) => (float[1,4] y) { y = Sign(x) }"), "sign.onnx")
    Path("plain.yaml").write_text("version: 1\nsteps: []\nemit: [tflite, c]\n")
    run = surgery("apply", "plain.yaml", "sign.onnx", "-o", "out")
    assert run.status == 1
    assert "TFLite Micro has no kernel for SIGN" in " ".join((run.out + run.err).split())


@pytest.mark.parametrize(
    ("name", "budget", "rules"),
    [
        ("int8", {"flash": "1M"}, []),
        ("int8", {"flash": "1K"}, ["over-budget"]),
        ("int8", {"ram": "1M"}, ["unchecked-budget"]),
        ("hybrid", {}, ["hybrid-op"]),
        ("weights_behind", {}, ["external-weights"]),
        ("no_kernels", {}, ["missing-kernel", "missing-kernel"]),
    ],
)
def test_check_does_what_it_can_and_says_so(no_micro, name, budget, rules):
    findings = api.check(model(name), "tflite-micro", **budget)
    assert [found.rule for found in errors_among(findings)] == rules
    assert "not-run" in {found.rule for found in findings}


def test_an_unchecked_budget_is_not_called_a_broken_file(no_micro, surgery):
    run = surgery("check", model("int8"), "--target", "tflite-micro", "--ram", "1M")
    assert run.status == 1
    assert "it is not known to fit the budget" in run.out
