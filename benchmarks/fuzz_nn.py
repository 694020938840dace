"""Fuzzes the reader of Barracuda's files: `python -m benchmarks.fuzz_nn [SECONDS]`.

Each file must give a model that ONNX's own checker passes, or be refused with a next step.
"""

import random
import struct
import sys
from functools import cache
from pathlib import Path

import onnx

from benchmarks import fuzzing
from surgery.core.base.errors import SurgeryError
from surgery.readers.source import Source
from tests.readers.barracuda import files, test_layers

NUMBERS = (-(2**31), -2, -1, 0, 1, 2, 3, 4, 5, 8, 4096, 9999, 2**16, 2**26, 2**31 - 1)
PIECES = [
    *(struct.pack("<i", n) for n in (*NUMBERS, *files.KINDS.values(), *files.ACTIVATIONS.values())),
    *(struct.pack("<f", float(text)) for text in ("nan", "inf", "-1e38")),
]


@cache
def _sound_files() -> list[bytes]:
    layers = [test_layers.file_with(add)[0] for add, _ in test_layers.CASES.values()]
    policies = [files.continuous(), files.visual(), files.recurrent()]
    return [file.to_bytes() for file in layers + policies * 12]


def _with_other_numbers(data: bytes, rng: random.Random) -> bytes:
    """Nothing moves, so most such files parse and reach the layers."""
    places = [i for i in range(8, len(data) - 3) if data[i] and data[i + 1 : i + 4] == bytes(3)]
    changed = bytearray(data)
    for place in rng.sample(places, rng.randint(1, 3)):
        start = min(place + rng.choice([0, 4, 8]), len(data) - 4)
        changed[start : start + 4] = rng.choice(PIECES)
    return bytes(changed)


def fuzz(seed: int, folder: Path) -> str:
    rng, path = random.Random(seed), folder / "policy.nn"
    data = rng.choice(_sound_files())
    path.write_bytes(
        _with_other_numbers(data, rng) if seed % 3 else fuzzing.damaged(data, PIECES, rng)
    )
    try:
        source = Source.open(path)
        source.load()
    except SurgeryError as error:
        assert error.help, f"no next step: {error}"
        return "refused"
    onnx.checker.check_model(source.onnx, full_check=True)
    source.onnx.unlink()
    return "loaded"


if __name__ == "__main__":
    fuzzing.run(".nn", fuzz, float(sys.argv[1]) if sys.argv[1:] else 600)
