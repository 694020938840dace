"""Makes the calls of one case: every input, the random draws, and the first state."""

import math
from collections.abc import Collection

import numpy as np

from surgery.core.contract.changes import Calls, Chain, Renamed, Trace
from surgery.core.graph import Array, Variable, is_float, show_shape
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.verification.draws import draw_keys, make_pool
from surgery.verification.edges import Pattern
from surgery.verification.roles import (
    SIGNAL,
    Role,
    is_counted,
    is_partly_limited,
    limits_of,
    role_of,
)
from surgery.verification.sampling import Flavour, fitted, kept_within, make_value
from surgery.verification.sizes import Sizes, first_state_shape, shape_at

CALLS_WITH_STATE = 5  # one call cannot tell h from c
LARGEST_COUNTED_FLOAT = 2**30  # ONNX leaves a cast to int32 undefined beyond its range


class FeedMaker:
    """For the result's interface. The original shows an input's meaning best, as steps may have
    disguised it, or narrowed it wrongly.
    """

    def __init__(self, original: Program, changes: Chain, result: Program) -> None:
        self.inputs = result.inputs
        exposed = {wire.input: wire for wire in result.state if wire.exposed}
        self._seeds = {t: exposed[t.name] for t in result.graph.inputs if t.name in exposed}
        self.sized = [*self.inputs, *self._seeds]
        self._schedule = changes.schedule(Calls())
        has_state = bool(result.state or self._schedule.length)
        # Without state, each call stands alone.
        self.calls_in_a_row = (self._schedule.length or CALLS_WITH_STATE) if has_state else 0
        self._draws = {k: v for half in result.halves for k, v in draw_keys(half).items()}
        self._ranges = {t: result.ranges[t.name] for t in self.inputs if t.name in result.ranges}
        twins = {tensor: _twin(tensor, original, changes) for tensor in self.inputs}
        self._roles = {tensor: _role(twin, tensor) for tensor, twin in twins.items()}
        self.counted = [tensor for tensor, twin in twins.items() if is_counted(twin)]
        self.real = [tensor for tensor in self.inputs if is_float(tensor.dtype)]
        self.guarded = [t for t in self.real if not self._ranges.get(t, Bounds()).finite]
        self._limits = {tensor: self._limit(tensor, twin) for tensor, twin in twins.items()}
        # Such as an observation of which one column is an index.
        self.partly_limited = [t for t in self.real if t.rank and is_partly_limited(twins[t])]
        self._count = 0

    def ordinary(self, sizes: Sizes, flavour: Flavour, calls: int, seeded: bool = False) -> Trace:
        """With `seeded`, state that the original takes too starts at random values."""
        trace = [self._one_call(sizes, flavour) for _ in range(calls)]
        if flavour == "gaps" and self.calls_in_a_row and calls > 2:
            # A step of zeros is how a sequence marks padding.
            signals = [t for t in self.inputs if self._roles[t] == SIGNAL and t not in self._ranges]
            trace[calls // 2] |= {t.name: np.zeros_like(trace[0][t.name]) for t in signals}
        return self._finished(trace, sizes, seeded)

    def completed(self, sizes: Sizes, sample: Trace) -> Trace:
        """With made-up values for the inputs that it lacks. No text can be made up."""
        text = [t for t in self.inputs if t.dtype == object and t.name in sample[0]]
        made_up = self._finished(
            [self._one_call(sizes, "normal", text) for _ in sample], sizes, False
        )
        return [call | given for call, given in zip(made_up, sample, strict=True)]

    def edge(self, sizes: Sizes, pattern: Pattern, filled: Collection[Variable]) -> Trace:
        left_out = () if pattern.columns else filled
        trace = [self._one_call(sizes, "normal", left_out) for _ in range(self.calls_in_a_row or 1)]
        rng = np.random.default_rng(self._count)
        for call in trace:
            for tensor in filled:
                assert tensor.dtype is not None
                limits = (
                    self._ranges.get(tensor, Bounds()) if pattern.columns else self._limits[tensor]
                )
                value = fitted(
                    pattern.fill(shape_at(tensor, sizes), rng, limits), tensor.dtype, limits
                )
                if pattern.columns:
                    call[tensor.name][..., pattern.columns] = value[..., pattern.columns]
                else:
                    call[tensor.name] = value
        return self._finished(trace, sizes, seeded=False)

    def scaled(self, trace: Trace, scale: float) -> Trace:
        """With every real input multiplied."""
        names = [tensor.name for tensor in self.real if tensor not in self.counted]
        return [
            call | {name: self.fitted(name, call[name].astype(float) * scale) for name in names}
            for call in trace
        ]

    def fitted(self, name: str, value: Array) -> Array:
        """The nearest values that this input can hold."""
        tensor = {tensor.name: tensor for tensor in self.inputs}[name]
        assert tensor.dtype is not None
        return fitted(value, tensor.dtype, self._limits[tensor])

    def shapes(self, sizes: Sizes) -> list[tuple[int, ...]]:
        return [shape_at(tensor, sizes) for tensor in self.inputs]

    def describe(self, sizes: Sizes) -> str:
        shapes = zip(self.inputs, self.shapes(sizes), strict=True)
        free = [f"{t.name} {show_shape(shape)}" for t, shape in shapes if t.static_shape is None]
        return f" at {', '.join(free)}" if free else ""

    def _one_call(
        self, sizes: Sizes, flavour: Flavour, left_out: Collection[Variable] = ()
    ) -> dict[str, Array]:
        self._count += 1
        rng, call = np.random.default_rng(self._count), {}
        for tensor in (tensor for tensor in self.inputs if tensor not in left_out):
            value = make_value(tensor, self._roles[tensor], sizes, flavour, rng)
            if bounds := self._ranges.get(tensor):
                value = kept_within(value, bounds, rng)
            call[tensor.name] = value
        return call | {k: make_pool(k, normal, self._count) for k, normal in self._draws.items()}

    def _finished(self, trace: Trace, sizes: Sizes, seeded: bool) -> Trace:
        lasting = {name: value for name, value in trace[0].items() if name in self._schedule.held}
        trace = [call | lasting for call in trace]
        rng = np.random.default_rng(self._count)
        for tensor, wire in self._seeds.items():
            value = make_value(tensor, SIGNAL, sizes, "unit", rng)
            initial = 0 if wire.initial is None else wire.initial
            usual = np.full(first_state_shape(wire, tensor, sizes), initial, value.dtype)
            trace[0][tensor.name] = value if seeded else usual
        return trace

    def _limit(self, tensor: Variable, twin: Variable) -> Bounds:
        """Where the user's range and the readers contradict each other, the user is right."""
        said = self._ranges.get(tensor, Bounds())
        read = limits_of(twin, has_range=math.isfinite(said.magnitude))
        if tensor.dtype is not None and tensor.dtype.kind in "iu":
            most = Bounds(np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
        elif tensor in self.counted:
            most = Bounds(-LARGEST_COUNTED_FLOAT, LARGEST_COUNTED_FLOAT)
        else:
            most = Bounds()
        low, high = max(read.low, said.low, most.low), min(read.high, said.high, most.high)
        return Bounds(low, high, read.whole or said.whole) if low <= high else said


def _twin(tensor: Variable, original: Program, changes: Chain) -> Variable:
    name = tensor.name
    for change in reversed(changes.flat()):
        if isinstance(change, Renamed):
            name = next((old for old, new in change.names.items() if new == name), name)
    return next((twin for twin in original.inputs if twin.name == name), tensor)


def _role(twin: Variable, tensor: Variable) -> Role:
    return role if (role := role_of(twin)) != SIGNAL else role_of(tensor)
