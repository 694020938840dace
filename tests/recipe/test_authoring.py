"""`schema`, `init`, `explain` on a recipe, and the dry run."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from surgery.checker import builtin_targets
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe import builtin_recipes, load_recipe
from surgery.recipe.manual import StepHelp
from tests.recipe.test_saved_forms import RECIPE, SPELLINGS
from tests.support import ROOT, SAMPLES


def validator(surgery, kind):
    schema = json.loads(surgery("schema", kind).out)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_schemas_accept_what_we_read(surgery):
    recipes = [*builtin_recipes().values(), *ROOT.glob("examples/*.yaml")]
    spelt = [RECIPE.replace(*spelling) for spelling in SPELLINGS if "version" not in spelling[0]]
    spelt.append("steps: [include: static, include: {recipe: a.yaml, params: {n: 1}}]")
    texts = {
        "recipe": [path.read_text() for path in recipes] + spelt,
        "target": [path.read_text() for path in builtin_targets().values()],
    }
    for kind, examples in texts.items():
        schema = validator(surgery, kind)
        for text in examples:
            schema.validate(yaml.safe_load(text))


def test_the_schemas_find_mistakes(surgery):
    recipe, target = validator(surgery, "recipe"), validator(surgery, "target")
    for step in (
        "simplfy",
        "keep_outputs",
        "keep_outputs: {}",
        "keep_outputs: {names: a, nmes: b}",
        "fix_shapes: {batch: two}",
        "set_precision: {dtype: int3}",
        "{simplify: , fold_constants: }",
    ):
        assert not recipe.is_valid(yaml.safe_load(f"steps:\n  - {step}")), step
    assert not target.is_valid({"rules": {"free-dimension": {"alow_batch": True}}})


def test_every_option_has_help():
    helps = {name: StepHelp.of(step) for name, step in TRANSFORMS.all().items()}
    assert [(n, o.name) for n, help in helps.items() for o in help.options if not o.text] == []


@pytest.mark.parametrize(("model", "offer"), [("rover", "unroll_recurrent"), ("policy", "keep_")])
def test_a_starter_works_as_written_and_with_its_choices(surgery, model, offer):
    source = SAMPLES / f"{model}.onnx"
    assert surgery("init", source).status == 0
    assert surgery("apply", "recipe.yaml", source, "--dry-run").status == 0
    text = Path("recipe.yaml").read_text()
    chosen = re.sub(r"# (- (?!step_recurrent)|    \S|      )", r"\1", text)
    Path("chosen.yaml").write_text(chosen)
    assert any(step.name.startswith(offer) for step in load_recipe("chosen.yaml").steps)
    assert surgery("apply", "chosen.yaml", source, "-o", "out", "--require-verified").status == 0


def test_init_overwrites_nothing_unasked(surgery):
    Path("recipe.yaml").write_text("mine")
    assert surgery("init", SAMPLES / "grid_sensor.onnx").status == 2
    assert surgery("init", SAMPLES / "grid_sensor.onnx", "-o", "m.onnx", "--force").status == 2
    assert Path("recipe.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", builtin_recipes())
def test_explain_prints_a_recipe_ready_to_copy(surgery, name):
    assert surgery("explain", name).out == builtin_recipes()[name].read_text()


def test_a_dry_run_shows_each_step_and_writes_nothing(surgery):
    command = "apply", ROOT / "examples/split_policy.yaml", SAMPLES / "policy.onnx", "--dry-run"
    assert "drops the output value_estimate:0" in surgery(*command, "-o", "out").out
    assert not list(Path().iterdir())
    (planned,) = json.loads(surgery(*command, "--json").out)
    (done,) = json.loads(surgery(*command[:-1], "-o", "out", "--json", "--no-verify").out)
    predicted = [part["steps"][-1]["nodes"][1] for part in planned["results"]]
    assert predicted == [result["after"]["cost"]["nodes"] for result in done["results"]]
