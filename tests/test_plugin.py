"""Each runs in a process of its own, since a plugin stays registered."""

import json
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

import surgery
from surgery import plugin
from surgery.core.contract.steps import Step
from surgery.recipe import Recipe
from surgery.testing import ops, parse, run_verified
from tests.docs.test_examples import BLOCK
from tests.support import ROOT

EXAMPLE = ROOT / "examples/plugin"
FAULTY = """
import os
from surgery.plugin import rewrite_nodes, rule, transform

@transform("wrong")
class Wrong:
    def apply(self, program):
        rewrite_nodes(program, ["LeakyRelu"], lambda node, b: b.op("Relu", node.inputs[0]))

@transform("raises")
class Raises:
    def apply(self, program):
        return 1 / 0

@transform("undeclared")
class Undeclared:
    def apply(self, program):
        program.outputs[0].name = "other"

@transform("dies")
class Dies:
    def apply(self, program):
        if program.graph.name == "deadly":
            os._exit(9)

@rule("junk")
def junk(program, target):
    yield "not a finding"
"""


@pytest.fixture
def python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (ROOT, EXAMPLE, tmp_path))))
    for name in ("m", "deadly"):
        model = parse(f"{name} (float[4] x) => (float[4] y) {{ y = LeakyRelu(x) }}")
        onnx.save(model, f"{name}.onnx")
    Path("faulty.py").write_text(FAULTY)
    Path("junk.yaml").write_text("rules: junk")

    def run(command, *more):
        arguments = [sys.executable, "-m", *command.split(), *more]
        return subprocess.run(arguments, capture_output=True, text=True)

    return run


def test_the_guide_adds_a_step_a_rule_and_a_target_in_few_lines(python):
    code, target = (
        block[-1] for block in BLOCK.findall((ROOT / "docs/plugins.md").read_text())[:2]
    )
    assert len((code + target).splitlines()) < 60
    Path("engine.py").write_text(code)
    Path("our-engine.yaml").write_text(target)
    listed = json.loads(python("surgery --plugin engine.py list --json").stdout)
    assert "leaky_as_max" in listed["steps"]
    assert "leak-ignored" in listed["rules"]
    assert "our-engine" in listed["targets"]
    schema = python("surgery schema --plugin engine.py").stdout
    assert '"leaky_as_max"' in schema
    assert '"our-engine"' in schema
    assert python("surgery fix . -t our-engine -o out -j 2 --plugin engine.py").returncode == 0
    assert "leaky_as_max" in Path("out/m.recipe.yaml").read_text()
    assert python("surgery apply out/m.recipe.yaml m.onnx -o again").returncode == 2
    assert not Path("__pycache__").exists()


def test_the_example_passes_its_tests_when_installed(python):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    info = Path("surgery_firmware-1.0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    done = python("pytest -q -p no:cacheprovider", EXAMPLE / "test_firmware.py")
    assert (done.returncode, "4 passed" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ("wrong", 1, "the first bad step is step 1, wrong"),
        ("raises", 2, 'faulty.py:13: the plugin "faulty.py" failed: ZeroDivisionError'),
        ("undeclared", 2, 'the plugin "faulty.py" failed'),
    ],
)
def test_a_faulty_step_is_named_and_writes_nothing(python, recipe, step, status, message):
    done = python("surgery apply --plugin faulty.py -o out", recipe(step), "m.onnx")
    assert done.returncode == status
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert not Path("out").exists()


def test_a_faulty_rule_is_named(python):
    done = python("surgery check m.onnx -t junk.yaml --plugin faulty.py")
    assert (done.returncode, 'the plugin "faulty.py" failed' in done.stderr) == (2, True)


