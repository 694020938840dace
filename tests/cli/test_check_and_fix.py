import json
from pathlib import Path

import onnx
import pytest

from surgery.testing import ops, parse
from tests.support import ROOT, SAMPLES, dims, names

PROBES = ROOT / "tests" / "checker" / "sentis" / "probes"
TARGET = ("--target", "sentis-2.4")
TWO_FAULTS = """g (float[1,2,3] x) => (float[1,2,3] y, float[1,2,3] z) {
    y = Softmax(x)
    z = Sum(x)
}"""


def saved(text, opset=11):
    onnx.save(parse(text, opset), "m.onnx")
    return "m.onnx"


def rules_in(run):
    return [found["rule"] for found in json.loads(run.out)]


def test_check_lists_every_problem_as_json(surgery):
    run = surgery("check", saved(TWO_FAULTS), *TARGET, "--format", "json")
    assert (run.status, rules_in(run)) == (1, ["sentis-old-softmax", "sentis-single-operand"])
    expected = {"file": "m.onnx", "severity": "error", "node": "y", "fix": "flatten_softmax"}
    assert expected.items() <= json.loads(run.out)[0].items()


def test_rules_can_be_selected_and_ignored(surgery):
    check = ("check", saved(TWO_FAULTS), *TARGET, "--format", "json")
    assert rules_in(surgery(*check, "--select", "*softmax")) == ["sentis-old-softmax"]
    assert surgery(*check, "--ignore", "sentis-old-softmax,sentis-single-operand").status == 0
    assert surgery(*check, "--ignore", "nonsense").status == 2


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("a = Neg(y) y = Neg(a)", "broken-graph"),
        ("y = Neg(ghost)", "broken-graph"),
        ("y = Neg(x) y = Abs(x)", "broken-graph"),
        ("y = MaxPool(x)", "broken-graph"),
        ("y = Frobnicate(x)", "unsupported-op"),
    ],
)
def test_a_broken_graph_is_a_finding_and_fix_refuses_it(surgery, body, rule):
    model = saved(f"g (float[2] x) => (float[2] y) {{ {body} }}")
    run = surgery("check", model, *TARGET, "--format", "json")
    assert (run.status, rules_in(run)[0]) == (1, rule)
    assert surgery("fix", model, *TARGET, "-o", "out").status == 2


def test_what_only_the_checker_rejects_is_a_warning(surgery):
    run = surgery("check", PROBES / "unsorted_nodes.onnx", *TARGET, "--format", "json")
    assert (run.status, rules_in(run)) == (0, ["invalid-onnx"])


def test_the_saved_recipe_is_commented_and_gives_the_same_bytes(surgery):
    assert surgery("fix", saved(TWO_FAULTS), *TARGET, "-o", "out").status == 0
    assert "# sentis-old-softmax: Softmax" in Path("out/m.recipe.yaml").read_text()
    assert surgery("apply", "out/m.recipe.yaml", "m.onnx", "-o", "again").status == 0
    assert Path("again/m.onnx").read_bytes() == Path("out/m.onnx").read_bytes()


def test_a_recipe_finds_the_teams_target_from_anywhere(surgery, monkeypatch):
    Path("mine.yaml").write_text("extends: sentis-2.4")
    assert surgery("fix", saved(TWO_FAULTS), "--target", "mine.yaml", "-o", "a/b").status == 0
    monkeypatch.chdir("a")
    assert surgery("apply", "b/m.recipe.yaml", "../m.onnx", "-o", "c").status == 0


def test_a_clean_model_is_written_unchanged_and_verified(surgery):
    assert surgery("fix", SAMPLES / "grid_sensor.onnx", *TARGET, "-o", "out").status == 0
    before, after = (onnx.load(f / "grid_sensor.onnx") for f in (SAMPLES, Path("out")))
    assert ops(before) == ops(after)
    assert json.loads(Path("out/grid_sensor.manifest.json").read_text())["verdict"] == "verified"


def test_the_users_choices_open_the_recipe(surgery):
    model = saved("""g (float[n,m] x, float k) => (float[n,m] y, float[n,m] z) {
        y = Mul(x, k)
        z = Neg(x)
    }""")
    choices = ("--keep", "y", "--dim", "n=2", "--shape", "x=2,5", "--pin", "k=0.5")
    assert surgery("fix", model, *TARGET, *choices, "-o", "out").status == 0
    graph = onnx.load("out/m.onnx").graph
    assert (names(graph.input), dims(graph.input[0]), names(graph.output)) == (["x"], [2, 5], ["y"])


def test_an_inexact_fix_waits_for_consent(surgery):
    fix = ("fix", PROBES / "gridsample_cubic.onnx", *TARGET, "-o", "m.onnx")
    run = surgery(*fix)
    assert run.status == 1
    assert "--allow-inexact" in run.out
    assert "\n  # - sample_linearly" in Path("m.recipe.yaml").read_text()
    assert surgery(*fix, "--allow-inexact").status == 0
    assert "\n  - sample_linearly" in Path("m.recipe.yaml").read_text()


def test_a_recipes_target_checks_its_result(surgery):
    Path("r.yaml").write_text("target: sentis-2.4\nsteps: [fold_constants]")
    run = surgery("apply", "r.yaml", saved(TWO_FAULTS), "-o", "out")
    assert run.status == 1
    assert "sentis-old-softmax" in run.out


@pytest.mark.parametrize(
    "name", ["a\n::error::b", "a\r  - fold_constants", "${x}", "$${x}", "a\u2028- b: [", "a\x1b%0A"]
)
def test_a_nodes_name_stays_text(surgery, name):
    model = parse("g (float[1,2,3] x) => (float[1,2,3] y) { y = Softmax(x) }", 11)
    model.graph.node[0].name = name
    onnx.save(model, "a,b.onnx")
    (line,) = surgery("check", "a,b.onnx", *TARGET, "--format", "github").out.splitlines()
    assert line.startswith("::error file=a%2Cb.onnx,title=sentis-old-softmax::")
    assert line.isprintable()
    assert surgery("fix", "a,b.onnx", *TARGET, "-o", "out").status == 0
    assert surgery("apply", "out/a,b.recipe.yaml", "a,b.onnx", "-o", "again").status == 0
    steps = json.loads(Path("again/a,b.manifest.json").read_text())["steps"]
    assert steps == [{"flatten_softmax": {"nodes": [name]}}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sentis-old-softmax", "surgery fix MODEL"),
        ("fold-constants", "max_growth"),
        ("sentis-2.2", "com.unity.ai.inference 2.2.1"),
        ("static", "steps:"),
        ("Unsupported ONNX Operator: <b>GRU</b>\nUnityEngine.Debug:LogError", "unsupported-op"),
        ("Could not read tensor data for constant tensor.", "sentis-typed-field"),
    ],
)
def test_explain(surgery, text, expected):
    run = surgery("explain", text)
    assert run.status == 0
    assert expected in run.out


def test_explain_suggests_a_near_name(surgery):
    run = surgery("explain", "rank-limt")
    assert run.status == 2
    assert '"rank-limit"' in run.err
