"""onnxruntime, in a child process, with its optimisations off so that the file is what runs."""

import itertools
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from surgery.core.base.errors import NativeError, NativeHang, RuntimeTooOld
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

# Intel Macs have no onnxruntime after 1.23. The rewrites count on the kernels of this release.
FULL_RELEASE = (1, 32)
# Versions 12 to 14 only add element types, which an older runtime refuses where a model uses them.
LAST_COMPATIBLE_IR_VERSION = 14
IR_VERSION_TAG = 0x08
NEWER_IR = re.compile(r"Unsupported model IR version: (\d+), max supported IR version: (\d+)")
NEWER_OPSET = re.compile(r"Opset (\d+) is under development.* is till opset (\d+)", re.DOTALL)
NO_KERNEL = re.compile(r"Could not find an implementation for (\w+\(\d+\))")
NO_REAL_INVERSE_DFT = "is_onesided and inverse attributes cannot be enabled at the same time"
TOO_OLD = "is too old"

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
            if TOO_OLD in error.message:
                raise RuntimeTooOld(error.message.replace(":", "", 1)) from None
            if not LOGS_SHOWN.get("onnxruntime"):
                error.message = _gist(error.message)
            raise
        return dict(zip(wanted, values, strict=True))

    def close(self) -> None:
        if self._used:
            self._used = False
            _worker.call(_close, self._key)


def old_release() -> str | None:
    """The version of onnxruntime, if it is before `FULL_RELEASE`."""
    version = _worker.call(_version, timeout=None)  # the user's limit is for models
    return version if _is_old(version) else None


def _version() -> str:
    import onnxruntime

    return onnxruntime.__version__


def _is_old(version: str) -> bool:
    return tuple(map(int, version.split(".")[:2])) < FULL_RELEASE


def _run(key: int, model: str | bytes, feeds: dict[str, Any], wanted: list[str]) -> list[Any]:
    if key not in _sessions:
        _sessions[key] = open_session(model)
    return _sessions[key].run(wanted, feeds) if wanted else []


def open_session(model: str | bytes) -> Any:
    """An `InferenceSession` in this very process."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return _open_at_a_known_ir_version(model, options)
    except Exception as error:
        if lack := _lack(str(error), onnxruntime.__version__):
            raise RuntimeError(f"{onnxruntime.__version__} {TOO_OLD}: {lack}") from None
        raise


def _open_at_a_known_ir_version(model: str | bytes, options: Any) -> Any:
    """ONNX's helpers stamp the newest IR version on a model, whatever that model needs."""
    from onnxruntime import InferenceSession

    try:
        return InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        versions = NEWER_IR.search(str(error))
        if not versions or int(versions[1]) > LAST_COMPATIBLE_IR_VERSION:
            raise
    if isinstance(model, str):
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(Path(model).parent))
        model = Path(model).read_bytes()
    restamped = model + bytes([IR_VERSION_TAG, int(versions[2])])  # a field's last value counts
    return InferenceSession(restamped, options, ["CPUExecutionProvider"])


def _lack(refusal: str, version: str) -> str | None:
    """What a later release may have, if that is why this one refused a model."""
    if opsets := NEWER_OPSET.search(refusal):
        return f"it runs opsets up to {opsets[2]}, and the model has {opsets[1]}"
    if _is_old(version) and (op := NO_KERNEL.search(refusal)):
        return f"it has no kernel for {op[1]} on these types"
    if _is_old(version) and NO_REAL_INVERSE_DFT in refusal:
        return "it has no inverse of a one-sided DFT"
    return None


def _close(key: int) -> None:
    _sessions.pop(key, None)


def _gist(message: str) -> str:
    """What went wrong, without onnxruntime's source locations, assertions and dumps of nodes."""
    for pattern, plain in CLUTTER.items():
        message = re.sub(pattern, plain, message)
    return textwrap.shorten(message, LONGEST_MESSAGE, placeholder=" ... (--verbose has the rest)")
