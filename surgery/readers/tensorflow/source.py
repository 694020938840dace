"""A TensorFlow model as an ONNX file, and TensorFlow as the judge of what is made from that."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.base.isolation import Worker
from surgery.core.contract.changes import Trace
from surgery.core.contract.steps import Transform
from surgery.readers.source import ConvertedSource, reader
from surgery.readers.tensorflow import child
from surgery.readers.tensorflow.mending import mended
from surgery.readers.tensorflow.recognition import SavedFiles, recognise
from surgery.readers.tensorflow.request import Request

ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "KERAS_BACKEND": "tensorflow",
    "KERAS_HOME": os.devnull,  # or else Keras writes its settings to the home folder on import
    "PYTHONHASHSEED": "0",  # tf2onnx walks sets of names, so this decides the bytes that it writes
}

worker = Worker("TensorFlow", ENVIRONMENT)


def require_tf2onnx(kind: str) -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow", "tf2onnx"))):
        raise SurgeryError(
            f"this is {kind}, and reading one needs TensorFlow and tf2onnx",
            'run `pip install ".[tensorflow]"` in the onnx-surgery folder',
        )


@reader("tensorflow")
class TensorFlowSource(ConvertedSource):
    """It is its own `Judge`."""

    name = "TensorFlow"

    def __init__(self, path: Path, saved: SavedFiles, request: Request) -> None:
        super().__init__(path)
        self._saved, self._request = saved, request

    @classmethod
    def recognise(cls, path: Path, steps: Sequence[Transform]) -> Self | None:
        saved = recognise(path)
        return cls(path, saved, Request.of(steps)) if saved else None

    @property
    def files(self) -> list[Path]:
        return self._saved.paths

    def convert(self) -> bytes:
        require_tf2onnx("a TensorFlow model")
        try:
            model = self._call(child.convert)
        except NativeError as error:
            raise SurgeryError(
                f"it cannot be converted: {error.message[:400]}",
                "check that the files are whole, or name other outputs with --tf-output",
            ) from None
        if isinstance(model, SurgeryError):
            raise model
        return mended(model)

    def judge(self) -> Self:
        return self

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        return [self._call(child.run, call, wanted) for call in feeds]

    def has_tensor(self, name: str) -> bool:
        return name in self._tensor_names

    @cached_property
    def _tensor_names(self) -> set[str]:
        return self._call(child.tensor_names)

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Each call names the whole model, as it may reach a child that has not converted it."""
        return worker.call(function, self._saved, self.digest, self._request, *args)
