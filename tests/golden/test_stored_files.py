"""Files as users stored them. They must keep opening whole, so they are never edited."""

import json
from dataclasses import asdict
from pathlib import Path

from surgery.checker import load_target
from surgery.core.contract.manifest import Manifest
from tests.support import SAMPLES

FORMAT_1 = Path(__file__).parent / "format1"
MANIFEST, ROVER = FORMAT_1 / "rover.act.manifest.json", SAMPLES / "rover.onnx"


def test_a_recipe_gives_the_interface_that_it_gave(surgery):
    assert surgery("apply", FORMAT_1 / "recipe.yaml", ROVER, "-o", ".").status == 0
    then, now = (json.loads(path.read_text()) for path in (MANIFEST, Path(MANIFEST.name)))
    for key in ("model", "state", "pinned", "renamed", "steps", "verdict"):
        assert now[key] == then[key]
    assert Path(now["model"]).exists()
    assert now["emitted"].keys() == {"python"}


def test_a_target_keeps_every_setting():
    target = load_target(FORMAT_1 / "target.yaml")
    assert (target.importer, target.max_rank) == ("An engine, release 1", 4)
    assert (target.accepts("Gemm", "Tanh"), target.accepts("LSTM")) == (True, False)
    assert target.dtypes == {"float32", "int32", "int64"}
    assert target.rules["unsupported-op"]["importer_error"] == "no such op {op}"
    assert target.rules["free-dimension"]["allow_batch"]
    assert "unknown-shape" not in target.rules


def test_a_manifest_opens_whole_and_still_verifies(surgery):
    stored = json.loads(MANIFEST.read_text())
    read = {"format": 1, **asdict(Manifest.read(MANIFEST))}
    assert {key: read[key] for key in stored} == stored
    assert surgery("verify", ROVER, MANIFEST, "--require-verified").status == 0
