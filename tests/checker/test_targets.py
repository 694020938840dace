import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

import surgery
from surgery.checker import RULES, builtin_targets, load_target
from surgery.checker.target import (
    IMPORTER_KEYS,
    plain_target,
    read_plain_target,
)
from surgery.core.base.errors import SurgeryError
from surgery.core.config.document import plain_document
from surgery.core.contract.steps import Step
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe
from surgery.testing import errors, findings, ops, parse, run_fixed
from surgery.transforms.optimise.simplify import Simplify
from tests.support import ROOT, SAMPLES, dims

FREE = parse("g (float[batch,width] x) => (float[batch,width] y) { y = Relu(x) }")


@pytest.fixture
def target(tmp_path):
    def write(text):
        (tmp_path / "mine.yaml").write_text(text)
        return tmp_path / "mine.yaml"

    return write


def test_built_in_targets_name_their_importer_and_use_every_rule():
    targets = [load_target(name) for name in builtin_targets()]
    assert all(target.importer and target.description for target in targets)
    ours = [rule for rule in RULES.all().values() if rule.name.startswith("sentis-")]
    assert all(rule.help and any(target.runs(rule) for target in targets) for rule in ours)


def test_a_team_target_changes_only_what_it_names(target):
    path = target("extends: sentis-2.4\nremove_ops: Relu\nrules: {sentis-readback: off}")
    assert errors(FREE, path) == {"unsupported-op"}
    assert "Relu" not in ops(run_fixed(FREE, path))
    assert load_target("sentis-2.4").rules.keys() - load_target(path).rules.keys() == {
        "sentis-readback"
    }


def test_a_target_can_change_a_rules_severity(target):
    path = target("max_rank: 1\nrules: {rank-limit: {severity: warning}}")
    assert {found.severity for found in findings(FREE, path)} == {"warning"}


@pytest.mark.parametrize(("setting", "shape"), [("false", [3, 5]), ("true", ["batch", 5])])
def test_samples_settle_free_dimensions(target, setting, shape):
    path = target(f"rules:\n  free-dimension: {{allow_batch: {setting}}}")
    fixed = run_fixed(FREE, path, {"x": np.ones((3, 5), np.float32)})
    assert dims(fixed.graph.input[0]) == shape


def test_a_port_of_an_unsupported_type_is_reported(target):
    model = parse("g (double[2] x) => (float[2] y) { y = Cast<to=1>(x) }")
    assert errors(model, target("dtypes: [float32]")) == {"unsupported-dtype"}
    assert errors(model, target("dtypes: [float32, float64]")) == set()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("version: 2\nops: [Add]", "newer than"),
        ("extends: sentis-24", 'mine.yaml:1:10.*did you mean "sentis-2.4"'),
        ("extends: mine.yaml", "cycle"),
        ("add_ops: [Add]", "no list of ops"),
        ("rules: [rank-limt]", 'did you mean "rank-limit"'),
        ("rules: [sentis-integer-op]", 'needs the setting "ops"'),
        ("rules: {free-dimension: {batch: true}}", 'no setting "batch"'),
        ("dtypes: [flaot32]", 'did you mean "float32"'),
    ],
)
def test_a_mistake_in_a_target_is_named(target, text, message):
    with pytest.raises(SurgeryError, match=f"(?s){message}"):
        load_target(target(text))


@pytest.mark.parametrize(("allowed", "expected"), [("Gemm", ["Gemm"]), ("Mul", ["MatMul", "Add"])])
def test_a_target_keeps_simplify_to_its_ops(target, tmp_path, allowed, expected):
    text = "g (float[1,2] x) => (float[1,2] y) { p = MatMul(x, w) y = Add(p, b) }"
    onnx.save(parse(text, w=(2, 2), b=(2,)), tmp_path / "m.onnx")
    recipe = Recipe((Step(Simplify()),), target=str(target(f"ops: [Add, MatMul, {allowed}]")))
    outcome = apply_recipe(recipe, tmp_path / "m.onnx", tmp_path / "out", Settings())
    assert outcome.succeeded
    assert ops(onnx.load(outcome.results[0].model)) == expected


@pytest.mark.parametrize("name", builtin_targets())
def test_a_copy_under_another_name_is_the_same_target(name, tmp_path):
    copy = shutil.copy(builtin_targets()[name], tmp_path / "mine.yaml")
    assert replace(load_target(copy), name=name) == load_target(name)


@pytest.mark.parametrize("name", builtin_targets())
def test_a_copy_under_another_name_gives_the_same_findings_and_code(name, tmp_path):
    copy = shutil.copy(builtin_targets()[name], tmp_path / "mine.yaml")
    model = SAMPLES / "grid_sensor.onnx"
    assert surgery.check(model, copy) == surgery.check(model, name)
    own, copied = (
        surgery.apply(Recipe(target=str(target)), model, emit="csharp", verify=False).contents()
        for target in (name, copy)
    )
    assert own.keys() == copied.keys()
    assert all(own[file] == copied[file] for file in own if file.endswith(".cs"))


@pytest.mark.parametrize(
    "name", ["barracuda-1.0", "barracuda-1.3", "sentis-2.1", "litert", "tflite-micro"]
)
def test_a_copy_from_before_the_importer_keys_is_known_by_its_importer(name, tmp_path):
    lines = builtin_targets()[name].read_text().splitlines()
    old = [line for line in lines if not line.startswith(tuple(IMPORTER_KEYS))]
    assert len(old) < len(lines)
    (tmp_path / "mine.yaml").write_text("\n".join(old))
    assert replace(load_target(tmp_path / "mine.yaml"), name=name) == load_target(name)


@pytest.mark.parametrize("name", [*builtin_targets(), ROOT / "tests/golden/format1/target.yaml"])
def test_a_target_survives_a_manifest(name):
    target = load_target(name)
    stored = plain_document(json.loads(json.dumps(plain_target(target))), "manifest")
    assert read_plain_target(target.name, stored) == replace(target, ancestors=())


def test_an_importer_that_is_only_a_label_changes_nothing(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: barracuda-1.0\nimporter: com.unity.barracuda 3.0.0"
    )
    assert load_target(tmp_path / "mine.yaml").barracuda_version == "1.0"
