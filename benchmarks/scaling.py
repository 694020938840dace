"""Each command at a usual size and at ten times it, and the largest models with verification."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Usage, in_a_child, measure
from benchmarks.peers import BIN, print_row
from benchmarks.synthetic import write_chain, write_lstm

ROUNDS = 5
# A model's maker, and its arguments for start-up alone, a usual size and ten times that.
NODES = write_chain, [(1, 8), (200, 8), (2000, 8)]
BYTES = write_chain, [(60, 8), (60, 648), (60, 2048)]
STEPS = write_lstm, [(1,), (300,), (3000,)]


def growth(folder: Path, label: str, family: tuple, commands: dict[str, list[object]]) -> None:
    make, sizes = family
    models = [in_a_child(make, folder / f"size{i}.onnx", *size) for i, size in enumerate(sizes)]
    for name, words in commands.items():
        # The usual size costs less than start-up, so noise in either would swamp their difference.
        rounds = [[_run([*words, model]) for model in models] for _ in range(ROUNDS)]
        least, usual, large = (
            min(runs, key=lambda run: run.cpu) for runs in zip(*rounds, strict=True)
        )
        ratio = (large.cpu - least.cpu) / max(usual.cpu - least.cpu, 0.01)
        remark = f"start-up {least.cpu:.2f} s, usual {usual.cpu:.2f} s, so {ratio:.1f}x"
        print_row(f"10x {label}", name, large, remark)


def largest(folder: Path) -> None:
    for label, blocks, external in [("1gb-inline", 60, False), ("3gb-external", 180, True)]:
        model = in_a_child(partial(write_chain, external=external), folder / "m.onnx", blocks, 2048)
        words = ["apply", "static", model, "-o", folder / "out", "--require-verified"]
        print_row(label, "apply, verified", _run(words))


def _run(words: list[object]) -> Usage:
    usage = measure([BIN / "surgery", *words])
    if usage.status:
        sys.exit(f"surgery {' '.join(map(str, words))} ended with status {usage.status}")
    return usage


def main() -> None:
    parts = ["nodes", "bytes", "steps", "largest"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    chosen = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write = ["-o", folder / "out", "--no-verify"]
        unroll = folder / "unroll.yaml"
        unroll.write_text("steps: [unroll_recurrent]")
        commands: dict[str, list[object]] = {
            "apply": ["apply", *write, "static"],
            "check": ["check", "--target", "sentis-2.4"],
            "fix": ["fix", *write, "--target", "barracuda-3.0"],
            "inspect": ["inspect"],
        }
        families = {"nodes": NODES, "bytes": BYTES, "steps": STEPS}
        for label in (part for part in chosen if part in families):
            own = {"unroll": ["apply", *write, unroll]} if label == "steps" else commands
            growth(folder, label, families[label], own)
        if "largest" in chosen:
            largest(folder)


if __name__ == "__main__":
    main()
