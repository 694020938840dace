"""Every bad file gets its own message, from every command, and leaves no output."""

import gzip
import io
import json
import os
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery.testing import parse
from tests.support import SAMPLES

GOOD = SAMPLES / "grid_sensor.onnx"
COMMANDS = {
    "apply": ["apply", "static", "bad/model.onnx", "-o", "out"],
    "inspect": ["inspect", "bad/model.onnx"],
    "verify": ["verify", "bad/model.onnx", "good.manifest.json"],
    "check": ["check", "bad/model.onnx", "--target", "sentis-2.4"],
    "fix": ["fix", "bad/model.onnx", "--target", "sentis-2.4", "-o", "out"],
    "diff": ["diff", GOOD, "bad/model.onnx"],
    "init": ["init", "bad/model.onnx", "-o", "out/recipe.yaml"],
}


class Explodes:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(GOOD, "model.onnx")
    return buffer.getvalue()


def graph(body):
    return parse(f"g (float[1] x) => (float[1] y) {{ {body} }}").SerializeToString()


def with_weights_at(location):
    model = parse("g (float[8] x) => (float[8] y) { y = Add(x, w) }", w=(8,))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 0, 32)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def with_short_data():
    model = parse("g (float[8] x) => (float[8] y) { y = Add(x, w) }", w=(8,))
    model.graph.initializer[0].raw_data = b"1234"
    return model.SerializeToString()


UNREADABLE = {
    "is empty": lambda: b"",
    "truncated": lambda: GOOD.read_bytes()[:70_000],
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "HTML": lambda: b"\n\n<!DOCTYPE html>\n<html><title>model.onnx at main</title>",
    "a zip archive": lambda: zipped(**{"inner/model.onnx": "..."}),
    "gzip archive": lambda: gzip.compress(b"model"),
    "tar archive": tarred,
    "Barracuda": lambda: struct.pack("<qii", 16, 1, 5) + b"obs_0" + bytes(40),
    "Sentis": lambda: struct.pack("<ii", 900, 24) + b"STU1" + bytes(40),
    "is a PyTorch checkpoint": lambda: zipped(**{"archive/data.pkl": pickle.dumps(Explodes())}),
    "torch.jit.load": lambda: zipped(**{"m/data.pkl": "", "m/constants.pkl": ""}),
    "PPO.load": lambda: zipped(**{"data": "{}", "policy.pth": pickle.dumps(Explodes())}),
    "ML-Agents' trainer": lambda: zipped(
        **{"m/data.pkl": pickle.dumps({"Policy": {}, "global_step": {}}, protocol=2)}
    ),
    "whole PyTorch module": lambda: zipped(**{"m/data.pkl": pickle.dumps({"_forward_hooks": 0})}),
    "pickle": lambda: pickle.dumps(Explodes()),
    "Darknet": lambda: struct.pack("<iiiq", 0, 2, 5, 32013312) + np.ones(9, "f4").tobytes(),
    '"absent.bin", which is missing': lambda: with_weights_at("absent.bin"),
    '"short.bin" is too short': lambda: with_weights_at("short.bin"),
    '"../outside.bin", which leads out': lambda: with_weights_at("../outside.bin"),
    r'"C:\w.bin", which leads out': lambda: with_weights_at(r"C:\w.bin"),
    "does not fill its shape": with_short_data,
}
UNSOUND = {
    "cycle": lambda: graph("a = Neg(y) y = Add(a, x)"),
    'nothing produces "ghost"': lambda: graph("y = Neg(ghost)"),
    "defined twice": lambda: graph("y = Neg(x) y = Abs(x)"),
    "unknown op Frobnicate": lambda: graph("y = Frobnicate(x)"),
}
CAUSES = UNREADABLE | UNSOUND


