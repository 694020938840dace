"""Tiny models, with the verdicts that Barracuda's own importers gave on them."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "probes"
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text())
RELEASES = {f"barracuda-{tag[:3]}": tag for tag in ("1.0.4", "1.3.0", "2.0.0", "3.0.0")}


def probe(name):
    return FOLDER / f"{name}.onnx"


def is_faulty(name, target):
    return VERDICTS[name][RELEASES[target]]["verdict"] != "ok"
