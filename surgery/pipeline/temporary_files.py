"""Files for what a Python caller holds in memory, since verification trusts only files."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto

from surgery.core.base.errors import SurgeryError
from surgery.core.base.plugins import blaming_plugins

FilePath: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = FilePath | ModelProto
Sample: TypeAlias = FilePath | Mapping[str, Any]  # an `.npz` file, or arrays by input name
Samples: TypeAlias = Sample | Sequence[Sample]


class TemporaryFiles:
    def __init__(self, resources: contextlib.ExitStack) -> None:
        self._resources = resources

    @functools.cached_property
    def folder(self) -> Path:
        return Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="surgery-")))

    def model(self, model: Model, name: str = "model.onnx") -> Path:
        if not isinstance(model, ModelProto):
            return Path(model)
        try:
            data = model.SerializeToString(deterministic=True)
        except (EncodeError, ValueError):
            help = "save it with external data, and pass its path"
            raise SurgeryError("a model over 2 GB cannot be passed in memory", help) from None
        path = self.folder / "given" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return path

    def samples(self, samples: Samples) -> list[Path]:
        several = isinstance(samples, Sequence) and not isinstance(samples, str)
        given: Any = samples if several else [samples]
        return [self._sample(sample, f"sample{n}.npz") for n, sample in enumerate(given, 1)]

    def output(self, out: FilePath | None) -> Path:
        return self.folder / "out" if out is None else Path(out)

    def _sample(self, sample: Sample, name: str) -> Path:
        if not isinstance(sample, Mapping):
            return Path(sample)
        np.savez(self.folder / name, **sample)
        return self.folder / name


@contextlib.contextmanager
def temporary_files() -> Iterator[TemporaryFiles]:
    with contextlib.ExitStack() as resources, blaming_plugins():
        yield TemporaryFiles(resources)
