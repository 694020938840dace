"""Kills runs at random moments, and checks that the output folder holds one whole result."""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

MODEL = Path(__file__).parents[1] / "sample_models" / "policy.onnx"
KILLS = 50


def start(batch: int, out: Path) -> subprocess.Popen[bytes]:
    words = ["apply", "static", MODEL, "-o", out, "--set", f"batch={batch}", "--emit", "python"]
    return subprocess.Popen([sys.executable, "-m", "surgery", *words], stdout=subprocess.DEVNULL)


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def wait_until_writing(process: subprocess.Popen[bytes], out: Path) -> float:
    """Before its staging folder exists, a run has nothing that a kill could damage."""
    while process.poll() is None and not any(out.glob(".surgery-*")):
        time.sleep(0.001)
    return time.perf_counter()


def main() -> None:
    rng, outcomes = random.Random(0), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        earlier, new, out = (Path(scratch, name) for name in ("earlier", "new", "out"))
        start(1, earlier).wait()
        began = wait_until_writing(process := start(2, new), new)
        process.wait()
        seconds = time.perf_counter() - began
        for _ in range(KILLS):
            shutil.copytree(earlier, out)
            wait_until_writing(process := start(2, out), out)
            time.sleep(rng.uniform(0, seconds))
            process.kill()
            process.wait()
            left = contents(out)
            if left in (contents(earlier), contents(new)):
                outcomes["the earlier result" if left == contents(earlier) else "the new one"] += 1
            else:
                outcomes["A MIXTURE" if "policy.manifest.json" in left else "no manifest"] += 1
            shutil.rmtree(out)
    print(dict(outcomes))
    sys.exit(outcomes["A MIXTURE"] > 0)


if __name__ == "__main__":
    main()
