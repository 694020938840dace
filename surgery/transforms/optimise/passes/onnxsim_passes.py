"""The call to onnxsim. It runs in a child process, which imports only this module."""

import importlib.util
import os
from collections.abc import Collection

from surgery.core.base.errors import NativeError
from surgery.core.base.isolation import Worker

# Without these, what a fusion leaves behind would count as a reader, and block the next one.
CLEANING_PASSES = ("eliminate_deadend", "eliminate_unused_initializer")

_worker = Worker("onnxsim")


def fuse(model: bytes, passes: Collection[str]) -> bytes:
    """Raises `NativeError` if onnxsim is absent, fails, crashes or hangs."""
    if not importlib.util.find_spec("onnxsim"):
        raise NativeError("onnxsim is not installed; on an Intel Mac, pip has to compile it")
    return _worker.call(_simplify, model, {*passes, *CLEANING_PASSES})


def _simplify(model: bytes, passes: set[str]) -> bytes:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import onnx
    import onnxsim
    from onnxsim import onnxsim_cpp2py_export as native

    # onnxsim takes only the passes to skip. Its own join the default list in the first call.
    known = [*native._list_other_optimizers(), *native._list_optimizers()]
    simplified, _ = onnxsim.simplify(
        onnx.ModelProto.FromString(model),
        skipped_optimizers=[name for name in known if name not in passes],
        skip_constant_folding=True,  # it would swell files, dequantise and trust stale shapes
        certify=False,
    )
    return simplified.SerializeToString()
