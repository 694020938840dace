import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.config.document import plain_document
from surgery.recipe import builtin_recipes, load_recipe, plain_step, read_steps
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.select_outputs import KeepOutputs


def transforms(steps):
    return [step.transform for step in steps]


def test_scalars_mean_what_their_option_wants(recipe):
    path = recipe("keep_outputs: {names: [44, on, 'action:0']}", "pin_inputs: {values: {k: 1e-5}}")
    steps = load_recipe(path).steps
    assert transforms(steps) == [KeepOutputs(("44", "on", "action:0")), PinInputs({"k": 1e-5})]
    stored = plain_document([plain_step(step) for step in steps], "manifest")
    assert transforms(read_steps(stored)) == transforms(steps)


def test_params_have_defaults_and_overrides():
    assert load_recipe("static").steps[0].transform == FixShapes(batch=1)
    assert load_recipe("static", {"batch": "4"}).steps[0].transform == FixShapes(batch=4)
    with pytest.raises(SurgeryError, match='did you mean "batch"'):
        load_recipe("static", {"bach": "4"})


@pytest.mark.parametrize("name", builtin_recipes())
def test_builtin_recipes_load(name):
    assert load_recipe(name).description


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("fold_constant", r'recipe.yaml:3:5: there is no step[\s\S]*"fold_constants"'),
        ("keep_outputs: {name: [a]}", r'recipe.yaml:3:20: keep_outputs: [\s\S]*mean "names"'),
        ("keep_outputs", 'the option "names" is missing'),
        ("fix_shapes: {batch: two}", r"3:25: fix_shapes: expected a whole number"),
        ("fix_shapes: {batch: 0}", "below 1"),
        ("fix_shapes: {batch: 1, batch: 2}", '3:28: the key "batch" is given twice'),
        ("fix_shapes: {batch: '${n}'}", 'no parameter "n"'),
        ("set_precision: {dtype: flaot16}", 'did you mean "float16"'),
        ("fix_shapes: {batch: [1}", "not valid YAML"),
    ],
)
def test_mistakes_are_located(recipe, step, message):
    with pytest.raises(SurgeryError, match=message):
        load_recipe(recipe(step))
