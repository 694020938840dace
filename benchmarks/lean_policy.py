"""How much faster the sample policy runs in onnxruntime with `action` as its only result."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from surgery.core.contract.steps import Step
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import Recipe
from surgery.transforms.interface.select_outputs import KeepOutputs
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify

POLICY = Path(__file__).parents[1] / "sample_models" / "policy.onnx"
BATCH, RUNS = 16, 2000


def median_seconds(paths: list[Path], batch: int, runs: int) -> list[float]:
    """One thread, with the models taking turns so that they share any disturbance."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    rng = np.random.default_rng(0)
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    feeds = [
        {i.name: rng.random((batch, *i.shape[1:]), np.float32) for i in session.get_inputs()}
        for session in sessions
    ]
    times: list[list[float]] = [[] for _ in paths]
    for _ in range(runs):
        for session, feed, taken in zip(sessions, feeds, times, strict=True):
            start = time.perf_counter()
            session.run(None, feed)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def main() -> None:
    recipe = Recipe(tuple(map(Step, (KeepOutputs(("action",)), FoldConstants(), Simplify()))))
    with tempfile.TemporaryDirectory() as out:
        (result,) = apply_recipe(recipe, POLICY, Path(out), Settings()).results
        whole, lean = median_seconds([POLICY, result.model], BATCH, RUNS)
    print(f"batch {BATCH}: {whole * 1e6:.0f} us, then {lean * 1e6:.0f} us: {whole / lean:.2f}x")


if __name__ == "__main__":
    main()
