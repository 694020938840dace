import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import ROOT, SAMPLES, names

GRID, POLICY = SAMPLES / "grid_sensor.onnx", SAMPLES / "policy.onnx"


def test_the_demo_writes_one_verified_file_per_output(surgery):
    assert surgery("apply", ROOT / "examples/split_policy.yaml", POLICY, "-o", "out").status == 0
    for part, inputs in {"action": 2, "value": 1}.items():
        manifest = json.loads(Path(f"out/policy.{part}.manifest.json").read_text())
        assert (manifest["format"], manifest["verdict"], manifest["tail"]) == (1, "verified", None)
        assert len(onnx.load(Path("out", manifest["model"])).graph.input) == inputs


def test_the_manifest_records_pins_and_renames(surgery, recipe):
    steps = recipe(
        "pin_inputs: {values: {sequence_length: 1}}",
        "rename: {outputs: {action: a}}",
        "rename: {outputs: {a: move}}",
    )
    surgery("apply", steps, SAMPLES / "rover.onnx", "-o", "lean.onnx")
    manifest = json.loads(Path("lean.manifest.json").read_text())
    assert manifest["pinned"] == {"sequence_length:0": 1}
    assert manifest["renamed"] == {"action:0": "move"}
    assert surgery("verify", SAMPLES / "rover.onnx", "lean.manifest.json").status == 0


def test_verify_fails_an_edited_result(surgery):
    surgery("apply", "static", GRID, "-o", "out")
    assert surgery("verify", GRID, "out/grid_sensor.manifest.json").status == 0
    model = onnx.load("out/grid_sensor.onnx")
    weights = max(model.graph.initializer, key=lambda tensor: tensor.ByteSize())
    weights.raw_data = (numpy_helper.to_array(weights) * 1.01).tobytes()
    onnx.save(model, "out/grid_sensor.onnx")
    run = surgery("verify", GRID, "out/grid_sensor.manifest.json")
    assert (run.status, "differs" in run.out) == (1, True)
    assert surgery("verify", POLICY, "out/grid_sensor.manifest.json").status == 2


def test_inspect_predicts_what_dropping_saves(surgery, recipe):
    report = json.loads(surgery("inspect", POLICY, "--json").out)
    saves = next(c["saves"] for c in report["output_costs"] if c["name"] == "value_estimate:0")
    surgery("apply", recipe("drop_outputs: {names: value_estimate}"), POLICY, "-o", "out")
    before, after = (onnx.load(path).graph for path in (POLICY, "out/policy.onnx"))
    assert saves["nodes"] == len(before.node) - len(after.node) > 0
    lost = [t for t in before.initializer if t.name not in names(after.initializer)]
    assert saves["weight_bytes"] == sum(numpy_helper.to_array(t).nbytes for t in lost)
    assert "dropping it saves" in surgery("inspect", POLICY).out


def test_list_and_version(surgery):
    assert "keep_outputs" in surgery("list", "steps").out
    assert "static" in json.loads(surgery("list", "recipes", "--json").out)
    assert surgery("--version").out.startswith("onnx-surgery ")


@pytest.mark.parametrize(
    ("step", "model", "message"),
    [
        ("simplify", "absent.onnx", "no such file"),
        ("simplfy", GRID, 'did you mean "simplify"'),
        ("keep_outputs: {nmes: [action]}", GRID, 'did you mean "names"'),
        (
            "keep_outputs: {names: [actoin]}",
            GRID,
            "recipe.yaml:3:5: keep_outputs: the model has no",
        ),
        ("fix_shapes: {shapes: {vector_observation: [1, 71]}}", GRID, "contradicts"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(surgery, recipe, step, model, message):
    run = surgery("apply", recipe(step), model, "-o", "out")
    assert run.status == 2
    assert message in run.err
    assert "help: " in run.err
    assert [path.name for path in Path().iterdir()] == ["recipe.yaml"]


def test_a_sample_with_a_wrong_name_is_refused(surgery):
    np.savez("sample.npz", vector=np.zeros((1, 70)))
    run = surgery("apply", "static", GRID, "-o", "out", "--inputs", "sample.npz")
    assert (run.status, "vector_observation" in run.err) == (2, True)


@pytest.mark.parametrize("out", [".", "model.onnx"])
def test_the_source_is_never_overwritten(surgery, out):
    shutil.copy(GRID, "model.onnx")
    assert surgery("apply", "static", "model.onnx", "-o", out).status == 2
    assert Path("model.onnx").read_bytes() == GRID.read_bytes()


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "surgery", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert "apply" in run.stdout
    assert not {"numpy", "onnx"} & {line.split("|")[-1].strip() for line in run.stderr.splitlines()}


def test_an_emitter_is_explained_with_its_options(surgery):
    assert "detections: The most boxes" in surgery("explain", "c").out
