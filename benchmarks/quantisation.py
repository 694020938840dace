"""`--quantise int8` beside ai-edge-quantizer with true minima and maxima, in TFLite Micro.

    python -m benchmarks.quantisation MODEL.onnx... [--folds 4]

Each model has one input, whose examples are in MODEL.npz. They are cut into folds, and each fold is
judged by a file that was made from the others. Ours holds a quarter of those back, too.
"""

import argparse
import sys
import tempfile
import types
from pathlib import Path

import numpy as np

import surgery
from surgery.core.base.runtime import Session
from surgery.core.graph import Array
from surgery.emit.tflite.trimming import trim
from surgery.tflite import tools
from surgery.tflite.interpreters import Micro


def peer(floats: Path, examples: Array, path: Path) -> None:
    """Runs in the TFLite process."""
    sys.modules["scipy"] = sys.modules["scipy.linalg"] = types.ModuleType("scipy")
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer import Quantizer, calibrator, recipe, recipe_manager
    from ai_edge_quantizer.utils import qsv_utils

    ((key, ports),) = Interpreter(str(floats)).get_signature_list().items()
    settings = recipe_manager.RecipeManager()
    settings.load_quantization_recipe(recipe.static_wi8_ai8())
    watcher = calibrator.Calibrator(str(floats), 1, qsv_update_func=qsv_utils.min_max_update)
    watcher.calibrate({key: [{ports["inputs"][0]: x[None]} for x in examples]}, settings)
    quantizer = Quantizer(str(floats), recipe.static_wi8_ai8())
    result = quantizer.quantize(watcher.get_model_qsvs(), enable_progress_report=False)
    path.write_bytes(result.quantized_model)


def in_micro(path: Path, examples: Array) -> Array:
    """Trimming brings weights back into the flatbuffer, without which it computes garbage."""
    copy = path.with_name("copy.tflite")
    micro = Micro(copy, tools.call(trim, path, copy, ["x"], {0: "y"}))
    return np.concatenate([call["y"] for call in micro.run([{"x": x[None]} for x in examples])])


def compare(model: Path, folds: int, folder: Path) -> None:
    ((name, examples),) = np.load(model.with_suffix(".npz")).items()
    output, session = surgery.load(model).graph.output[0].name, Session(model)
    exact = np.concatenate([session.run({name: x[None]}, [output])[output] for x in examples])
    surgery.fix(model, "tflite-micro", folder / "floats", emit=["tflite:names=true"])
    paths = {"ours": folder / "ours" / f"{model.stem}.tflite", "peer": folder / "peer.tflite"}
    answers = {route: np.zeros_like(exact) for route in paths}
    for fold in range(folds):
        unseen = np.arange(len(examples)) % folds == fold
        seen = examples[~unseen]
        surgery.fix(model, "tflite-micro", folder / "ours", quantise="int8", inputs=[{name: seen}])
        tools.call(peer, folder / "floats" / paths["ours"].name, seen, paths["peer"])
        for route, path in paths.items():
            answers[route][unseen] = in_micro(path, examples[unseen])
    for route, path in paths.items():
        agreed = (answers[route].argmax(1) == exact.argmax(1)).sum()
        is_classifier = np.allclose(exact.sum(1), 1, atol=1e-3)
        agreement = f"{agreed} of {len(exact)}" if is_classifier else ""
        error = np.sqrt(np.mean(np.square(answers[route] - exact)))
        print(f"| {model.stem} | {route} | {path.stat().st_size:,} | {agreement} | {error:.3g} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--folds", type=int, default=4)
    arguments = parser.parse_args()
    print("| Model | Route | Bytes | Top-1 agreement | RMS error |\n|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(model, arguments.folds, Path(folder))


if __name__ == "__main__":
    from benchmarks import quantisation  # so that the TFLite process can import `peer`

    quantisation.main()
