"""onnxruntime, in a child process, with its optimisations off so that the file is what runs."""

import itertools
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from surgery.core.base.errors import NativeError, NativeHang
from surgery.core.base.isolation import DEFAULT_TIMEOUT_SECONDS, LOGS_SHOWN, Worker

LONGEST_MESSAGE = 240
CLUTTER = {
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:": "",
    r"\S+\.(?:cc|h):\d+ [^(]*\(.*?\)(?: const)?(?: \[with .*?\])? ": "",
    r"(?:Non-zero status code returned while running \w+ node\. Name:'.*?' Status Message: )*"
    r"Non-zero status code returned while running (\w+) node\. Name:'(.*?)' Status Message:": (
        r'\1 "\2":'
    ),
    r'(?<=": ).* was false\.| ""(?=:)': "",
    r'This is an invalid model\. In Node, \(("[^"]*"), (\w+),.*? , Error': r"\2 \1:",
}

_worker = Worker("onnxruntime")
_keys = itertools.count()
_sessions: dict[int, Any] = {}  # filled in the child alone


class Session:
    """A model that is loaded when it first runs. Failures are raised as `NativeError`."""

    def __init__(self, model: Path | bytes, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        self._timeout = timeout
        self._hang: NativeHang | None = None
        self._model = model if isinstance(model, bytes) else str(model.absolute())
        self._key = next(_keys)
        self._used = False

    def load(self) -> None:
        self.run({}, [])

    def run(self, feeds: Mapping[str, Any], wanted: Sequence[str]) -> dict[str, Any]:
        if self._hang:
            raise self._hang
        self._used = True
        arguments = self._key, self._model, dict(feeds), list(wanted)
        try:
            values = _worker.call(_run, *arguments, timeout=self._timeout)
        except NativeHang as hang:
            self._hang, self._used = hang, False
            raise
        except NativeError as error:
            if not LOGS_SHOWN.get("onnxruntime"):
                error.message = _gist(error.message)
            raise
        return dict(zip(wanted, values, strict=True))

    def close(self) -> None:
        if self._used:
            self._used = False
            _worker.call(_close, self._key)


def _run(key: int, model: str | bytes, feeds: dict[str, Any], wanted: list[str]) -> list[Any]:
    import onnxruntime

    if key not in _sessions:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        _sessions[key] = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return _sessions[key].run(wanted, feeds) if wanted else []


def _close(key: int) -> None:
    _sessions.pop(key, None)


def _gist(message: str) -> str:
    """What went wrong, without onnxruntime's source locations, assertions and dumps of nodes."""
    for pattern, plain in CLUTTER.items():
        message = re.sub(pattern, plain, message)
    return textwrap.shorten(message, LONGEST_MESSAGE, placeholder=" ... (--verbose has the rest)")
