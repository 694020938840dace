import json
from pathlib import Path

import onnx
import pytest

from surgery.cli.find_models import find_models, place_results
from surgery.testing import ops, parse


def save(path, op="Neg"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(f"g (float[N,2] x) => (float[N,2] y) {{ y = {op}(x) }}"), path, "protobuf")


def tree(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


@pytest.fixture
def models(surgery):
    save("models/a/net.onnx", "Neg")
    save("models/b/net.onnx", "Tanh")
    save("models/z.ONNX", "Tanh")
    Path("models/broken.onnx").write_bytes(b"")
    Path("no_tanh.yaml").write_text("extends: sentis-2.1\nremove_ops: Tanh")


def test_a_bad_model_stops_nothing_and_namesakes_stay_apart(surgery, models):
    run = surgery("apply", "static", "models", "-o", "out")
    assert run.status == 2
    assert "4 models: 3 passed, 1 refused" in run.out
    assert "broken.onnx" in run.err
    results = [ops(onnx.load(f"out/{name}.onnx")) for name in ("a/net", "b/net", "z")]
    assert results == [["Neg"], ["Tanh"], ["Tanh"]]


@pytest.mark.parametrize("command", ["apply static", "fix -t no_tanh.yaml"])
def test_jobs_give_the_same_bytes(surgery, models, command):
    for jobs in (1, 2):
        surgery(*command.split(), "models", "-o", f"out{jobs}", "--jobs", jobs, "--emit", "python")
    assert len(tree("out1")) >= 9
    assert tree("out1") == tree("out2")


def test_jobs_give_the_same_findings(surgery, models):
    one, two = (surgery("check", "models", "-t", "no_tanh.yaml", "--json", "-j", n) for n in (1, 2))
    assert one == two
    flagged = {Path(f["file"]).name for f in json.loads(one.out) if f["severity"] == "error"}
    assert flagged == {"net.onnx", "z.ONNX"}


def test_folders_and_patterns_leave_results_alone(surgery):
    for name in ("m.onnx", "m.tail.onnx", "deep/er/n.onnx", "out/m.onnx", ".venv/x.onnx"):
        save(name)
    expected = {Path("m.onnx"), Path("deep/er/n.onnx")}
    for arguments in (["."], ["**/*.onnx"], ["m.onnx", "deep", "./m.onnx"]):
        found = find_models(map(Path, arguments), Path("out"))
        assert (set(found), len(found)) == (expected, 2)
    assert "matches no file" in surgery("check", "*.onxx", "-t", "sentis-2.1").err


@pytest.mark.parametrize(
    "names",
    [
        ["x/net.onnx", "x/y/net.onnx", "../net.onnx"],
        ["net.onnx", "NET.onnx", "net.pb"],
        ["A/net.onnx", "a/net.onnx"],
        ["net.onnx", "net.value.onnx", "net.tail.onnx"],
        ["my-net.onnx", "my_net.onnx"],
    ],
)
def test_names_that_could_collide_get_folders_of_their_own(surgery, names):
    outs = place_results(list(map(Path, names)), Path("out"), ["value"], emitting=True)
    assert len({str(out).casefold() for out in outs}) == len(names)
    assert all(out.resolve().is_relative_to(Path("out").resolve()) for out in outs)


def test_an_accent_collides_however_it_is_spelt():
    models = [Path("a/caf\u00e9.onnx"), Path("b/cafe\u0301.onnx")]
    assert place_results(models, Path("out")) == [Path("out/a"), Path("out/b")]


def test_the_disk_decides_whether_case_makes_two_models(surgery):
    save("net.onnx", "Neg")
    is_one_file = Path("NET.onnx").exists()
    save("NET.onnx", "Tanh")
    assert len(find_models([Path("net.onnx"), Path("NET.onnx")])) == (1 if is_one_file else 2)


def test_one_output_file_takes_one_model(surgery, models):
    assert "give -o a folder" in surgery("apply", "static", "models", "-o", "one.onnx").err
