"""`surgery apply static` beside onnxsim, onnxslim and Polygraphy, on the same work."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from benchmarks.measure import Usage, in_a_child, measure, median
from benchmarks.synthetic import write_chain

BIN = Path(sys.executable).parent
CPU_LIMIT_SECONDS = 55


@dataclass(frozen=True)
class Workload:
    make: Callable[[Path], object]
    shapes: dict[str, tuple[int, ...]]
    runs: int
    checked: bool = False  # also measured with verification on


def _minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def _chain(
    blocks: int, width: int, runs: int, *, checked: bool, external: bool = False
) -> Workload:
    make = partial(write_chain, blocks=blocks, width=width, external=external)
    return Workload(make, {"x": (1, width)}, runs, checked)


TOKENS = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (1, 128))
WORKLOADS = {
    "policy": _chain(3, 512, 5, checked=True),
    "minilm": Workload(_minilm, TOKENS, 3, checked=True),
    "1gb-inline": _chain(60, 2048, 3, checked=False),
    "1gb-external": _chain(60, 2048, 3, checked=False, external=True),
    "20k-nodes": _chain(2000, 8, 1, checked=False),
}


def commands(work: Workload, model: Path, out: Path) -> dict[str, list[object]]:
    shapes = {name: ",".join(map(str, shape)) for name, shape in work.shapes.items()}
    plain = [f"{name}:{dims}" for name, dims in shapes.items()]
    boxed = [f"{name}:[{dims}]" for name, dims in shapes.items()]
    recipe = model.with_suffix(".yaml")
    fixed = ", ".join(f"{name}: [{dims}]" for name, dims in shapes.items())
    recipe.write_text(f"steps: [{{fix_shapes: {{shapes: {{{fixed}}}}}}}, fold_constants, simplify]")
    ours = [BIN / "surgery", "apply", recipe, model, "-o", out]
    sanitize = [BIN / "polygraphy", "surgeon", "sanitize", model, "-o", out, "--fold-constants"]
    found = {
        "surgery": [*ours, "--no-verify"],
        "onnxsim": [BIN / "onnxsim", model, out, "--overwrite-input-shape", *plain],
        "onnxslim": [BIN / "onnxslim", model, out, "--input-shapes", *plain],
        "polygraphy": [*sanitize, "--override-input-shapes", *boxed],
    }
    if work.checked:
        found["surgery, verified"] = ours
        found["onnxsim, checked"] = [*found["onnxsim"][:3], 1, *found["onnxsim"][3:]]
    return found


def compare(name: str, work: Workload) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model.onnx"), Path(scratch, "out", "model.onnx")
        in_a_child(work.make, model)
        tools = commands(work, model, out)
        runs: dict[str, list[Usage]] = {tool: [] for tool in tools}
        nodes = dict.fromkeys(tools, "-")
        for _ in range(work.runs):
            for tool, command in tools.items():
                out.parent.mkdir()
                runs[tool].append(measure(command, CPU_LIMIT_SECONDS))
                if runs[tool][-1].status == 0:
                    nodes[tool] = str(in_a_child(_count_nodes, out))
                shutil.rmtree(out.parent)
    usages = {tool: median(taken) for tool, taken in runs.items()}
    for tool, usage in usages.items():
        print_row(name, tool, usage, nodes[tool] if usage.status == 0 else "stopped or failed")
    print_ratios(
        name, usages["surgery"], [usages[t] for t in ("onnxsim", "onnxslim", "polygraphy")]
    )
    if work.checked:
        print_ratios(f"{name}, verified", usages["surgery, verified"], [usages["onnxsim, checked"]])


def print_row(name: str, tool: str, usage: Usage, remark: str = "") -> None:
    figures = f"{usage.cpu:7.2f} s CPU {usage.wall:7.2f} s wall {usage.megabytes:7.0f} MB"
    print(f"{name:14} {tool:18} {figures}  {remark}", flush=True)


def print_ratios(name: str, ours: Usage, peers: list[Usage]) -> None:
    finished = [peer for peer in peers if peer.status == 0] or peers
    ratios = (
        f"{figure} {getattr(ours, figure) / min(getattr(peer, figure) for peer in finished):.2f}x"
        for figure in ("cpu", "wall", "megabytes")
    )
    print(f"{name}, to the best peer: {', '.join(ratios)}\n", flush=True)


def _count_nodes(path: Path) -> int:
    return len(onnx.load(path, load_external_data=False).graph.node)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--runs", type=int, help="instead of each workload's own number")
    arguments = parser.parse_args()
    helps = {
        tool: median([measure([BIN / tool, "--help"]) for _ in range(5)])
        for tool in ("surgery", "onnxsim")
    }
    for tool, usage in helps.items():
        print_row("--help", tool, usage)
    print_ratios("--help", helps["surgery"], [helps["onnxsim"]])
    for name in arguments.workloads:
        compare(name, replace(WORKLOADS[name], runs=arguments.runs or WORKLOADS[name].runs))


if __name__ == "__main__":
    main()
