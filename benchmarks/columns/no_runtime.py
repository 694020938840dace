"""`fix --target no-runtime`. Its C is built again, strictly and with sanitizers, for the sample."""

from pathlib import Path

import numpy as np

import surgery
from benchmarks.columns import Model
from surgery.core.contract.manifest import Manifest
from surgery.emit.running.hosts import Subject
from surgery.verification.executor import Executor
from tests.emit.hosts import start


def run(model: Model, out: Path) -> str:
    fixed = surgery.fix(model.path, "no-runtime", out, pins=model.pins, inputs=model.samples[:1])
    (result,) = fixed.outcome.results
    if errors := [found for found in result.findings if found.severity == "error"]:
        return f"miss: {errors[0].node}: {errors[0].message}"
    if result.verdict.status not in ("verified", "conditional"):
        return f"FAILED: {result.verdict.status}: {result.verdict.reason}"
    manifest = Manifest.read(result.model.with_suffix(".manifest.json"))
    if not manifest.emitted["c"]["ran"]:
        return f"FAILED: {manifest.emitted['c']['not_run']}"
    with Executor(manifest.bundle(out), strict=True) as onnxruntime:
        program, sample = onnxruntime.program, np.load(model.samples[0])
        given = {
            t.name: _first(sample[t.name], t.shape) for t in program.inputs if t.name in sample
        }
        noise = {t.name: np.full(t.shape, 0.3, t.dtype) for t in program.inputs}
        feeds = noise | given
        (expected,) = onnxruntime([feeds], [tensor.name for tensor in program.outputs])
    subject = Subject(program, result.model, is_whole=True)
    with start("c", subject) as host:
        host.restart(subject)
        found = host.tail(subject, feeds)
    error = max(_error(found[name], value) for name, value in expected.items())
    return f"{result.verdict.status}, sample off by {error:.0e}"


def _first(examples: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A sample may hold more examples than the fixed batch."""
    return examples[tuple(map(slice, shape))]


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    """As a share of the largest value."""
    if found.size != expected.size:
        return np.inf
    wanted = expected.ravel().astype(float)
    return np.abs(found.ravel() - wanted).max(initial=0) / np.abs(wanted).max(initial=1e-30)
