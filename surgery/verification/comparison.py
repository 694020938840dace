"""Compares two models' values for one output.

Each value may be off by a share of its *scale*: its own size, or the size of the bulk of the output
where that is larger, as a sum that comes out near zero is as uncertain as its terms.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from surgery.core.graph import Array, is_float, show_shape
from surgery.verification.tolerance import Tolerance

FEW_VALUES = 8
SHARE_OF_USUAL = 0.05
OUTLIER_RATIO = 100  # masks move what they rule out by 100 or more
MOST_SORTED = 20_000
NOISE_FACTOR = 4
MEANINGLESS_SHARE = 0.25  # of the output's range; a comparison that allows more shows nothing

CaseKind: TypeAlias = Literal["sample", "ordinary", "edge"]
# How far rounding alone moves each of the original's values. Infinity if it changes the shape.
Noise: TypeAlias = "Array | float | list[Noise]"


@dataclass(frozen=True)
class Difference:
    error: float = 0.0  # the largest, as a share of that value's scale
    problem: str = ""  # empty if it is within the tolerance
    allowed: float = 0.0  # the share that was allowed there, if noise made it more than usual
    unstable: float = 0.0  # the share of the values that agree only as noise drowns them


class UsualSize:
    """The size of an output over several runs. It is worked out only if values ever differ."""

    def __init__(self, values: Sequence[Array] = ()) -> None:
        self._values = values

    @cached_property
    def size(self) -> float:
        items = (item for v in self._values for item in (v if isinstance(v, list) else [v]))
        real = [value for value in items if _is_real(value) and value.size]
        sizes = [_bulk_and_top(value.astype(np.float64))[0] for value in real]
        return float(np.median(sizes)) if sizes else 0.0


class Expectation(NamedTuple):
    """What is known of an output apart from the values at hand."""

    usual: UsualSize = UsualSize()
    kind: CaseKind = "ordinary"
    means_infinity: bool = True  # an infinity is a mask's, and not the result of an overflow

    def floor(self, count: int) -> float:
        """A few values can all be near zero by chance, and at an edge so can many."""
        by_chance = self.kind == "ordinary" and count < FEW_VALUES
        return self.usual.size if by_chance else min(self.usual.size * SHARE_OF_USUAL, 1.0)


NO_EXPECTATION = Expectation()
AT_AN_EDGE = Expectation(kind="edge", means_infinity=False)


def compare(
    expected: Array,
    actual: Array,
    tolerance: Tolerance,
    expectation: Expectation = NO_EXPECTATION,
    noise: Noise = 0.0,
) -> Difference:
    if isinstance(noise, float) and noise == math.inf:
        return Difference(unstable=1.0)
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return _compare_containers(expected, actual, tolerance, expectation, noise)
    if expected.shape != actual.shape:
        shapes = show_shape(actual.shape), show_shape(expected.shape)
        return Difference(np.inf, "has the shape {} where {} is expected".format(*shapes))
    if expected.dtype != actual.dtype:
        return Difference(np.inf, f"is {actual.dtype} where {expected.dtype} is expected")
    unequal = np.asarray(expected != actual)
    if not unequal.any():
        return Difference()
    if _is_real(expected) or (tolerance.in_steps and expected.dtype in (np.int8, np.uint8)):
        want, have = (np.atleast_1d(side.astype(np.float64)) for side in (expected, actual))
        with np.errstate(all="ignore"):
            return _compare_numbers(want, have, tolerance, expectation, noise)
    if count := np.count_nonzero(unequal & (np.asarray(noise) == 0)):
        return Difference(np.inf, f"differs in {count} of {expected.size} values")
    return Difference(unstable=float(unequal.mean()))


def worst(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda d: (bool(d.problem), d.error), default=Difference())


def _compare_numbers(
    want: Array, have: Array, tolerance: Tolerance, expectation: Expectation, noise: Noise
) -> Difference:
    # Where the original gives NaN, or overflows, it computes nothing that could be kept.
    unasked = np.isnan(want) if expectation.means_infinity else ~np.isfinite(want)
    gaps = np.where((want == have) | unasked, 0, np.abs(want - have))
    gaps[np.isnan(gaps)] = np.inf
    bulk, top = _bulk_and_top(want)
    least = max(top if tolerance.of_largest else bulk, expectation.floor(want.size))
    scales = np.maximum(np.where(np.isfinite(want), np.abs(want), 0), least)
    spread = np.broadcast_to(np.asarray(noise), want.shape)
    farthest = spread.max(initial=0, where=np.isfinite(spread))
    if expectation.kind == "edge" and (tolerance.in_steps or tolerance.in_halves):
        # Far from its training data a model is chaotic, so each value may move as any other did.
        shares = np.max(spread / scales, initial=0, where=np.isfinite(spread / scales))
        spread = np.maximum(spread, np.minimum(farthest, shares * scales))
    elif tolerance.in_steps:  # a value that no run happened to move may be one flip away too
        spread = np.where(spread > 0, spread, farthest / NOISE_FACTOR)
    plain = tolerance.relative * scales
    allowed = plain + NOISE_FACTOR * spread
    errors = np.where(gaps > 0, gaps / scales, 0)
    if (failing := gaps > allowed).any():
        at = np.unravel_index(np.where(failing, errors, -1).argmax(), want.shape)
        values = f"it has {have[at]:.7g} for {want[at]:.7g}"
        problem = f"is off by {gaps[at]:.3g}, where {allowed[at]:.3g} is allowed: {values}"
        return Difference(float(errors[at]), problem)
    noisy = gaps > plain
    drowned = noisy & (allowed > MEANINGLESS_SHARE * np.maximum(scales, top))
    at = np.unravel_index(np.where(drowned, -1, errors).argmax(), want.shape)
    if drowned[at]:
        return Difference(unstable=1.0)
    needed = float(allowed[at] / scales[at]) if noisy[at] else 0.0
    return Difference(float(errors[at]), allowed=needed, unstable=float(drowned.mean()))


def _bulk_and_top(values: Array) -> tuple[float, float]:
    """The size of most values, and of the largest. Both leave out what stands far above the rest.

    Values up to 1, such as probabilities, share one scale.
    """
    sizes = np.abs(values.ravel())
    has_zeros = not sizes.all()
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0, 0.0
    stride = sizes.size // MOST_SORTED + 1
    sizes = np.unique(np.append(sizes[::stride], sizes.max()))
    if has_zeros and sizes[0] >= OUTLIER_RATIO:
        return 1.0, 1.0
    is_leap = (sizes[1:] >= OUTLIER_RATIO) & (sizes[1:] >= OUTLIER_RATIO * sizes[:-1])
    if is_leap.any():
        sizes = sizes[: is_leap.argmax() + 1]
    top, lower_quartile = float(sizes[-1]), float(sizes[sizes.size // 4])
    return min(top, max(lower_quartile, 1.0)), top


def _compare_containers(
    expected: object, actual: object, tolerance: Tolerance, expectation: Expectation, noise: Noise
) -> Difference:
    """Sequences and maps, which onnxruntime gives as lists and dicts."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        want, have = (np.array([side[key] for key in expected]) for side in (expected, actual))
        return compare(want, have, tolerance, expectation)
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        each = noise if isinstance(noise, list) else [0.0] * len(expected)
        items = zip(expected, actual, each, strict=True)
        return worst(compare(a, b, tolerance, expectation, spread) for a, b, spread in items)
    same = expected is None and actual is None
    return Difference() if same else Difference(np.inf, "holds other items than the original")


def _is_real(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)
