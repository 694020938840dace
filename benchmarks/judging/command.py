"""A judge's command as the benchmark's judge. It is run here, and not by the product's code."""

import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks.judging.reference import Arrays

TIMEOUT_SECONDS = 600


def run_command(command: str, target: str, model: Path, feeds: Arrays) -> Arrays:
    """Outputs get the shapes and types that the file declares, which a tail counts on."""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(inputs, **feeds)
        words = [*shlex.split(command), model, inputs, outputs]
        ended = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if ended.returncode:
            raise RuntimeError(ended.stderr[-300:])
        with np.load(outputs) as archive:
            found = dict(archive)
    for port in onnx.load(model, load_external_data=False).graph.output:
        if port.name in found:
            found[port.name] = _as_declared(found[port.name], port.type.tensor_type)
    return found


def _as_declared(value: np.ndarray, declared: onnx.TypeProto.Tensor) -> np.ndarray:
    sizes = [dim.dim_value or -1 for dim in declared.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    if np.array_equal(value.astype(dtype), value):
        value = value.astype(dtype)
    try:
        return value.reshape(sizes)
    except ValueError:
        return value