def test_a_dead_worker_costs_one_model(python, recipe):
    done = python("surgery apply --plugin faulty.py -j 2 -o out", recipe("dies"), ".")
    assert "deadly.onnx: the process for this model crashed" in done.stderr
    assert Path("out/m.onnx").exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def (", "SyntaxError"),
        (FAULTY.replace('"wrong"', '"simplify"'), 'two steps are called "simplify"'),
    ],
    ids=["syntax", "clash"],
)
def test_a_plugin_that_cannot_load_is_named(python, code, cause):
    Path("bad.py").write_text(code)
    done = python("surgery list --plugin bad.py")
    assert done.returncode == 2
    assert f'the plugin "bad.py" cannot be loaded: {cause}' in done.stderr


@dataclass(frozen=True)
class Negate:
    """Reads the tensors' names only after it has adapted them."""

    spelt: str = ""
    target: str | None = None

    def apply(self, program):
        assert self.target is None
        x, y = program.inputs[0], program.outputs[0]
        plugin.adapt_input(program, x, x.dtype, x.shape, lambda build, new: build.op("Neg", new))
        plugin.adapt_output(program, y, lambda build, old: build.op("Neg", old))
        inputs = {x.name: (np.negative, np.negative)}
        return plugin.Converted(inputs, {self.spelt or y.name: np.negative})


RELU = parse("g (float[4] x) => (float[4] scores) { scores = Relu(x) }")


def test_a_conversion_may_name_a_port_by_its_adapted_tensor():
    assert ops(run_verified(RELU, Negate())) == ["Neg", "Relu", "Neg"]


def test_a_conversion_of_no_port_is_refused():
    with pytest.raises(
        plugin.SurgeryError, match=r'(?s)"score", which is no input or output.*"scores"'
    ):
        run_verified(RELU, Negate("score"))


def test_an_option_called_target_is_the_steps_own():
    run = surgery.apply(Recipe((Step(Negate()),), target="sentis-2.4"), RELU)
    assert run.verdict.status == "verified"


@pytest.mark.parametrize(
    "call",
    [
        lambda: surgery.apply(["mine"], RELU),
        lambda: surgery.apply([], RELU, emit="mine"),
        lambda: surgery.check(RELU, "mine"),
        lambda: surgery.check(RELU, "litert", select="mine"),
    ],
)
def test_an_unknown_name_suggests_a_plugin(call):
    with pytest.raises(plugin.SurgeryError, match=r"--plugin FILE\.py"):
        call()


def test_an_input_needs_both_conversions():
    with pytest.raises(plugin.SurgeryError, match="to_new, to_old"):
        plugin.Converted(inputs={"x": np.negative})


@dataclass(frozen=True)
class Masked:
    """Zeroes the output where the mask is 0, and takes that mask inverted."""

    declared: str = "mask"
    op: str = "Mul"

    def apply(self, program):
        mask, y = program.find_input("mask"), program.outputs[0]
        plugin.adapt_input(program, mask, mask.dtype, mask.shape, lambda b, x: b.op("Sub", 1, x))
        plugin.adapt_output(program, y, lambda build, old: build.op(self.op, old, mask))
        inputs = {mask.name: (lambda old: 1 - old, lambda new: 1 - new)}
        return plugin.Converted(inputs, {y.name: np.multiply}, reads={y.name: [self.declared]})


MASKED = parse("g (float[4] x, float[4] mask) => (float[4] y) { y = Add(x, mask) }")


def test_an_outputs_conversion_reads_an_input_in_its_old_form():
    run_verified(MASKED, Masked())
    run_verified(MASKED, Masked(), plugin.step("pin_inputs", values={"mask": [0, 1, 0, 1]}))
    with pytest.raises(AssertionError, match="differs"):
        run_verified(MASKED, Masked(op="Sub"))


def test_reading_no_input_is_refused():
    with pytest.raises(plugin.SurgeryError, match='"maks", which is no input'):
        run_verified(MASKED, Masked("maks"))
    with pytest.raises(plugin.SurgeryError, match="a list of inputs"):
        plugin.Converted(outputs={"y": np.multiply}, reads={"y": "mask"})
