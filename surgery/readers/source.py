"""A model as the user has it, and the registry of the readers that recognise one."""

import atexit
import hashlib
import importlib
import pkgutil
import shutil
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from surgery import readers
from surgery.core.base.errors import listing, located
from surgery.core.base.registry import Registry
from surgery.core.contract.manifest import file_digest
from surgery.core.contract.steps import Transform
from surgery.core.files.load import load
from surgery.core.program import Program
from surgery.verification.verdict import Verdict

if TYPE_CHECKING:
    from surgery.verification.bridge import Bridge, Judge

S = TypeVar("S", bound="type[Source]")

READERS: Registry["type[Source]"] = Registry("reader")
_writing = threading.Lock()


def reader(name: str) -> Callable[[S], S]:
    def register(cls: S) -> S:
        READERS.add(name, cls)
        return cls

    return register


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def open(path: Path, steps: Iterable[Transform] = ()) -> "Source":
        """`steps` are those about to run, of which the first few may steer a conversion."""
        # Not the registry's own search, which would also import what is inside the folders.
        for module in pkgutil.iter_modules(readers.__path__, f"{readers.__name__}."):
            importlib.import_module(module.name)
        others, steps = READERS.all(), tuple(steps)
        fallback = others.pop("onnx")
        with located(path):
            found = (other.recognise(path, steps) for other in others.values())
            return next(filter(None, found), None) or fallback(path)

    @classmethod
    def recognise(cls, path: Path, steps: Sequence[Transform]) -> Self | None:
        """`path` may be a folder, or missing. Raise only for a file that is surely this format."""
        return None

    @property
    @abstractmethod
    def onnx(self) -> Path: ...

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def judge(self) -> "Judge | None":
        return None

    @cached_property
    def bridge(self) -> "Bridge | None":
        from surgery.verification.bridge import Bridge  # late, as most commands verify nothing

        judge = self.judge()
        return Bridge(judge, self.onnx) if judge else None

    @cached_property
    def digest(self) -> str:
        """A single file's SHA-256, or else that of the files' own, one after another."""
        digests = [file_digest(path) for path in self.files]
        if len(digests) == 1:
            return digests[0]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def load(self) -> Program:
        return load(self.onnx)

    def describe(self) -> dict[str, str]:
        return {"file": self.path.name or self.path.resolve().name, "sha256": self.digest}

    def qualify(self, verdict: Verdict) -> Verdict:
        """Say how far back the comparison reached."""
        return verdict


class ConvertedSource(Source):
    """A format other than ONNX. It is converted once, when it is first needed."""

    @abstractmethod
    def convert(self) -> bytes:
        """The ONNX file. Recipes name nodes, so the same model has to give the same bytes."""

    @cached_property
    def onnx(self) -> Path:
        with located(self.path):
            model = self.convert()
        return in_scratch(model, ".onnx")

    def load(self) -> Program:
        program = super().load()
        program.source_files = {path.resolve() for path in self.files}
        return program

    def qualify(self, verdict: Verdict) -> Verdict:
        if verdict.status != "verified":
            return verdict
        if not self.bridge:
            reason = f"nothing here runs {self.path.name}, so its conversion to ONNX is unchecked"
            return replace(verdict, status="not verified", reason=reason)
        note = f"compared with {self.bridge.judge.name}'s own results"
        if drawn := self.bridge.random_outputs:
            note += f", but for what is drawn at random ({listing(drawn)})"
        return replace(verdict, notes=(*verdict.notes, note))


def in_scratch(data: bytes, suffix: str) -> Path:
    with _writing:
        path = _scratch() / f"{hashlib.sha256(data).hexdigest()}{suffix}"
        if not path.exists():
            path.write_bytes(data)
    return path


@cache
def _scratch() -> Path:
    """Programs read their weights from converted files, so those stay until the process ends."""
    folder = tempfile.mkdtemp(prefix="surgery-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