@pytest.fixture(autouse=True)
def folder(surgery):
    Path("bad").mkdir()
    Path("bad/short.bin").write_bytes(bytes(8))
    Path("outside.bin").write_bytes(bytes(32))
    manifest = {"format": 1, "source": {"file": "m.onnx", "sha256": "0"}, "model": "good.onnx"}
    Path("good.manifest.json").write_text(json.dumps(manifest))


def refused(run):
    assert (run.status, "Traceback" in run.err, "help: " in run.err) == (2, False, True)
    assert not Path("out").exists()
    assert not Path("unpickled").exists()
    return run.err


@pytest.mark.parametrize(
    ("cause", "command"),
    [
        (cause, name)
        for cause in CAUSES
        for name in COMMANDS
        if name != "check" or cause in UNREADABLE
    ],
)
def test_the_cause_is_named_and_no_other(surgery, cause, command):
    Path("bad/model.onnx").write_bytes(CAUSES[cause]())
    message = refused(surgery(*COMMANDS[command]))
    assert [other for other in CAUSES if other in message] == [cause]


@pytest.mark.parametrize("target", ["sentis-2.4", "barracuda-1.0", "ml-agents-3", "tflite-micro"])
@pytest.mark.parametrize("cause", UNSOUND)
def test_check_reports_an_unsound_graph_as_a_finding(surgery, cause, target):
    Path("bad/model.onnx").write_bytes(UNSOUND[cause]())
    run = surgery("check", "bad/model.onnx", "--target", target, "--format", "json")
    errors = [found["message"] for found in json.loads(run.out) if found["severity"] == "error"]
    assert run.status == 1
    assert cause.removeprefix("unknown op ") in " ".join(errors)


def test_a_file_cut_between_two_fields_is_truncated(surgery):
    model = onnx.load(GOOD)
    model.ClearField("opset_import")
    onnx.save(model, "bad/model.onnx")
    assert "truncated" in refused(surgery(*COMMANDS["inspect"]))


@pytest.mark.skipif(os.name != "posix", reason="links need special rights elsewhere")
def test_a_link_out_of_the_folder_is_not_followed(surgery):
    Path("bad/link.bin").symlink_to("../outside.bin")
    Path("bad/model.onnx").write_bytes(with_weights_at("link.bin"))
    assert '"link.bin", which leads out' in refused(surgery(*COMMANDS["apply"]))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_with_no_model(surgery, command):
    Path("bad/model.onnx").mkdir()
    assert "no model" in refused(surgery(*COMMANDS[command]))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_cannot_be_read(surgery, monkeypatch, command):
    """Permissions do not bind the root user, who runs CI."""
    Path("bad/model.onnx").write_bytes(GOOD.read_bytes())
    real_open = Path.open

    def guarded_open(path, *arguments, **options):
        if path.name == "model.onnx":
            raise PermissionError(13, "Permission denied")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", guarded_open)
    assert "cannot be read: Permission denied" in refused(surgery(*COMMANDS[command]))


@pytest.mark.parametrize(
    ("body", "message"),
    [("y = Add(x)", "has 1 inputs"), ("y = Concat(x, x)", "lacks its attribute axis")],
)
def test_a_malformed_node(surgery, body, message):
    Path("bad/model.onnx").write_bytes(graph(body))
    assert message in refused(surgery(*COMMANDS["apply"]))


def test_an_unknown_op_can_be_cut_away(surgery, recipe):
    Path("bad/model.onnx").write_bytes(graph("h = Relu(x) y = Frobnicate(h)"))
    assert "cut: {outputs: [h]}" in refused(surgery(*COMMANDS["apply"]))
    run = surgery("apply", recipe("cut: {outputs: [h]}"), "bad/model.onnx", "-o", "out")
    assert (run.status, "  verified" in run.out) == (0, True)


