"""What each policy recipe gains, in nodes, bytes and time. Name ML-Agents policies to measure."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from benchmarks.lean_policy import BATCH, POLICY, median_seconds
from surgery.core.base.errors import SurgeryError
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import load_recipe

RUNS = 500
RECIPES = {
    "`policy-inference`": ("policy-inference", {}),
    "the same, deterministic": ("policy-inference", {"actions": "deterministic"}),
    "`policy-standalone`": ("policy-standalone", {"batch": str(BATCH)}),
    "`policy-split`": ("policy-split", {}),
}


def rows(policy: Path, out: Path) -> Iterator[list[str]]:
    for label, (name, params) in RECIPES.items():
        try:
            results = apply_recipe(load_recipe(name, params), policy, out, Settings()).results
        except SurgeryError as refusal:  # PyTorch's exports have no value head
            print(f"{policy.stem}, {name}: {refusal.message}", file=sys.stderr)
            continue
        for result in results:
            before, after = median_seconds([policy, result.model], BATCH, RUNS)
            yield [
                policy.stem,
                label + result.model.stem.removeprefix(policy.stem).replace(".", ", "),
                f"{result.before.cost.nodes} to {result.after.cost.nodes}",
                f"{policy.stat().st_size:,} to {result.model.stat().st_size:,}",
                f"{before * 1e6:.0f} to {after * 1e6:.0f}",
                f"{before / after:.2f}x",
                result.verdict.status,
            ]


def main(policies: list[Path]) -> None:
    onnxruntime.set_default_logger_severity(3)  # a stale declared shape is logged at every run
    print(f"| Policy | Recipe | Nodes | Bytes | µs at batch {BATCH} | Gain | Verdict |")
    print("|---" * 7 + "|")
    for policy in policies:
        with tempfile.TemporaryDirectory() as out:
            for row in rows(policy, Path(out)):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]] or [POLICY])
