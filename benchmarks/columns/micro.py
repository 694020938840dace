"""`fix --target tflite-micro --emit tflite`, which runs the file in TFLite Micro."""

import json
from pathlib import Path

from benchmarks.columns import Model
from surgery.checker import load_target
from surgery.core.files.load import load
from surgery.pipeline.fixing import fix_model
from surgery.pipeline.runner import Settings
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.tail.cutting.plan import TRAINED_OPS


def run(model: Model, out: Path, target: str = "tflite-micro") -> str:
    first = [PinInputs(model.pins)] if model.pins else []
    settings = Settings(model.samples[:1], emit=["tflite"])
    fixed = fix_model(model.path, load_target(target), out, settings, first)
    (result,) = fixed.outcome.results
    if errors := [found for found in fixed.remaining if found.severity == "error"]:
        return f"miss: {errors[0].rule}: {errors[0].message}"
    is_int8 = result.verdict.status == "approximate" and not result.verdict.accuracy[0].ruined
    if result.verdict.status != "verified" and not is_int8:
        return f"miss: {result.verdict.status}: {result.verdict.reason}"
    manifest = json.loads(result.model.with_suffix(".manifest.json").read_text())
    if manifest["tail"] and any(load(out / manifest["tail"]).nodes(*TRAINED_OPS)):
        return "miss: the tail holds a layer"
    facts = manifest["emitted"]["tflite"]
    remarks = [word for word in ("node by node", "tie") if any(word in n for n in result.notes)]
    arena = f"arena {facts['arena_bytes'] or 0:,}"
    return ", ".join(["stays int8" if is_int8 else "matches", arena, *remarks])
