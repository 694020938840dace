"""Written results, each edited in one place, and whether verification notices."""

import json
import shutil
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

from surgery.pipeline.replay import verify_manifest
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import load_recipe
from tests.support import SAMPLES, dims, names, run_onnx

RECIPES = {
    "grid_sensor": "static",
    "rover": "streaming",
    "policy": "static",
    "detector": "detector",
}
CALLS = 3


def change_a_weight(model, rng):
    tensor = pick(rng, [t for t in model.graph.initializer if t.data_type == t.FLOAT])
    value = numpy_helper.to_array(tensor).copy()
    value.flat[rng.integers(value.size)] += 10 ** rng.uniform(-3, 0)
    tensor.raw_data = value.tobytes()


def change_a_constant(model, rng):
    tensor = pick(rng, [t for t in model.graph.initializer if 0 < np.prod(t.dims) < 9])
    value = numpy_helper.to_array(tensor)
    tensor.raw_data = np.asarray(
        value + 1 if value.dtype.kind == "i" else value * 1.02, value.dtype
    ).tobytes()


def change_an_attribute(model, rng):
    node = pick(rng, [n for n in model.graph.node if n.attribute or n.op_type == "Gemm"])
    if node.op_type == "Gemm" and "alpha" not in names(node.attribute):
        node.attribute.append(onnx.helper.make_attribute("alpha", 1.01))
        return
    attribute = pick(rng, node.attribute)
    if attribute.type == attribute.FLOAT:
        attribute.f *= 1.1
    elif attribute.type == attribute.INT:
        attribute.i = 1 - attribute.i
    else:
        attribute.ints.reverse()


def move_an_edge(model, rng):
    nodes = [node for node in model.graph.node if node.input]
    place = rng.integers(1, len(nodes))
    nodes[place].input[0] = nodes[max(place - rng.integers(2, 5), 0)].output[0]


def pick(rng, options):
    return options[rng.integers(len(options))]


def drive(folder, name, sample):
    """Every output over a few calls, as the manifest says to run the files."""
    manifest = json.loads((folder / f"{name}.manifest.json").read_text())
    paths = [folder / file for file in (manifest["model"], manifest["tail"]) if file]
    inputs = [names(onnx.load(path).graph.input) for path in paths]
    values, results = dict(sample), []
    for _ in range(CALLS if manifest["state"] else 1):
        for path, wanted in zip(paths, inputs, strict=True):
            outputs = run_onnx(path, {key: values[key] for key in wanted})
            values |= outputs
        results += outputs.values()
        values |= {wire["input"]: values[wire["output"]] for wire in manifest["state"]}
    return results


@cache
def sample_for(name):
    if name == "detector":
        return dict(np.load(SAMPLES / "detector.npz"))
    rng, inputs = np.random.default_rng(0), onnx.load(SAMPLES / f"{name}.onnx").graph.input
    return {
        i.name: rng.normal(size=(1, *dims(i)[1:])).astype(np.float32)
        if dims(i)
        else np.array(1, np.int32)
        for i in inputs
    }


def check_mutant(seed, folder):
    """Gives "caught", "harmless" or "unrunnable"; raises if a harmful edit is verified."""
    rng = np.random.default_rng(seed)
    name = list(RECIPES)[seed % len(RECIPES)]
    source, sample, out = SAMPLES / f"{name}.onnx", sample_for(name), folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    apply_recipe(load_recipe(RECIPES[name]), source, out, Settings(verify=False))
    sound, manifest_path = drive(out, name, sample), out / f"{name}.manifest.json"
    manifest = json.loads(manifest_path.read_text())
    if manifest["state"] and rng.random() < 0.15:
        manifest["state"][0]["output"] = manifest["state"][0]["input"]
        manifest_path.write_text(json.dumps(manifest))
    else:
        path = out / pick(rng, [file for file in (manifest["model"], manifest["tail"]) if file])
        model = onnx.load(path)
        pick(rng, [change_a_weight, change_a_constant, change_an_attribute, move_an_edge])(
            model, rng
        )
        onnx.save(model, path)
    try:
        pairs = zip(sound, drive(out, name, sample), strict=True)
        harmful = any(a.shape != b.shape or not close(a, b) for a, b in pairs)
        outcome = "caught" if harmful else "harmless"
    except Exception:
        outcome = "unrunnable"
    if outcome != "harmless":
        np.savez(folder / "sample.npz", **sample)
        verdict = verify_manifest(source, manifest_path, Settings([folder / "sample.npz"]))
        assert verdict.status == "differs", verdict
    return outcome


def close(a, b):
    return np.allclose(b, a, 0, 1e-4 * np.abs(a).max(initial=0))
