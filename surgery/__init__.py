"""Make trained models embeddable, and prove that they still compute the same.

The public API is `__all__` here, `surgery.plugin` and `surgery.testing`. It is imported at first
use, so that `surgery --help` and child processes start without NumPy and ONNX.
"""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surgery.api import SurgeryError, apply, check, fix, load, load_plugin, verify
    from surgery.checker import Diagnostic
    from surgery.pipeline.result import Run
    from surgery.verification.verdict import Verdict

__all__ = [
    "Diagnostic",
    "Run",
    "SurgeryError",
    "Verdict",
    "apply",
    "check",
    "fix",
    "load",
    "load_plugin",
    "verify",
]
__version__ = "0.1.0"

# onnxruntime reads this on import, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'surgery' has no attribute {name!r}")
    return getattr(importlib.import_module("surgery.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
