"""Adds the cases that look for trouble, as many as the model's size allows.

An edge that the original refuses is no input of its, so it is passed over in silence.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from surgery.core.base.errors import NativeError, NativeHang
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.graph import Array, Variable
from surgery.verification import edges, steering
from surgery.verification.agreement import FILE_ONLY, MARK
from surgery.verification.budget import EdgeBudget, can_make_up
from surgery.verification.cases import CaseFinder
from surgery.verification.edges import ZEROS, Pattern
from surgery.verification.sizes import SEVERAL_DOZEN, Sizes, batch_symbols, edge_sizes
from surgery.verification.thresholds import (
    Threshold,
    compared_inputs,
    size_thresholds,
    split_levels,
    value_thresholds,
)

LEAST_VALUE_CASES, LEAST_SIZE_CASES = 5, 2  # that even the largest model gets
MOST_LONE_INPUTS = 6  # that are filled while the others keep ordinary values
MOST_SEARCHES = 4
TREE_CASES = 16
MOST_SHARED_SIZE = 4096  # a larger limit is tried only if the models disagree on it
MOST_HANGS = 3  # each costs the whole time limit
ENOUGH_VALUES, MOST_REPEATS = 100, 4  # of one random pattern


class EdgeFinder:
    def __init__(self, finder: CaseFinder) -> None:
        self._finder, self._maker = finder, finder.maker
        self._calls = self._maker.calls_in_a_row or 1
        self._programs = finder.original.program, finder.result.program
        self._old, self._new = map(value_thresholds, self._programs)

    def add_all(self) -> None:
        if (usual := self._finder.usual_sizes) is not None:
            budget = self.budget(LEAST_VALUE_CASES)
            self.add_values(usual, budget)
            self._add_more_draws(usual, budget)
            self._add_steered(usual)
            self._add_ties(usual)
            if usual:
                self._add_sizes(usual)

    def budget(self, least_cases: int, share: float = 1) -> EdgeBudget:
        return EdgeBudget(self._finder.result.program, least_cases, share)

    def add_values(
        self, sizes: Sizes, budget: EdgeBudget, given: Mapping[str, Array] = {}, note: str = ""
    ) -> None:
        """Each call also gets the feeds in `given`, which `note` describes."""
        for pattern, filled in self._patterns:
            if not budget.admits(self._maker.shapes(sizes), self._calls):
                return
            # One whole number that is out of place must not keep the others from being tried.
            uncounted = [tensor for tensor in filled if tensor not in self._maker.counted]
            for attempt in dict.fromkeys((tuple(filled), tuple(uncounted))):
                if attempt and self._try(pattern, attempt, sizes, given, note):
                    break

    def _add_more_draws(self, usual: Sizes, budget: EdgeBudget) -> None:
        """Small inputs show a pattern only a few values at a time. A large batch shows it more."""
        random = [(pattern, filled) for pattern, filled in self._patterns if pattern.is_random]
        many_rows = usual | dict.fromkeys(batch_symbols(self._maker.sized), SEVERAL_DOZEN)
        drawn = dict.fromkeys(range(len(random)), self._count_values(usual))
        for sizes in (many_rows, *[usual] * MOST_REPEATS):
            for index, (pattern, filled) in enumerate(random):
                is_wanted = drawn[index] < ENOUGH_VALUES
                if is_wanted and budget.admits(self._maker.shapes(sizes), self._calls):
                    was_run = self._try(pattern, filled, sizes)
                    drawn[index] += self._count_values(sizes) if was_run else 0

    def _count_values(self, sizes: Sizes) -> int:
        return self._calls * max(map(math.prod, self._maker.shapes(sizes)), default=0)

    @cached_property
    def _patterns(self) -> list[tuple[Pattern, Sequence[Variable]]]:
        """Each with the inputs that it fills."""
        numeric = [t for t in self._maker.inputs if t.dtype is not None and t.dtype.kind != "O"]
        groups = {"all": numeric, "real": self._maker.real, "counted": self._maker.counted}
        old, new = ({n for t in side for n in t.input_levels} for side in (self._old, self._new))
        levels = list(dict.fromkeys(n for t in self._by_urgency() for n in t.input_levels if n))
        chosen = [
            (pattern, [tensor for tensor in groups[pattern.inputs] if tensor in numeric])
            for pattern in edges.patterns([level for level in levels if level in old ^ new])
        ]
        lone = [[tensor] for tensor in numeric[:MOST_LONE_INPUTS]] if len(numeric) > 1 else []
        around = (pattern for level in levels for pattern in edges.patterns_around(level))
        chosen[1:1] = self._for_tables()
        chosen += [(ZEROS, filled) for filled in lone]
        chosen += [(pattern, filled) for pattern in around for filled in (*lone, numeric)]
        chosen += [
            (edges.in_columns(pattern, columns), [tensor])
            for tensor in self._maker.partly_limited
            for pattern in edges.patterns([])
            if pattern.inputs == "real"
            for columns in edges.SOME_COLUMNS
        ]
        return [(pattern, filled) for pattern, filled in chosen if filled]

    def _for_tables(self) -> list[tuple[Pattern, list[Variable]]]:
        """Missing values where the model expects them, and rows that reach far into its trees."""
        chosen = [(edges.with_gaps(edges.ORDINARY), self._maker.guarded)]
        splits = split_levels(self._programs[0])
        for tensor in self._maker.real:
            levels = splits.get(tensor.name)
            if levels and len(levels) == (tensor.shape or [None])[-1]:
                rows = edges.among_splits(levels)
                gaps = edges.with_gaps(rows) if tensor in self._maker.guarded else rows
                chosen += [(rows, [tensor]), (gaps, [tensor])] * TREE_CASES
        return chosen

    def _by_urgency(self) -> list[Threshold]:
        """First those that only one of the models has."""
        old, new = ({(t.level, t.input_levels) for t in side} for side in (self._old, self._new))
        shared = old & new
        thresholds = dict.fromkeys((*self._new, *self._old))
        return sorted(thresholds, key=lambda t: (t.level, t.input_levels) in shared)

    def _add_ties(self, sizes: Sizes) -> None:
        """Give an input the very values that it is compared with."""
        budget = self.budget(0)
        for fed, other in compared_inputs(self._programs[0]):
            if budget.admits(self._maker.shapes(sizes), 2 * self._calls):
                with contextlib.suppress(NativeError, KeyError, ValueError):
                    feeds = self._maker.edge(sizes, ZEROS, ())
                    for call, values in zip(
                        feeds, self._finder.oracle(feeds, [other]), strict=True
                    ):
                        call[fed] = self._maker.fitted(
                            fed, np.broadcast_to(values[other], call[fed].shape)
                        )
                    self._add(f'values of {fed} that equal "{other}"', feeds)

    def _add_steered(self, sizes: Sizes) -> None:
        """Scale ordinary inputs until an inner tensor meets its threshold."""
        finder, budget = self._finder, self.budget(0)
        inner = [
            threshold
            for threshold in self._by_urgency()
            if threshold.level and not threshold.is_input
        ]
        for threshold in inner[:MOST_SEARCHES] if self._maker.real else ():
            if not budget.admits(
                self._maker.shapes(sizes), self._calls * steering.RUNS_OF_A_SEARCH
            ):
                return
            is_old = threshold in self._old
            side, rivals = (finder.oracle, self._new) if is_old else (finder.result, self._old)
            aims = steering.aims_for(threshold.level, [rival.level for rival in rivals])
            for feeds in self._steered(side, threshold.tensor, aims, sizes):
                self._add(f'inputs that bring "{threshold.tensor}" near {threshold.level:g}', feeds)

    def _steered(
        self, side: Oracle, tensor: str, aims: Sequence[float], sizes: Sizes
    ) -> Iterator[Trace]:
        try:
            ordinary = self._maker.edge(sizes, ZEROS, ())
        except NativeError:
            return

        def value_at(scale: float) -> Array:
            calls = [call | {FILE_ONLY: MARK} for call in self._maker.scaled(ordinary, scale)]
            return np.ravel(side(calls, [tensor])[-1].get(tensor, [])).astype(np.float64)

        for scale in steering.scales_that_reach(value_at, aims):
            yield self._maker.scaled(ordinary, scale)

    def _add_sizes(self, usual: Sizes) -> None:
        budget, shapes = self.budget(LEAST_SIZE_CASES), self._maker.shapes
        old, new = (set(size_thresholds(program)) for program in self._programs)
        limits = [*sorted(old ^ new), *sorted(n for n in old & new if n <= MOST_SHARED_SIZE)]
        plain, tried = ZEROS._replace(label="made-up inputs"), [usual]
        worked = []
        for sizes in edge_sizes(usual, limits):
            if sizes in tried or not budget.admits(shapes(sizes), self._calls):
                continue
            tried.append(sizes)
            if not self._try(plain, (), sizes):
                sizes = self._finder.related.made_to_agree(sizes)
                if sizes in tried or not can_make_up(shapes(sizes)):
                    continue
                tried.append(sizes)
                if not self._try(plain, (), sizes):
                    continue
            worked.append(sizes)
        for sizes in worked if limits and self._maker.real else ():
            for pattern in edges.RAMPS:
                if budget.admits(shapes(sizes), self._calls):
                    self._try(pattern, self._maker.real, sizes)

    def _try(
        self,
        pattern: Pattern,
        filled: Sequence[Variable],
        sizes: Sizes,
        given: Mapping[str, Array] = {},
        note: str = "",
    ) -> bool:
        alone = f" in {filled[0].name}" if len(filled) == 1 and self._maker.inputs[1:] else ""
        try:
            feeds = [{**call, **given} for call in self._maker.edge(sizes, pattern, filled)]
        except NativeError:
            return False
        return self._add(f"{pattern.label}{alone}{self._maker.describe(sizes)}{note}", feeds)

    def _add(self, label: str, feeds: Trace) -> bool:
        finder = self._finder
        try:
            if len(finder.hangs) < MOST_HANGS:
                finder.add(label, "edge", feeds)
        except NativeHang:
            finder.hangs.append(label)
            finder.original.close()  # a session that has hung takes no more calls
            return False
        except NativeError:
            return False
        return True
