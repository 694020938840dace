"""The converter and the interpreters: finding them, and their process."""

import contextlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.base.isolation import Worker

SETUP_COMMAND = "surgery setup tflite"
# onnx2tf pins Python 3.12 and old releases of onnx and NumPy, but works with ours. So these go
# without their dependencies into a folder of their own, where pip's resolver never sees them.
PACKAGES = {
    "onnx2tf": ("onnx2tf==2.6.9", "psutil", "sne4onnx", "sng4onnx", "tqdm"),
    "ai_edge_litert": ("ai-edge-litert==2.4.1", "backports.strenum"),
    "tflite_micro": ("tflite-micro==0.dev20261023182759",),
    "ai_edge_quantizer": (
        "ai-edge-quantizer==0.10.0",
        "absl-py",
        "immutabledict",
        "typing_extensions",
    ),
}
FOLDER = Path(sys.prefix, "share", "onnx-surgery", "tflite")
CONVERTER_MODULES = ("onnx2tf", "ai_edge_litert")
QUANTISER_MODULE = "ai_edge_quantizer"
PROCESS = "the TFLite process"

_worker = Worker(PROCESS)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in the one process that has the tools on its path."""
    return _worker.call(_with_tools, function, *args)


def _with_tools(function: Callable[..., Any], *args: Any) -> Any:
    if str(FOLDER) not in sys.path:
        sys.path.insert(0, str(FOLDER))
    return function(*args)


def missing(*modules: str) -> list[str]:
    """Those of `modules` that neither the set-up nor the environment provides."""
    return [name for name in modules if not (FOLDER / name).is_dir() and not _is_installed(name)]


def require(*modules: str, purpose: str = "--emit tflite") -> None:
    if absent := missing(*modules):
        raise SurgeryError(f"{purpose} needs {listing(absent)}", f"run: {SETUP_COMMAND}")


def may_exist(module: str) -> bool:
    return module != "tflite_micro" or sys.platform == "linux"


def absence(module: str) -> str:
    """Why a missing module is not there, to follow its name."""
    if may_exist(module):
        return f"is not installed (`{SETUP_COMMAND}` adds it where it exists)"
    return "exists only for Linux, such as WSL or a container"


def _is_installed(module: str) -> bool:
    """Version 1 of onnx2tf does not count: it goes through TensorFlow, and shuffles ports."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if module == "onnx2tf" and importlib.metadata.version(module).startswith("1."):
            return False
    return importlib.util.find_spec(module) is not None
