"""Finds inputs that the original accepts, and records its answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.base.limits import MOST_MADE_UP_VALUES
from surgery.core.contract.changes import Calls, Chain, Renamed, Trace
from surgery.core.graph import Variable, show_shape
from surgery.verification import sampling
from surgery.verification.budget import can_make_up
from surgery.verification.draws import make_pool
from surgery.verification.executor import Executor
from surgery.verification.roles import SIGNAL, Role, role_of
from surgery.verification.sampling import Flavour, Sizes, make_value, shape_at

CALLS_WITH_STATE = 5  # one call cannot tell h from c
CALLS_WHEN_CHEAP = 4
CHEAP_INPUT_VALUES = 10_000


@dataclass(frozen=True)
class Case:
    label: str
    feeds: Trace
    expected: Trace


class CaseFinder:
    def __init__(self, original: Executor, changes: Chain, result: Executor) -> None:
        self.cases: list[Case] = []
        self.skipped: list[str] = []  # what the original itself failed on, and why
        self.oracle = changes.adapt(original)
        program = result.program
        exposed = [wire for wire in program.state if wire.exposed]
        self.wanted = [t.name for t in program.outputs] + [wire.output for wire in exposed]
        self._original, self._changes, self._result = original, changes, result
        self._inputs = program.inputs
        self._seedable = [t for t in program.graph.inputs if t.name in {w.input for w in exposed}]
        self._roles = {tensor: self._role(tensor) for tensor in self._inputs}
        self._schedule = changes.schedule(Calls())
        self._known_sizes: list[Sizes] = []
        self._count = 0

    def add_sample(self, label: str, sample: Trace) -> None:
        """`sample` is for the original. Inputs that only the result has are made up."""
        try:
            carried = self._changes.carry(sample, self._original)
            sizes = sampling.bind_sizes(
                self._result.program.graph.inputs + self._inputs, carried[0]
            )
            made_up = self._make(sizes, "normal", len(carried))
            self._add(label, [call | given for call, given in zip(made_up, carried, strict=True)])
            self._known_sizes.append(sizes)
        except NativeError as error:
            self.skipped.append(f"{label} ({error.message})")

    def add_made_up(self, index: int, flavour: Flavour) -> None:
        failures: list[str] = []
        for sizes in sampling.size_choices(self._inputs + self._seedable, index, self._known_sizes):
            label = f"made-up inputs{self._describe(sizes)}"
            if not can_make_up(self._shapes(sizes)):
                if self.cases or self.skipped or failures:
                    continue
                raise SurgeryError(
                    f"the inputs hold more than the limit of {MOST_MADE_UP_VALUES:,} values "
                    "that verification makes up",
                    "fix smaller shapes, pass a sample with --inputs, or use --no-verify",
                )
            try:
                seed_state = index % 2 == 1
                self._add(label, self._make(sizes, flavour, self._calls(sizes), seed_state))
                break
            except NativeError as error:
                failures.append(f"{label} ({error.message})")
        self.skipped += failures[:1]

    def add_made_up_for_original(self) -> None:
        """For a result whose inputs are inner tensors, which made-up values may not suit."""
        inputs, rng = self._original.program.inputs, np.random.default_rng(0)
        sizes = next(sampling.size_choices(inputs, 0, []))
        try:
            feeds = {t.name: make_value(t, role_of(t), sizes, "unit", rng) for t in inputs}
            carried = self._changes.carry([feeds], self._original)
            if all(sampling.fits(t, np.shape(carried[0].get(t.name, ()))) for t in self._inputs):
                self.add_sample("made-up inputs of the original", [feeds])
        except NativeError:
            return

    def _add(self, label: str, feeds: Trace) -> None:
        self.cases.append(Case(label, feeds, self.oracle(feeds, self.wanted)))

    def _make(self, sizes: Sizes, flavour: Flavour, calls: int, seed_state: bool = False) -> Trace:
        trace = [dict(self._one_call(sizes, flavour)) for _ in range(calls)]
        if flavour == "gaps" and self._result.program.state and calls > 2:
            # A step of zeros is how a sequence marks padding.
            signals = [tensor.name for tensor, role in self._roles.items() if role == SIGNAL]
            trace[calls // 2] |= {name: np.zeros_like(trace[0][name]) for name in signals}
        constant = {name: value for name, value in trace[0].items() if name in self._schedule.held}
        trace = [call | constant for call in trace]
        rng = np.random.default_rng(self._count)
        initial = {wire.input: wire.initial for wire in self._result.program.state}
        for tensor in self._seedable:
            value, start = make_value(tensor, SIGNAL, sizes, "unit", rng), initial[tensor.name]
            usual = np.full_like(value, 0 if start is None else start)
            trace[0][tensor.name] = value if seed_state else usual
        return trace

    def _one_call(self, sizes: Sizes, flavour: Flavour) -> Iterator[tuple[str, np.ndarray]]:
        self._count += 1
        rng = np.random.default_rng(self._count)
        for tensor, role in self._roles.items():
            yield tensor.name, make_value(tensor, role, sizes, flavour, rng)
        for file in self._result.files:
            for key, normal in file.draws.items():
                yield key, make_pool(key, normal, self._count)

    def _calls(self, sizes: Sizes) -> int:
        if self._result.program.state or self._schedule.length:
            return self._schedule.length or CALLS_WITH_STATE
        values = sum(np.prod(shape) for shape in self._shapes(sizes))
        return CALLS_WHEN_CHEAP if values <= CHEAP_INPUT_VALUES else 1

    def _shapes(self, sizes: Sizes) -> list[tuple[int, ...]]:
        return [shape_at(tensor, sizes) for tensor in self._inputs]

    def _describe(self, sizes: Sizes) -> str:
        shapes = zip(self._inputs, self._shapes(sizes), strict=True)
        free = [f"{t.name} {show_shape(shape)}" for t, shape in shapes if t.static_shape is None]
        return f" at {', '.join(free)}" if free else ""

    def _role(self, tensor: Variable) -> Role:
        """The original shows an input's meaning best; steps may have disguised it since."""
        name = tensor.name
        for change in reversed(self._changes.flat()):
            if isinstance(change, Renamed):
                name = next((old for old, new in change.names.items() if new == name), name)
        twins = [t for t in self._original.program.inputs if t.name == name]
        return next((role for role in map(role_of, (*twins, tensor)) if role != SIGNAL), SIGNAL)
