"""How much faster `check` is with two jobs: `python -m benchmarks.jobs FOLDER [TARGET]`.

The folder's models are copied until one job takes about 30 s. It needs two idle cores.
"""

import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WANTED_SECONDS = 30


def check(folder: Path, target: str, jobs: int) -> tuple[float, str]:
    options = ["--target", target, "--format", "json", "--jobs", str(jobs)]
    start = time.monotonic()
    command = [sys.executable, "-m", "surgery", "check", str(folder), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return time.monotonic() - start, done.stdout


def main(models: str, target: str = "barracuda-3.0") -> None:
    once, _ = check(Path(models), target, 1)
    with tempfile.TemporaryDirectory() as name:
        for copy in range(math.ceil(WANTED_SECONDS / once)):
            shutil.copytree(models, Path(name, str(copy)))
        count = len(list(Path(name).rglob("*.onnx")))
        (one, first), (two, second) = (check(Path(name), target, jobs) for jobs in (1, 2))
    assert first == second, "the findings differ"
    print(f"{count} models: {one:.1f} s with one job, {two:.1f} s with two: {one / two:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
