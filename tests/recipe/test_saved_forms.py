"""Recipes and targets as people save them."""

import codecs
import json
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
import yaml

from surgery.checker import load_target
from surgery.testing import parse

MODEL = """g (float[N,2] x, float k) => (float[N,2] "44", float[N,2] on, float[N,2] "action:0",
    float[N,2] spare) {
    "44" = Mul(x, k)
    on = Neg(x)
    "action:0" = Tanh(x)
    spare = Abs(x)
}"""
RECIPE = """version: 1
steps:
  - keep_outputs:
      names: ["44", "on", "action:0"]
      keep_inputs: false
  - pin_inputs: {values: {k: 0.00001}}
  - drop_outputs: {names: ["on"]}
  - fold_constants
"""
TARGET = """version: 1
extends: sentis-2.1
remove_ops: [Tanh]
max_rank: 4
rules:
  free-dimension: {allow_batch: false}
"""
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "ansi": lambda text: f"# caf\xe9\n{text}".encode("cp1252"),
    "markers": lambda text: f"%YAML 1.1\n---\n{text}...\n---\n".encode(),
    "comments": lambda text: ("# top\n\t# tabbed\n" + text.replace("\n", "  # why\n")).encode(),
    "trailing tabs": lambda text: text.replace("\n", "\t\n\t\n").encode(),
    "from a web page": lambda text: f"```yaml\n{text}```".replace(" ", "\xa0").encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text)).encode(),
    "json with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
}
SPELLINGS = [
    ('["44", "on", "action:0"]', "[44, on, action:0]"),
    ('["on"]', "on"),
    ("0.00001", "1e-5"),
    ("fold_constants", "fold_constants:"),
    ("keep_outputs", "keep-outputs"),
    ("keep_inputs: false", "keep-inputs: False"),
    ("{names: ", "{<<: {keep_inputs: no}, names: "),
    ("version: 1", 'version: "1.0"'),
]
NAMES = ["r.yml", "R.YML", "r.YAML", "r.json", "my recipes/lean one.yaml"]


@pytest.fixture
def result(surgery):
    onnx.save(parse(MODEL), "model.onnx")

    def apply(data, name="recipe.yaml"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(data)
        run = surgery("apply", name, "model.onnx", "-o", "out", "--no-verify")
        assert run.status == 0, run.err
        return Path("out/model.onnx").read_bytes()

    return apply


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_recipe_saved_otherwise(result, saving):
    assert result(SAVINGS[saving](RECIPE)) == result(RECIPE.encode())


@pytest.mark.parametrize(("clean", "typed"), SPELLINGS)
def test_a_recipe_spelt_otherwise(result, clean, typed):
    assert clean in RECIPE
    assert result(RECIPE.replace(clean, typed).encode()) == result(RECIPE.encode())


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_named_otherwise(result, name):
    assert result(RECIPE.encode(), name) == result(RECIPE.encode())


@pytest.mark.parametrize(
    ("name", "data"),
    [("t.yaml", save(TARGET)) for save in SAVINGS.values()]
    + [(name, TARGET.encode()) for name in NAMES]
    + [("t.yaml", TARGET.replace("[Tanh]", "Tanh").replace("_", "-").encode())]
    + [("t.yaml", f"{TARGET}description:\n".replace("version: 1", "version: 1.0").encode())],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_target_saved_otherwise(tmp_path, name, data):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(data)
    (tmp_path / "clean.yaml").write_text(TARGET)
    saved, clean = (load_target(tmp_path / file) for file in (name, "clean.yaml"))
    assert replace(saved, name=clean.name, description=clean.description) == clean


@pytest.mark.parametrize("command", ["apply bad.yaml m.onnx -o out", "check m.onnx -t bad.yaml"])
@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("steps:\n\t- simplify\n", "2:1", '"simplify" is indented with a tab'),
        ("a:\n  b: 1\n  \tc: 2\n", "3:3", '"c" is indented with a tab'),
        ("version: 1\nsteps: []\nsteps: []\n", "3:1", 'the key "steps" is given twice'),
        ('{"steps": [],\n "steps": []}', "2:2", 'the key "steps" is given twice'),
        ("version: 1\n---\nversion: 1\n", "3:1", "a second document"),
        ("version: !!python/name:os.getcwd\n", "1:10", "never run code"),
        ("version: 2\nfuture: 1\n", "1:10", "version 2 is newer than this release reads"),
        ("version: &a [*a]\n", "1:14", '"*a" refers to nothing'),
        ("version: 1\x1b\n", "1:11", "control character"),
    ],
)
def test_what_is_refused_names_the_line_and_the_cause(surgery, command, text, place, cause):
    Path("bad.yaml").write_text(text)
    run = surgery(*command.split())
    assert (run.status, run.out) == (2, "")
    assert f"bad.yaml:{place}: " in run.err
    assert cause in run.err
