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
    assert last_line(run).endswith("(1 error left, which --allow-inexact repairs)")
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


def last_line(run):
    return run.out.splitlines()[-1].strip()


def test_the_last_line_says_whether_the_model_will_work(surgery):
    faulty, clean = saved(TWO_FAULTS), SAMPLES / "grid_sensor.onnx"
    assert last_line(surgery("check", faulty, *TARGET)) == (
        "2 errors: it will not work in sentis-2.4 as it is, and `surgery fix` repairs that"
    )
    assert "it should work in sentis-2.4 as it is" in last_line(surgery("check", clean, *TARGET))
    assert "should work" not in surgery("check", faulty, *TARGET, "--select", "rank-limit").out
    Path("out").mkdir()
    Path("out/m.onnx").write_text("in the way")
    assert last_line(surgery("fix", faulty, *TARGET, "-o", "out")).startswith("it should work in")
    unverified = surgery("fix", faulty, *TARGET, "-o", "out", "--no-verify")
    assert "its answers are not verified" in last_line(unverified)


def test_with_nothing_to_repair_there_is_no_table(surgery):
    out = surgery("fix", SAMPLES / "grid_sensor.onnx", *TARGET, "-o", "out").out
    assert "nothing to repair" in out
    assert "before" not in out


def test_check_promises_no_repair_that_fix_refuses(surgery):
    model = saved("g (float[2,2] x) => (float y) { n = Neg(x) y = Det(n) }")
    check = surgery("check", model, "--target", "ml-agents-3", "--select", "unsupported-op")
    assert "fix:" not in check.out
    run = surgery("check", model, *TARGET)
    assert "host code cannot compute Det" in run.out
    assert last_line(run).endswith("`surgery fix` alone would leave 1 error")
    assert "it will not work" in last_line(surgery("fix", model, *TARGET, "-o", "out"))


@pytest.mark.parametrize(
    ("ports", "body", "is_advised"),
    [
        ("float y", "", False),
        ("float y, float z", "z = Neg(y)", False),
        ("float y, float[2,2] z", "z = Neg(x)", True),
    ],
)
def test_keep_is_advised_only_where_an_output_can_do_without_the_node(
    surgery, ports, body, is_advised
):
    model = saved(f"g (float[2,2] x) => ({ports}) {{ y = Det(x) {body} }}")
    assert ("--keep" in surgery("check", model, *TARGET).out) == is_advised


def test_sizes_are_asked_for_only_while_some_are_open(surgery):
    model = saved("""g (float[n] x, int64[m] s) => (float[a,b] y) {
        kept = NonZero(s) flat = Squeeze<axes=[0]>(kept) t = Reshape(x, flat) y = Flatten(t)
    }""")
    assert "--dim" in surgery("check", model, *TARGET).out
    assert "--dim m=N" in surgery("fix", model, *TARGET, "--dim", "n=4", "-o", "out").out
    out = surgery("fix", model, *TARGET, "--dim", "n=4", "--dim", "m=2", "-o", "out").out
    assert "unknown-shape" in out
    assert "--dim" not in out


def test_a_repeated_warning_is_shown_once(surgery):
    outputs = ", ".join(f"int64[1,k{n}] y{n}" for n in range(9))
    model = saved(
        f"g (float[4] x) => ({outputs}) {{ {' '.join(f'y{n} = NonZero(x)' for n in range(9))} }}"
    )
    out = surgery("check", model, *TARGET).out
    assert (out.count("warning[sentis-readback]"), "and 8 more like it" in out) == (1, True)
    assert surgery("check", model, *TARGET, "-v").out.count("warning[sentis-readback]") == 9


def test_an_optional_fix_works_when_it_is_uncommented(surgery):
    model = saved("g (float[4] x) => (int64[1,n] y) { t = Relu(x) y = NonZero(t) }")
    assert surgery("fix", model, *TARGET, "-o", "out").status == 0
    recipe = Path("out/m.recipe.yaml").read_text()
    assert "# - split_tail" in recipe
    Path("r.yaml").write_text(recipe.replace("# - ", "- "))
    run = surgery("apply", "r.yaml", model, "-o", "again")
    assert (run.status, Path("again/m.tail.onnx").exists()) == (0, True)
    assert "--emit writes that code" in last_line(run)
