from pathlib import Path

import pytest

from surgery.core.base.errors import SurgeryError
from surgery.recipe import load_recipe
from surgery.transforms.interface.fix_shapes import FixShapes


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_paths_start_from_the_file_that_names_them(tmp_path):
    write(tmp_path / "lib/inner.yaml", "steps: simplify\nemit: python\ntarget: ours.yaml")
    write(tmp_path / "lib/ours.yaml", "extends: sentis-2.1")
    write(tmp_path / "lib/outer.yaml", "steps: [fold_constants, include: inner.yaml]")
    recipe = load_recipe(write(tmp_path / "top.yaml", "steps:\n- include: lib\\outer.yaml"))
    assert [step.name for step in recipe.steps] == ["fold_constants", "simplify"]
    assert (recipe.emit, Path(recipe.target)) == (("python",), tmp_path / "lib/ours.yaml")


@pytest.mark.parametrize(
    ("text", "overrides", "batch"),
    [
        ("steps: [include: static]", {}, 1),
        ("params: {batch: 2}\nsteps: [include: static]", {}, 2),
        ("steps: [include: static]", {"batch": "3"}, 3),
        ("steps: [include: {recipe: static, params: {batch: 4}}]", {"batch": "3"}, 4),
    ],
)
def test_parameters_flow_down(tmp_path, text, overrides, batch):
    recipe = load_recipe(write(tmp_path / "top.yaml", text), overrides)
    assert recipe.steps[0].transform == FixShapes(batch=batch)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ("steps: [include: top.yaml]", "cycle: top.yaml -> inner.yaml -> top.yaml"),
        ("parts: {a: simplify}", "has parts"),
        ("steps: [include: statik]", 'inner.yaml:1:18: [\\s\\S]*did you mean "static"'),
        ("steps: [include: {recipe: static, params: {bach: 1}}]", 'did you mean "batch"'),
        ("include: static", '"include" is a step'),
    ],
)
def test_bad_includes(tmp_path, inner, message):
    write(tmp_path / "inner.yaml", inner)
    with pytest.raises(SurgeryError, match=message):
        load_recipe(write(tmp_path / "top.yaml", "steps: [include: inner.yaml]"))
