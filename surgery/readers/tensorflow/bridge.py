"""A TensorFlow model as an ONNX file, and as the judge of what is made from that file."""

import atexit
import hashlib
import importlib.util
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.base.isolation import Worker
from surgery.core.contract.changes import Change, Oracle, Trace
from surgery.core.files.load import load
from surgery.core.graph.randomness import holds_random
from surgery.core.graph.traversal import downstream
from surgery.core.program import Program
from surgery.readers.tensorflow import child
from surgery.readers.tensorflow.recognition import SavedFiles
from surgery.readers.tensorflow.request import Request
from surgery.verification.sampling import complete_feeds

# tf2onnx walks sets of names, so the seed of their hashes decides the bytes that it writes.
_worker = Worker(
    "TensorFlow",
    {"PYTHONHASHSEED": "0", "CUDA_VISIBLE_DEVICES": "-1", "KERAS_BACKEND": "tensorflow"},
)


@dataclass(frozen=True)
class Bridge(Change):
    """As a change, it puts TensorFlow's own answers in place of the converted file's."""

    files: SavedFiles
    digest: str
    request: Request

    @cached_property
    def onnx(self) -> Path:
        if not all(map(importlib.util.find_spec, ("tensorflow", "tf2onnx"))):
            raise SurgeryError(
                "this is a TensorFlow model, and reading one needs TensorFlow and tf2onnx",
                'run `pip install ".[tensorflow]"` in the onnx-surgery folder',
            )
        try:
            model = _worker.call(child.convert, self.files, self.digest, self.request)
        except NativeError as error:
            raise SurgeryError(
                f"it cannot be converted: {error.message[:400]}",
                "check that the files are whole, or name other outputs with --tf-output",
            ) from None
        if isinstance(model, SurgeryError):
            raise model
        path = _scratch() / f"{hashlib.sha256(model).hexdigest()}.onnx"
        if not path.exists():
            path.write_bytes(model)
        return path

    @cached_property
    def random_outputs(self) -> list[str]:
        """TensorFlow cannot be given our random numbers, so it does not judge these."""
        graph = self._program.graph
        drawn = downstream(graph, filter(holds_random, graph.nodes))
        return [tensor.name for tensor in graph.outputs if tensor.producer in drawn]

    def adapt(self, before: Oracle) -> Oracle:
        graph = self._program.graph
        inputs = [tensor.name for tensor in graph.inputs]
        inner = {tensor.name for tensor in graph.own_tensors()}.difference(inputs)
        judged = {tensor.name for tensor in graph.outputs}.difference(self.random_outputs)

        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            answers, asked = before(feeds, wanted), [name for name in wanted if name in judged]
            for call, answer in zip(feeds, answers, strict=True):
                if asked and inner.isdisjoint(call):
                    given = complete_feeds(self._program, call)
                    own = {name: given[name] for name in inputs}
                    answer |= _worker.call(
                        child.run, self.files, self.digest, self.request, own, asked
                    )
            return answers

        return oracle

    @cached_property
    def _program(self) -> Program:
        return load(self.onnx)


@cache
def _scratch() -> Path:
    """Programs read their weights from converted files, so those stay until the process ends."""
    folder = tempfile.mkdtemp(prefix="surgery-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
