"""Files past a limit, fuzzed files, and names that try to be more than text."""

import json
from collections import Counter
from pathlib import Path

import onnx
import pytest

from benchmarks.fuzz_loaders import fuzz
from benchmarks.loader_limits import PAST_A_LIMIT, write_case
from surgery.recipe import load_recipe
from surgery.testing import parse
from surgery.transforms.interface.select_outputs import KeepOutputs

HOSTILE = "a\x1b[2J[bold]${x}\n::error::x\n  - simplify #: \u2028\u202e\xa0'\""


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(surgery, tmp_path, case):
    run = surgery(*write_case(case, tmp_path))
    assert run.status == 2
    assert PAST_A_LIMIT[case].message in run.err


@pytest.mark.parametrize("kind", ["recipe", "target"])
def test_fuzzed_files_load_or_are_refused(tmp_path, kind):
    outcomes = Counter(fuzz(kind, seed, tmp_path) for seed in range(400))
    assert min(outcomes["loaded"], outcomes["refused"]) > 20


@pytest.fixture
def hostile_model(surgery):
    model = parse("g (float[N,2] x) => (float[N,2] y, float[N,2] z) { y = Neg(x) z = Abs(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = model.graph.node[0].name = HOSTILE
    onnx.save(model, "m.onnx")
    return "m.onnx"


def test_a_name_stays_text_in_saved_recipes(surgery, hostile_model):
    assert (
        surgery("fix", hostile_model, "-t", "sentis-2.1", "--keep", HOSTILE, "-o", "o").status == 0
    )
    assert load_recipe("o/m.recipe.yaml").steps[0].transform == KeepOutputs((HOSTILE,))
    surgery("init", hostile_model)
    steps = [step.name for step in load_recipe("recipe.yaml").steps]
    assert steps == ["fix_shapes", "fold_constants", "simplify"]


@pytest.mark.parametrize(
    "command",
    [
        "inspect m.onnx",
        "apply static m.onnx -o out -v",
        "apply static m.onnx --dry-run",
        "diff m.onnx m.onnx",
        "fix m.onnx -t sentis-2.1 -o out --keep absent",
    ],
)
def test_a_name_stays_text_in_the_terminal(surgery, hostile_model, command):
    run = surgery(*command.split())
    text = run.out + run.err
    assert "\\x1b[2J[bold]" in text
    assert not {"\x1b", "\u202e"} & set(text)
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]


@pytest.mark.parametrize("part", ["../up", "a/b", "a\\b", "C:x", "a\n", "", "TAIL", "x" * 300])
def test_a_part_cannot_steer_the_output_path(surgery, hostile_model, part):
    Path("r.json").write_text(json.dumps({"parts": {part: "simplify"}}))
    run = surgery("apply", "r.json", hostile_model, "-o", "out")
    assert (run.status, "a part cannot be called" in run.err) == (2, True)
