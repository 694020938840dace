"""Runs a fuzzer for some time, under a cap on memory."""

import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

SLOWEST_SECONDS = 5
MOST_BYTES = 3 * 2**30


def run(title: str, fuzz: Callable[[int, Path], str], seconds: float) -> None:
    """`fuzz` tries the file of one seed in a folder, and names the outcome or raises."""
    import resource  # which Windows lacks

    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    outcomes: Counter[str] = Counter()
    slowest, deadline = 0.0, time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            start = time.process_time()
            try:
                outcomes[fuzz(seed, Path(folder))] += 1
            except Exception as error:
                outcomes["faults"] += 1
                print(f"seed {seed}: {error!r:.300}", flush=True)
            slowest = max(slowest, time.process_time() - start)
    print(f"{title}: {outcomes.total():,} files, {dict(outcomes)}, slowest {slowest:.2f} s")
    sys.exit(bool(outcomes["faults"]) or slowest > SLOWEST_SECONDS)


def damaged(data: bytes, pieces: list[bytes], rng: random.Random) -> bytes:
    """With some of `pieces` put in, and bytes changed, repeated or cut off."""
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [rng.choice(pieces), rng.randbytes(rng.randint(1, 4)), data[start:][:30]]
        )
        data = data[:start] + piece + data[start + rng.choice([0, 1, 4, len(piece), len(piece)]) :]
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data
