"""Finds inputs that the original accepts, and records its answers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surgery.core.base.errors import NativeCrash, NativeError, SurgeryError
from surgery.core.base.limits import MOST_MADE_UP_VALUES
from surgery.core.contract.changes import Calls, Chain, Pinned, Trace
from surgery.verification.agreement import FILE_ONLY
from surgery.verification.budget import can_make_up
from surgery.verification.comparison import CaseKind
from surgery.verification.executor import Executor
from surgery.verification.feeds import FeedMaker
from surgery.verification.related_sizes import RelatedSizes
from surgery.verification.roles import role_of
from surgery.verification.sampling import Flavour, make_value
from surgery.verification.sizes import Sizes, bind_sizes, fits, size_choices

CALLS_WHEN_CHEAP = 4
CHEAP_INPUT_VALUES = 10_000


@dataclass(frozen=True)
class Case:
    label: str
    kind: CaseKind
    feeds: Trace
    expected: Trace

    @property
    def is_forced(self) -> bool:
        """Whether it tells the models which branch to take, as no host can."""
        return FILE_ONLY in self.feeds[0]

    def call_by_call(self) -> list["Case"]:
        calls = zip(self.feeds, self.expected, strict=True)
        return [Case(self.label, self.kind, [feeds], [answers]) for feeds, answers in calls]


class CaseFinder:
    def __init__(self, original: Executor, changes: Chain, result: Executor) -> None:
        self.cases: list[Case] = []
        self.skipped: list[str] = []  # what the original itself failed on, and why
        self.lost_samples: list[str] = []  # those that the changes made useless, and why
        self.hangs: list[str] = []  # the edges on which the original gave no answer
        self.oracle = changes.adapt(original)
        exposed = [wire.output for wire in result.program.state if wire.exposed]
        self.wanted = [tensor.name for tensor in result.program.outputs] + exposed
        self.maker = FeedMaker(original.program, changes, result.program)
        self.original, self._changes, self.result = original, changes, result
        self._known_sizes: list[Sizes] = []  # of the samples
        self.usual_sizes: Sizes | None = None  # the first that worked, made-up ones before others

    @property
    def first_failure(self) -> str:
        return [*self.lost_samples, *self.skipped][0]

    def add(self, label: str, kind: CaseKind, feeds: Trace) -> None:
        self.cases.append(Case(label, kind, feeds, self.oracle(feeds, self.wanted)))

    def add_sample(self, label: str, sample: Trace) -> None:
        """`sample` is for the original. Inputs that only the result has are made up."""
        try:
            pieces = self._changes.carry_all(sample, self.original)
            for number, piece in enumerate(pieces, 1):
                name = f"{label}, part {number}" if len(pieces) > 1 else label
                self._add_carried(name, "sample", piece)
        except NativeError as error:
            self._require_sound(label, sample)
            self.lost_samples.append(f"{label} ({error.message})")

    def add_made_up(self, index: int, flavour: Flavour) -> None:
        failures: list[str] = []
        for sizes in self._ordinary_sizes(index, failures):
            label = f"made-up inputs{self.maker.describe(sizes)}"
            is_cheap = sum(map(math.prod, self.maker.shapes(sizes))) <= CHEAP_INPUT_VALUES
            calls = self.maker.calls_in_a_row or (CALLS_WHEN_CHEAP if is_cheap else 1)
            try:
                feeds = self.maker.ordinary(sizes, flavour, calls, seeded=index % 2 == 1)
                self.add(label, "ordinary", feeds)
            except NativeError as error:
                failures.append(f"{label} ({error.message})")
                continue
            if self.usual_sizes is None or self.usual_sizes in self._known_sizes:
                self.usual_sizes = sizes
            return
        self.skipped += failures[:1]

    def add_made_up_for_original(self) -> None:
        """For a result whose inputs are inner tensors, which made-up values may not suit."""
        inputs, rng = self.original.program.inputs, np.random.default_rng(0)
        sizes = next(size_choices(inputs, 0, []))
        try:
            feeds = {t.name: make_value(t, role_of(t), sizes, "unit", rng) for t in inputs}
            carried = self._changes.carry([feeds], self.original)
            if all(fits(t, np.shape(carried[0].get(t.name, ()))) for t in self.maker.inputs):
                self._add_carried("made-up inputs of the original", "ordinary", carried)
        except NativeError:
            return

    def _ordinary_sizes(self, index: int, failures: list[str]) -> Iterator[Sizes]:
        """The usual ones; and while those fail, others at which the graph's shapes fit."""
        tried: list[Sizes] = []
        for choice in size_choices(self.maker.sized, index, self._known_sizes):
            if not can_make_up(self.maker.shapes(choice)):
                if self.cases or self.skipped or self.lost_samples or failures:
                    continue
                raise SurgeryError(
                    f"the inputs hold more than the limit of {MOST_MADE_UP_VALUES:,} values "
                    "that verification makes up",
                    "fix smaller shapes, pass a sample with --inputs, or use --no-verify",
                )
            if not tried or choice in self._known_sizes:
                tried.append(choice)
                yield choice
            sizes = self.related.made_to_agree(choice)
            if sizes not in tried and self.related.are_worth_trying(sizes):
                tried.append(sizes)
                yield sizes

    @cached_property
    def related(self) -> RelatedSizes:
        """By the original's graph if it takes the same inputs, since the result's may be wrong."""
        ranks = {tensor.name: tensor.rank for tensor in self.original.program.graph.inputs}
        free = [tensor for tensor in self.maker.sized if tensor.static_shape is None]
        same = all(ranks.get(tensor.name) == tensor.rank for tensor in free)
        is_streamed = bool(self._changes.schedule(Calls()).length)
        side = self.original if same and not is_streamed else self.result
        return RelatedSizes(side.program, self.maker.sized)

    def _add_carried(self, label: str, kind: CaseKind, carried: Trace) -> None:
        sizes = bind_sizes(self.result.program.graph.inputs + self.maker.inputs, carried[0])
        self.add(label, kind, self.maker.completed(sizes, carried))
        if sizes not in self._known_sizes:
            self._known_sizes.append(sizes)
        self.usual_sizes = sizes if self.usual_sizes is None else self.usual_sizes

    def _require_sound(self, label: str, sample: Trace) -> None:
        """A sample that the original refuses is a mistake, unless the original never runs."""
        pins = [change.values for change in self._changes.flat() if isinstance(change, Pinned)]
        pinned = {name: value for values in pins for name, value in values.items()}
        if not self.original.loads():
            return
        try:
            outputs = [tensor.name for tensor in self.original.program.outputs]
            self.original([pinned | call for call in sample], outputs)
        except NativeCrash:
            return
        except NativeError as error:
            message = f"the original fails on this sample: {error.message}"
            raise SurgeryError(message, "correct the sample, or leave it out", label) from None
