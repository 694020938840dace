"""Holds an old onnxruntime to ONNX's reference implementation, where it is often wrong.

Elsewhere the reference is the worse of the two: it is slow, and misreads ops of early opsets.
"""

from collections.abc import Sequence

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.base.isolation import Worker
from surgery.core.graph import Array, Node, is_float
from surgery.core.graph.ops import REDUCE_OPS

TIMEOUT_SECONDS = 20.0  # some of its ops are loops in Python

_worker = Worker("ONNX's reference implementation")


def is_at_an_edge(node: Node, outputs: Sequence[Array]) -> bool:
    """An empty operand, NaN, an infinity, or a sum that can overflow or lose its digits."""
    inputs = [tensor.value for tensor in node.inputs if tensor.value is not None]
    floats = (value for value in (*inputs, *outputs) if is_float(value.dtype))
    return (
        any(value.size == 0 for value in inputs[:1])
        or not all(np.isfinite(value).all() for value in floats)
        or (node.op in REDUCE_OPS and not is_float(outputs[0].dtype))
        or node.op == "LayerNormalization"
    )


def is_confirmed(model: bytes, outputs: Sequence[Array]) -> bool:
    """For a model without inputs. What the reference cannot run is not confirmed."""
    try:
        expected = _worker.call(_run, model, timeout=TIMEOUT_SECONDS)
    except NativeError:
        return False
    return all(_agree(*pair) for pair in zip(outputs, expected, strict=True))


def _run(model: bytes) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    return [np.asarray(value) for value in ReferenceEvaluator(model).run(None, {})]


def _agree(actual: Array, expected: Array) -> bool:
    """Floats agree in two thirds of their digits, or of a usual value's where they are smaller."""
    if actual.shape != expected.shape or not is_float(actual.dtype):
        return np.array_equal(actual, expected)
    share = float(np.finfo(actual.dtype).eps) ** (2 / 3)
    actual, expected = actual.astype(float), expected.astype(float)
    sizes = np.abs(expected[np.isfinite(expected)])
    usual = float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0
    return np.allclose(actual, expected, share, share * usual, equal_nan=True)
