"""Fuzzes the readers of samples: `python -m benchmarks.fuzz_samples [SECONDS]`.

Each file must give examples that fit the model, or be refused with a next step.
"""

import io
import json
import random
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import fuzzing
from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.core.program import Program
from surgery.testing import parse
from surgery.verification.samples import read_samples
from surgery.verification.sizes import fits

INPUTS = (
    *("float[1,3] x", "float[N,T,3] x", "int64[3] x", "float x", "string[N,3] x", "float[] x"),
    *("float[N,3] x, bool[N,1] b", "uint8[1,3,H,8] x", "uint8[6,6,1] x", "float[0,3] x"),
    *("float[1,1,T] x", "float[T,batch,3] x", "uint8[N,6,6] x", "string[N,1] x, float[N,2] b"),
)
PIECES = [
    *(character.encode() for character in "[]{}:,;#\"'\t\n\r \0-.e\u2212\ufeff"),
    *(b"sep=", b"null", b"nan", b"x_1", b"1e999", b"9" * 30, b"9" * 5000, b"[" * 2000, b",,,\n"),
    *(b"\xff\xff\xff\x7f", bytes(4), b"(99999, 99999, 99)", b"'<U999999999'", b"|O"),
]


@cache
def _model(inputs: str) -> Program:
    return from_proto(parse(f"g ({inputs}) => (y) {{ y = Identity(x) }}"))


@cache
def _sound_files() -> list[tuple[str, bytes]]:
    rows, files = np.arange(6).reshape(2, 3) / 2, []
    for suffix, save in ((".npy", np.save), (".npz", np.savez), (".npz", np.savez_compressed)):
        save(stream := io.BytesIO(), rows)
        files.append((suffix, stream.getvalue()))
    for kind in ("png", "jpeg", "bmp", "gif", "tiff", "webp", "tga", "ppm"):
        Image.linear_gradient("L").resize((8, 8)).convert("RGB").save(stream := io.BytesIO(), kind)
        files.append((f".{kind}", stream.getvalue()))
    documents = rows.tolist(), {"x": rows.tolist(), "b": [True]}, [{"x": [1, 2, None]}] * 2
    tables = [
        "1,2,3\n4,5,6\n",
        "T;;\n;a;b;c\n0;1,5;2;3\n",
        "# a b c\n1 2 3",
        'x0,x1,x2,b\n1,"2",,1',
    ]
    tables += ("0,1,2\n1.5,2.5,3.5\n", "Pegel\n1,5\n2\n3,5\n", "x_0,x_1,x_2\nm,s,g\n1,2,3\n")
    texts = [*((".json", json.dumps(d)) for d in documents), *((".csv", t) for t in tables * 2)]
    return files + [(suffix, text.encode()) for suffix, text in texts]


def fuzz(seed: int, folder: Path) -> str:
    rng = random.Random(seed)
    suffix, data = rng.choice(_sound_files())
    path = folder / rng.choice([f"x{suffix}", f"sample{suffix}", f"sample{suffix}", "sample"])
    path.write_bytes(fuzzing.damaged(data, PIECES, rng))
    model = _model(rng.choice(INPUTS))
    try:
        samples = read_samples(model, [path])
    except SurgeryError as error:
        assert error.help, f"no next step: {error}"
        return "refused"
    assert samples, "no example and no error"
    for (example,) in samples.values():
        assert all(fits(model.find_input(name), value.shape) for name, value in example.items())
    return "loaded"


if __name__ == "__main__":
    fuzzing.run("samples", fuzz, float(sys.argv[1]) if sys.argv[1:] else 600)
