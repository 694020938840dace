"""Prints what `fix --target no-runtime --emit c` takes on an emulated Cortex-M4F, beside its peers.

Each result is compared with onnxruntime's run of the original.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import surgery
from benchmarks.cortex_m import board, peers
from benchmarks.cortex_m.models import MODELS
from surgery.core.files.load import load
from surgery.core.graph.ops import ELEMENTWISE, RESHAPES
from tests.support import run_onnx

IN_PLACE = ELEMENTWISE | RESHAPES
CALLS, STREAMED_CALLS = 2, 1000
LAST_STEPS = 100  # over which the error of a quantised model is taken
HEADINGS = [
    "Instructions",
    "A multiply-add",
    "Flash",
    "Said",
    "Weights",
    "RAM",
    "Said",
    "Live",
    "Error",
]


class Case(NamedTuple):
    path: Path
    quantise: str | None = None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, nargs="?", help="a folder with further models")
    parser.add_argument("--only", default="", help="a part of the models' names")
    options = parser.parse_args()
    if not board.is_installed():
        print(f"Nothing ran, as it needs {', '.join(board.TOOLS)}.")
        return
    _print_row("Model", "Code", HEADINGS)
    with tempfile.TemporaryDirectory() as name:
        for case in _cases(options.workloads, Path(name)):
            if options.only in case.path.stem:
                _measure(case, Path(name, f"{case.path.stem}-out"))


def _cases(workloads: Path | None, folder: Path) -> list[Case]:
    named = {"lstm_policy": None, "kws_dscnn": None, "lstm_controller": "weights", "resnet8": None}
    named |= {"anomaly": None, "tcn_gru": None}
    cases = [Case(workloads / f"{n}.onnx", how) for n, how in named.items()] if workloads else []
    for make in MODELS:
        cases.append(Case(folder / f"{make.__name__}.onnx"))
        onnx.save(make(), cases[-1].path)
    return [case for case in cases if case.path.exists()]


def _measure(case: Case, out: Path) -> None:
    (port,) = load(case.path).inputs
    time_axis = next((i for i, dim in enumerate(port.shape) if dim in ("T", "time")), None)
    options = {"stream": time_axis is not None, "quantise": case.quantise, "emit": ["c"]}
    (result,) = surgery.fix(case.path, "no-runtime", out, **options).outcome.results
    manifest = json.loads(result.model.with_suffix(".manifest.json").read_text())
    calls, expected = _calls(case.path, port, time_axis)
    (said,), cost = result.footprints, result.after.cost
    ours = board.generated(result.model.with_suffix(".h"))
    rivals = [] if case.quantise else peers.firmwares(result.model, manifest["state"])
    for name, firmware in [("ours", ours), *rivals]:
        try:
            found = firmware and board.measure(firmware, calls)
        except RuntimeError:
            if firmware is ours:
                raise
            found = None
        if not found:
            _print_row("", name, ["fails"])
            continue
        gaps = np.array([next(iter(call.values())) for call in found.outputs]) - expected
        error = np.sqrt(np.mean(gaps[-LAST_STEPS:] ** 2)) if case.quantise else np.abs(gaps).max()
        flash, ram = [found.flash, "", ""], [found.ram, "", ""]
        if firmware is ours:
            flash[1:] = said.flash_bytes, cost.weight_bytes
            ram[1:] = said.ram_bytes, live_bytes(result.model, manifest["state"])
        speed = [found.instructions, f"{found.instructions / cost.multiply_adds:.2f}"]
        _print_row(
            case.path.stem if firmware is ours else "", name, [*speed, *flash, *ram, f"{error:.1e}"]
        )


def _calls(path: Path, port, time_axis: int | None) -> tuple[list[dict], np.ndarray]:
    """The inputs of each call, and a row of the original's answers for each."""
    shape = [dim if isinstance(dim, int) else 1 for dim in port.shape]
    rng, sample = np.random.default_rng(0), path.with_suffix(".npz")
    if time_axis is None:
        frames = rng.normal(size=(CALLS, *shape)).astype(np.float32)
        answers = [next(iter(run_onnx(path, {port.name: x}).values())).ravel() for x in frames]
        return [{port.name: x} for x in frames], np.array(answers)
    shape[time_axis] = STREAMED_CALLS
    whole = np.load(sample)[port.name][:1] if sample.exists() else rng.normal(size=shape)
    (answer,) = run_onnx(path, {port.name: whole.astype(np.float32)}).values()
    rows = np.moveaxis(answer, answer.shape.index(STREAMED_CALLS), 0).reshape(STREAMED_CALLS, -1)
    return [{port.name: frame} for frame in np.moveaxis(whole, time_axis, 0)], rows


def live_bytes(model: Path, state: list[dict[str, str]]) -> int:
    """The most that is alive at one node, if a node that keeps the size works in place.

    Inputs, outputs and state are alive throughout.
    """
    graph = load(model).graph
    ports = {*graph.inputs, *graph.outputs}
    last = {tensor: index for index, node in enumerate(graph.nodes) for tensor in node.reads()}
    carried = {wire["output"] for wire in state}
    held, most = set(), 0
    for index, node in enumerate(graph.nodes):
        dying = {tensor for tensor in held if last.get(tensor, 0) <= index}
        made = {t for t in node.outputs if t.name and t not in ports and t.value is None}
        in_place = node.op in IN_PLACE and {t.size for t in made} & {t.size for t in dying}
        most = max(most, sum(t.size for t in (held if in_place else held | made)))
        held = (held | made) - dying
    return 4 * (most + sum(tensor.size for tensor in ports if tensor.name not in carried))


def _print_row(model: str, code: str, cells: list) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
    widths = (max(len(heading), 9) for heading in HEADINGS)
    row = (text.rjust(width) for text, width in zip(texts, widths, strict=False))
    print(model.ljust(16), code.ljust(14), *row, flush=True)


if __name__ == "__main__":
    main()
