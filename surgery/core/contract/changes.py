"""How a step changed the outer interface.

Replaying a recipe's changes around the untouched original gives the answers that the result must
match. An oracle takes one dict of feeds per call and the names wanted, and gives one dict of
values per call. The oracle of a model file is generous, which keeps most changes trivial:

- any tensor of the top graph may be wanted, or be fed in place of what computes it;
- a random node takes its numbers from the feed named by `randomness.draw_key`;
- inputs that are left out get made-up values, and feeds that match nothing are ignored.

So dropping, exposing and cutting need no adapting, and a tie can be checked on equal inputs.
An oracle may leave out a value that it cannot know at some call.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.graph import Array, Shape

Trace: TypeAlias = list[dict[str, Array]]
Oracle: TypeAlias = Callable[[Trace, Sequence[str]], Trace]
Conversion: TypeAlias = Callable[[Array], Array]


class Calls(NamedTuple):
    """What a run of made-up calls has to be like for the old model to answer it."""

    length: int | None = None
    held: frozenset[str] = frozenset()  # feeds that keep their value from call to call

    def holding(self, names: Iterable[str]) -> "Calls":
        return self._replace(held=self.held.union(names))


class Change:
    def adapt(self, before: Oracle) -> Oracle:
        """The old model behind the new interface."""
        return before

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        """Samples for the old interface, turned into samples for the new one."""
        return feeds

    def divide(self, feeds: Trace) -> list[Trace]:
        """Samples of which `carry` loses nothing."""
        return [feeds]

    def schedule(self, calls: Calls) -> Calls:
        """What the old interface demanded of a run of calls, for the new one."""
        return calls


class Reordered(Change):
    """The same inputs and outputs, in another order."""


@dataclass(frozen=True)
class Dropped(Change):
    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Exposed(Change):
    """Inner tensors became outputs or inputs."""

    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        if not self.inputs:
            return feeds
        return [call | inner for call, inner in zip(feeds, before(feeds, self.inputs), strict=True)]


@dataclass(frozen=True)
class Renamed(Change):
    names: Mapping[str, str]  # old to new

    def adapt(self, before: Oracle) -> Oracle:
        old_names = {new: old for old, new in self.names.items()}

        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            old_wanted = [old_names.get(name, name) for name in wanted]
            return _rekey(before(_rekey(feeds, old_names), old_wanted), self.names)

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        return _rekey(feeds, self.names)

    def schedule(self, calls: Calls) -> Calls:
        return calls._replace(held=frozenset(self.names.get(name, name) for name in calls.held))


@dataclass(frozen=True)
class Pinned(Change):
    values: Mapping[str, Array]

    def adapt(self, before: Oracle) -> Oracle:
        return lambda feeds, wanted: before([{**call, **self.values} for call in feeds], wanted)

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        return [{k: v for k, v in call.items() if k not in self.values} for call in feeds]


@dataclass(frozen=True)
class Narrowed(Change):
    """Free dimensions were fixed. Samples of another size are cropped or repeated to fit."""

    shapes: Mapping[str, Shape]

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        return [{name: self._fit(name, value) for name, value in call.items()} for call in feeds]

    def divide(self, feeds: Trace) -> list[Trace]:
        """As many as it takes for each row to come first in one, along the first axis cropped."""
        cropped: dict[str, tuple[int, int]] = {}
        count = 1
        for name, value in feeds[0].items():
            self._refuse_empty(name, value)
            for axis, (have, want) in enumerate(
                zip(value.shape, self.shapes.get(name, ()), strict=False)
            ):
                if isinstance(want, int) and have > want > 0:
                    cropped[name], count = (axis, want), max(count, math.ceil(have / want))
                    break

        def rows(name: str, value: Array, piece: int) -> Array:
            axis, want = cropped[name]
            return value.take(np.arange(want) + piece * want, axis, mode="wrap")

        return [
            [call | {n: rows(n, call[n], piece) for n in cropped if n in call} for call in feeds]
            for piece in range(count)
        ]

    def _refuse_empty(self, name: str, value: Array) -> None:
        for have, want in zip(value.shape, self.shapes.get(name, ()), strict=False):
            if isinstance(want, int) and want > have == 0:
                raise NativeError(
                    f'"{name}" is empty, with the shape {list(value.shape)}, and that 0 is now '
                    f"fixed at {want}; fill the sample, or leave it out"
                )

    def _fit(self, name: str, value: Array) -> Array:
        for axis, (have, want) in enumerate(
            zip(value.shape, self.shapes.get(name, ()), strict=False)
        ):
            if isinstance(want, int) and have not in (0, want):
                value = value.take(np.arange(want), axis, mode="wrap")
        return value


@dataclass(frozen=True)
class Converted(Change):
    """Inputs or outputs hold the same information in another form.

    `reads` names the inputs that an output's function gets after the output, each in its old form.
    """

    inputs: Mapping[str, tuple[Conversion, Conversion]] = field(default_factory=dict)  # to new, old
    outputs: Mapping[str, Callable[..., Array]] = field(default_factory=dict)  # to new
    reads: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if any(map(callable, self.inputs.values())):
            raise SurgeryError("Converted needs two functions an input", "give (to_new, to_old)")
        if any(isinstance(names, str) for names in self.reads.values()):
            raise SurgeryError("Converted reads a list of inputs", "give {output: [input]}")

    def adapt(self, before: Oracle) -> Oracle:
        to_old = {name: backward for name, (_, backward) in self.inputs.items()}
        to_new = {
            name: Formula((name, *self.reads.get(name, ())), convert)
            for name, convert in self.outputs.items()
        }

        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            old_feeds = _convert(feeds, to_old)
            read = dict.fromkeys(fed for name in wanted for fed in self.reads.get(name, ()))
            unfed = [n for n in read if n not in wanted and any(n not in c for c in old_feeds)]
            trace = []
            for call, old in zip(old_feeds, before(old_feeds, [*wanted, *unfed]), strict=True):
                given = {name: call[name] for name in read if name in call}
                kept = {k: v for k, v in old.items() if k not in to_new and k not in unfed}
                formulas = {name: to_new[name] for name in old if name in to_new}
                trace.append(kept | _derive(formulas, given | old))
            return trace

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        return _convert(feeds, {name: forward for name, (forward, _) in self.inputs.items()})

    def divide(self, feeds: Trace) -> list[Trace]:
        """Both models would get a damaged id alike, and so agree on it."""
        for call in feeds:
            for name, (to_new, to_old) in self.inputs.items():
                is_whole = name in call and call[name].dtype.kind in "iu"
                if is_whole and not np.array_equal(to_old(to_new(call[name])), call[name]):
                    raise NativeError(f'the new form of "{name}" cannot hold its values')
        return [feeds]


class Formula(NamedTuple):
    """A value, as a function of the values with these names. It gives None where there is none."""

    sources: tuple[str, ...]
    compute: Callable[..., Array | None]


@dataclass(frozen=True)
class Derived(Change):
    """Inputs or outputs were split, joined or worked out from others."""

    outputs: Mapping[str, Formula] = field(default_factory=dict)  # from old values and new feeds
    old_inputs: Mapping[str, Formula] = field(default_factory=dict)  # from the new inputs
    new_inputs: Mapping[str, Formula] = field(default_factory=dict)  # from the old inputs

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            formulas = {name: self.outputs[name] for name in wanted if name in self.outputs}
            needed = [name for name in wanted if name not in formulas]
            needed += [s for f in formulas.values() for s in f.sources if s not in feeds[0]]
            old_feeds = [call | _derive(self.old_inputs, call) for call in feeds]
            answers = (
                before(old_feeds, list(dict.fromkeys(needed))) if needed else [{}] * len(feeds)
            )
            return [
                {name: value for name, value in old.items() if name in wanted}
                | _derive(formulas, call | old)
                for call, old in zip(feeds, answers, strict=True)
            ]

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        return [
            {name: value for name, value in call.items() if name not in self.old_inputs}
            | _derive(self.new_inputs, call)
            for call in feeds
        ]

    def schedule(self, calls: Calls) -> Calls:
        held = (formula for name, formula in self.old_inputs.items() if name in calls.held)
        return calls.holding(name for formula in held for name in formula.sources)


@dataclass(frozen=True)
class Altered(Change):
    """The step changes values on purpose, so only the steps around it can be verified."""

    what: str


@dataclass(frozen=True)
class Approximated(Altered):
    """The step rounds values by request. What that costs is measured."""


@dataclass(frozen=True)
class Chain(Change):
    """Several changes, first to last."""

    changes: Sequence[Change | None]

    def flat(self) -> list[Change]:
        nested = (c.flat() if isinstance(c, Chain) else [c] for c in self.changes if c)
        return [change for changes in nested for change in changes]

    def adapt(self, before: Oracle) -> Oracle:
        for change in self.flat():
            before = change.adapt(before)
        return before

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        for change in self.flat():
            feeds, before = change.carry(feeds, before), change.adapt(before)
        return feeds

    def carry_all(self, feeds: Trace, before: Oracle) -> list[Trace]:
        """The whole of a sample, in as many pieces as the new interface needs for it."""
        pieces = [feeds]
        for change in self.flat():
            pieces = [change.carry(part, before) for each in pieces for part in change.divide(each)]
            before = change.adapt(before)
        return pieces

    def schedule(self, calls: Calls) -> Calls:
        for change in self.flat():
            calls = change.schedule(calls)
        return calls


def _rekey(trace: Trace, names: Mapping[str, str]) -> Trace:
    return [
        {name: value for name, value in call.items() if name not in names}
        | {new: call[old] for old, new in names.items() if old in call}
        for call in trace
    ]


def _derive(formulas: Mapping[str, Formula], values: Mapping[str, Array]) -> dict[str, Array]:
    derived = {
        name: compute(*(values[source] for source in sources))
        for name, (sources, compute) in formulas.items()
        if all(source in values for source in sources)
    }
    return {name: value for name, value in derived.items() if value is not None}


def _convert(trace: Trace, conversions: Mapping[str, Conversion]) -> Trace:
    return [
        call | {name: convert(call[name]) for name, convert in conversions.items() if name in call}
        for call in trace
    ]