IMAGE = {"visual_observation_0": np.zeros((1, 2, 28, 28))}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"vector": np.zeros((1, 70))} | IMAGE, 'no input "vector"'),
        (IMAGE, "lacks vector_observation"),
        ({"vector_observation": np.zeros((1, 7))} | IMAGE, "has the shape [1, 7]"),
        ({"vector_observation": np.full((1, 70), "a")} | IMAGE, "holds text"),
        ({"vector_observation": np.array([Explodes()])} | IMAGE, "pickled"),
    ],
)
def test_bad_samples(surgery, arrays, message):
    np.savez("sample.npz", **arrays)
    run = surgery("apply", "static", GOOD, "-o", "out", "--inputs", "sample.npz")
    assert message in refused(run)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "format 2, newer"),
        ("[]", "not a manifest"),
        ('{"format": 1, "source": {}, "model": "../x.onnx"}', "not a manifest"),
        ('{"format": 1, "source": {}, "model": "x", "state": [1]}', "not a manifest"),
    ],
)
def test_bad_manifests(surgery, text, message):
    Path("good.manifest.json").write_text(text)
    assert message in refused(surgery("verify", GOOD, "good.manifest.json"))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    ("saved", "line"),
    [
        ({"model": "resnet", "model_state_dict": {}}, '["model_state_dict"])'),
        ({"epoch": 3, "model": {"_forward_hooks": 0}}, '["model"].float()'),
        ({"model.weight": 0}, 'map_location="cpu"))'),
    ],
)
def test_the_model_is_picked_out_of_a_training_checkpoint(surgery, saved, line, protocol):
    Path("last.pt").write_bytes(zipped(**{"m/data.pkl": pickle.dumps(saved, protocol)}))
    assert line in refused(surgery("inspect", "last.pt"))


def test_a_newer_recipe(surgery):
    Path("new.yaml").write_text("version: 2\nfuture: true\n")
    assert "upgrade" in refused(surgery("apply", "new.yaml", GOOD, "-o", "out"))


def test_untidy_exports_are_repaired(surgery):
    text = (
        "g (float[2] x, float[2] w) => (float[2] y) { [n] y = Neg(b) [n] b = Add(a, w) a = Abs(x) }"
    )
    model = parse(text, w=(2,))
    model.doc_string = "caf??"
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"caf??", b"caf\xe9!"))
    assert surgery("apply", "static", "model.onnx", "-o", "out", "--require-verified").status == 0
    result = onnx.load("out/model.onnx")
    assert len({node.name for node in result.graph.node} - {""}) == 3
    assert (len(result.graph.input), result.doc_string) == (1, "café!")


@pytest.mark.skipif(os.name != "posix", reason="links need special rights elsewhere")
@pytest.mark.parametrize(("blobs", "status"), [("blobs", 0), ("elsewhere", 2)])
def test_weights_may_be_a_link_into_the_models_own_cache(surgery, blobs, status):
    for folder in ("blobs", "elsewhere", "snapshot"):
        Path(folder).mkdir()
    Path("blobs/1f").write_bytes(with_weights_at("model.onnx_data"))
    Path(blobs, "2e").write_bytes(np.arange(8, dtype=np.float32).tobytes())
    Path("snapshot/model.onnx").symlink_to("../blobs/1f")
    Path("snapshot/model.onnx_data").symlink_to(f"../{blobs}/2e")
    run = surgery("apply", "static", "snapshot/model.onnx", "-o", "out", "--require-verified")
    assert run.status == status
    assert status == 0 or "leads out" in run.err


@pytest.mark.skipif(os.name != "posix", reason="links need special rights elsewhere")
@pytest.mark.parametrize("broken", ["model.onnx", "model.onnx_data"])
def test_a_link_that_was_moved_away_from_its_cache_is_called_that(surgery, broken):
    Path("model.onnx").write_bytes(with_weights_at("model.onnx_data"))
    Path(broken).unlink(missing_ok=True)
    Path(broken).symlink_to("../../blobs/1f")
    assert "link to a file that is gone" in refused(surgery("inspect", "model.onnx"))
