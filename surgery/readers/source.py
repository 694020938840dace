"""The one place where a path that a user names becomes an ONNX file."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.core.base.errors import listing, located
from surgery.core.contract.manifest import file_digest
from surgery.core.contract.steps import Transform
from surgery.core.files.load import load
from surgery.core.program import Program
from surgery.readers.tensorflow.bridge import Bridge
from surgery.readers.tensorflow.recognition import recognise
from surgery.readers.tensorflow.request import Request
from surgery.verification.verdict import Verdict


@dataclass(frozen=True)
class Source:
    """A model as the user has it. `bridge` is set if that is not ONNX."""

    path: Path
    bridge: Bridge | None = None

    @classmethod
    def open(cls, path: Path, steps: Iterable[Transform] = ()) -> "Source":
        """`steps` are those about to run, of which the first few may steer a conversion."""
        with located(path):
            files = recognise(path)
        if files is None:
            return cls(path)
        return cls(path, Bridge(files, _digest(files.paths), Request.of(steps)))

    @property
    def onnx(self) -> Path:
        with located(self.path):
            return self.bridge.onnx if self.bridge else self.path

    def load(self) -> Program:
        program = load(self.onnx)
        if self.bridge:
            program.source_files = {path.resolve() for path in self.bridge.files.paths}
        return program

    def describe(self) -> dict[str, str]:
        digest = self.bridge.digest if self.bridge else file_digest(self.path)
        return {"file": self.path.name or self.path.resolve().name, "sha256": digest}

    def qualify(self, verdict: Verdict) -> Verdict:
        """Say how far back the comparison reached."""
        if not self.bridge or verdict.status != "verified":
            return verdict
        note = "compared with TensorFlow's own results"
        if drawn := self.bridge.random_outputs:
            note += f", but for what is drawn at random ({listing(drawn)})"
        return replace(verdict, notes=(*verdict.notes, note))


def _digest(paths: list[Path]) -> str:
    """A single file's SHA-256, or else that of the files' own, one after another."""
    digests = [file_digest(path) for path in paths]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]
