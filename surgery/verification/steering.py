"""Finds inputs that put an inner tensor at a given level, by scaling ordinary ones."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.graph import Array
from surgery.verification.edges import sides_of

SCALES = (-1e6, -1e4, -300, -10, -1, 0, 1, 10, 300, 1e4, 1e6)
MOST_REFINEMENTS = 10
FAR = 50
RUNS_OF_A_SEARCH = len(SCALES) + 3 * MOST_REFINEMENTS


def aims_for(level: float, rivals: Sequence[float]) -> list[float]:
    """Between it and a near threshold of the other model, or else on both sides; and far past it.

    Far past it are the entries around the one that is steered, which a pool may pick instead.
    """
    below, _, above = sides_of(level)
    near = [rival for rival in rivals if rival != level and abs(rival - level) < abs(level)]
    if near:
        return [(level + min(near, key=lambda rival: abs(rival - level))) / 2, FAR * level]
    return [below, above, FAR * level]


def scales_that_reach(value_at: Callable[[float], Array], aims: Sequence[float]) -> Iterator[float]:
    """For each aim that can be reached, a scale at which one of the tensor's entries is near it."""
    ladder = {}
    for scale in SCALES:
        with contextlib.suppress(NativeError):
            ladder[scale] = value_at(scale)
    rungs = sorted(pairwise(ladder), key=lambda ends: abs(ends[0] + ends[1]))
    for aim in aims:
        for low, high in rungs:
            if ladder[low].shape != ladder[high].shape:
                continue
            crossing = np.flatnonzero((ladder[low] < aim) != (ladder[high] < aim))
            # What follows may drop an entry, so two that lie far apart are steered.
            for entry in dict.fromkeys([*crossing[:1].tolist(), *crossing[-1:].tolist()]):
                ends = [(scale, float(ladder[scale][entry]) - aim) for scale in (low, high)]
                with contextlib.suppress(NativeError, IndexError):
                    yield _root(value_at, entry, aim, ends)
            if crossing.size:
                break


def _root(
    value_at: Callable[[float], Array], entry: int, aim: float, ends: list[tuple[float, float]]
) -> float:
    """By straight lines, which networks mostly are, and by halving in between."""
    for turn in range(MOST_REFINEMENTS):
        (a, at_a), (b, at_b) = ends
        is_line = turn % 2 == 0 and np.isfinite(at_a - at_b)
        scale = a - at_a * (b - a) / (at_b - at_a) if is_line else (a + b) / 2
        gap = float(value_at(scale)[entry]) - aim
        if abs(gap) <= abs(aim) * 1e-4:
            break
        ends[0 if (gap < 0) == (at_a < 0) else 1] = scale, gap
    return scale
