"""Compares two models' values for one output."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.graph import Array, is_float, show_shape
from surgery.verification.tolerance import Tolerance

FEW_VALUES = 8


@dataclass(frozen=True)
class Difference:
    error: float = 0.0  # the largest, as a share of the output's largest value
    problem: str = ""  # empty if it is within the tolerance


def largest(value: Array) -> float:
    magnitudes = np.abs(value.astype(np.float64))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def usual_size(values: Sequence[Array]) -> float:
    """A floor for the scale of an output so small that all its values can be near 0 by chance."""
    few = [largest(v) for v in values if _is_real(v) and 0 < v.size < FEW_VALUES]
    return float(np.median(few)) if few else 0.0


def compare(expected: Array, actual: Array, tolerance: Tolerance, floor: float = 0.0) -> Difference:
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return _compare_containers(expected, actual, tolerance)
    if expected.shape != actual.shape:
        shapes = show_shape(actual.shape), show_shape(expected.shape)
        return Difference(np.inf, "has the shape {} where the original has {}".format(*shapes))
    if expected.dtype != actual.dtype:
        return Difference(np.inf, f"is {actual.dtype} where the original is {expected.dtype}")
    if not _is_real(expected) and not tolerance.step:
        count = np.count_nonzero(expected != actual)
        problem = f"differs in {count} of {expected.size} values"
        return Difference(np.inf, problem) if count else Difference()
    want, have = expected.astype(np.float64), actual.astype(np.float64)
    with np.errstate(invalid="ignore"):
        # Where the original gives NaN it computes nothing that could be kept.
        gaps = np.where((want == have) | np.isnan(want), 0, np.abs(want - have))
    gap = float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))
    scale = max(largest(want), floor if want.size < FEW_VALUES else 0)
    allowed = max(tolerance.relative * scale, tolerance.step * (1 + tolerance.relative))
    problem = f"is off by {gap:.3g}, where {allowed:.3g} is allowed" if gap > allowed else ""
    if scale:
        return Difference(gap / scale, problem)
    return Difference(np.inf if gap else 0.0, problem)


def worst(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda d: (bool(d.problem), d.error), default=Difference())


def _compare_containers(expected: object, actual: object, tolerance: Tolerance) -> Difference:
    """Sequences and maps, which onnxruntime gives as lists and dicts."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        want, have = (np.array([side[key] for key in expected]) for side in (expected, actual))
        return compare(want, have, tolerance)
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return worst(compare(a, b, tolerance) for a, b in zip(expected, actual, strict=True))
    same = expected is None and actual is None
    return Difference() if same else Difference(np.inf, "holds other items than the original")


def _is_real(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)
