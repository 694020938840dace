"""The changes that tie one call to the next."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Calls, Change, Oracle, Trace
from surgery.core.graph import Array, Shape
from surgery.core.graph.randomness import DRAW_PREFIX
from surgery.core.program import Port

CALLS_AT_FREE_LENGTH = 12
MOST_CALLS_TO_FILL = 16  # of a cache with a limit


@dataclass(frozen=True)
class Wired(Change):
    """Inputs are now fed from outputs of the call before. The first call still gives them."""

    pairs: Mapping[str, str]  # input to output

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            fed: Trace = []
            answers: Trace = []
            for call in feeds:
                state = {i: answers[-1][o] for i, o in self.pairs.items()} if answers else {}
                fed.append(state | call)
                # From the start each time, as `before` may carry state of its own.
                answers = before(fed, list(dict.fromkeys((*wanted, *self.pairs.values()))))
            return [{name: call[name] for name in wanted if name in call} for call in answers]

        return oracle


@dataclass(frozen=True)
class Threaded(Change):
    """A call gives only new tokens. The oracle feeds them to the old decoder one by one, with its
    cache threaded from empty, so a prompt of several is held to what each would give alone.
    """

    tokens: str
    caches: Mapping[str, tuple[Port, int]]  # by output: the input that it feeds, and their axis
    sources: Mapping[str, tuple[Port, int]]  # likewise, but taken from the first token alone
    mask: Port | None
    positions: tuple[Port, ...]
    switch: Port | None  # false for the first token
    for_each_token: frozenset[str]  # of the outputs; the others are those of a call's last token
    held: frozenset[str]
    limit: int | None  # of the tokens, if a call takes one

    def schedule(self, calls: Calls) -> Calls:
        length = self.limit and min(self.limit, MOST_CALLS_TO_FILL)
        return Calls(length or calls.length, calls.held | self.held)

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            batch, count = len(feeds[0][self.tokens]), 0
            kept = {
                port.name: _empty(port, axis, batch)
                for port, axis in (*self.caches.values(), *self.sources.values())
            }
            answers = []
            for call in feeds:
                results = []
                for token in self._one_by_one(call):
                    renewed = self.caches if count else {**self.caches, **self.sources}
                    fed = token | kept | self._counts(batch, count)
                    results += before([fed], list(dict.fromkeys((*wanted, *renewed))))
                    kept |= {port.name: results[-1][name] for name, (port, _) in renewed.items()}
                    count += 1
                answers.append({name: self._joined(name, results) for name in wanted})
            return answers

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        """A sample's tokens are a prompt. Its cache, mask and positions are left out."""
        sample = {n: v for n, v in feeds[0].items() if n in self.held or n == self.tokens}
        if not self.limit or self.tokens not in sample:
            return [sample]
        return self._one_by_one(sample)[: self.limit]

    def _one_by_one(self, call: Mapping[str, Array]) -> Trace:
        tokens = call[self.tokens]
        return [{**call, self.tokens: tokens[:, at : at + 1]} for at in range(tokens.shape[1])]

    def _counts(self, batch: int, count: int) -> dict[str, Array]:
        made = {
            port.name: np.full((batch, 1)[-len(port.shape or (0, 0)) :], count, port.dtype)
            for port in self.positions
        }
        if self.mask:
            made[self.mask.name] = np.ones((batch, count + 1), self.mask.dtype)
        if self.switch:
            made[self.switch.name] = np.full([1] * len(self.switch.shape or ()), count > 0)
        return made

    def _joined(self, name: str, results: Trace) -> Array:
        if name in self.for_each_token:
            return np.concatenate([result[name] for result in results], axis=1)
        return results[-1][name]


def _empty(cache: Port, axis: int, batch: int) -> Array:
    sizes = [dim if isinstance(dim, int) else batch for dim in cache.shape or ()]
    return np.zeros([*sizes[:axis], 0, *sizes[axis + 1 :]], cache.dtype)


@dataclass(frozen=True)
class TimeAxis:
    """With `in_rows` it holds one sequence after another, as TensorFlow's [batch * time] does."""

    axis: int
    in_rows: bool = False

    def join(self, parts: Sequence[Array], steps: int) -> Array:
        if not self.in_rows:
            return np.concatenate(parts, self.axis)
        return self._merge(np.concatenate([self._open(p, steps) for p in parts], self.axis + 1))

    def split(self, whole: Array, calls: int, steps: int, length: int) -> list[Array]:
        """The first `calls` runs of `steps` steps, out of `length`."""
        if self.in_rows:
            rows = self._open(whole, length).take(range(calls * steps), self.axis + 1, mode="wrap")
            return [self._merge(part) for part in np.split(rows, calls, self.axis + 1)]
        size = whole.shape[self.axis] // length * calls * steps
        return np.split(whole.take(range(size), self.axis, mode="wrap"), calls, self.axis)

    def _open(self, x: Array, length: int) -> Array:
        if x.shape[self.axis] % length:
            raise NativeError(f"{x.shape[self.axis]} rows are not whole sequences of {length}")
        return x.reshape(*x.shape[: self.axis], -1, length, *x.shape[self.axis + 1 :])

    def _merge(self, x: Array) -> Array:
        return x.reshape(*x.shape[: self.axis], -1, *x.shape[self.axis + 2 :])


@dataclass(frozen=True)
class Streamed(Change):
    """Each call takes `steps` steps of what was one sequence.

    The oracle joins the calls, runs the old model once, and splits its answer. What has no time
    axis is fed from the first call, and is known only at the last.
    """

    steps: int
    length: int | None  # of the old model's sequence, if that was fixed
    axes: Mapping[str, TimeAxis]  # of the tensors and the random draws that have one
    shapes: Mapping[str, Shape]  # in one call, of the inputs and the draws among them
    held: frozenset[str] = frozenset()  # inputs and draws that last for a whole sequence
    first_only: frozenset[str] = frozenset()  # state that the old model took too
    counts: Mapping[str, Array] = field(default_factory=dict)  # inputs that told it the length

    def schedule(self, calls: Calls) -> Calls:
        count = self.length // self.steps if self.length and self.length > 1 else None
        return Calls(count or CALLS_AT_FREE_LENGTH, calls.held | self.held)

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            if self.length != 1:
                return self._run_whole(before, feeds, wanted)
            # An earlier step may have fixed a length of 1 that the original leaves free.
            with contextlib.suppress(NativeError):
                if self.axes:
                    return self._run_whole(before, feeds, wanted)
            return before(feeds[:1], wanted) + [{} for _ in feeds[1:]]

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        sample = {name: value for name, value in feeds[0].items() if name not in self.counts}
        length = self._length_of(feeds[0])
        calls = max(length // self.steps, 1)
        trace = [
            {k: v for k, v in sample.items() if k not in self.first_only} for _ in range(calls)
        ]
        trace[0] = sample
        for name in sample.keys() & self.axes.keys():
            parts = self.axes[name].split(sample[name], calls, self.steps, length)
            for call, part in zip(trace, parts, strict=True):
                call[name] = part
        return trace

    def _run_whole(self, before: Oracle, feeds: Trace, wanted: Sequence[str]) -> Trace:
        length = len(feeds) * self.steps
        joined = feeds[0] | {name: np.full_like(v, length) for name, v in self.counts.items()}
        for name in feeds[0].keys() & self.axes.keys():
            if name.startswith(DRAW_PREFIX):
                shape = self._draw_shape(name, feeds[0])
                draws = [np.resize(call[name], shape) for call in feeds]
                joined[name] = self.axes[name].join(draws, self.steps).ravel()
            else:
                joined[name] = self.axes[name].join([call[name] for call in feeds], self.steps)
        (whole,) = before([joined], wanted)
        answers: Trace = [{} for _ in feeds]
        answers[-1] |= whole
        for name in whole.keys() & self.axes.keys():
            parts = self.axes[name].split(whole[name], len(feeds), self.steps, length)
            for answer, part in zip(answers, parts, strict=True):
                answer[name] = part
        return answers

    def _draw_shape(self, key: str, call: Mapping[str, Array]) -> list[int]:
        """A free size is taken to be the batch."""
        sizes = [
            size // self.steps if self.axes[name] == TimeAxis(axis, in_rows=True) else size
            for name in self.shapes
            if name in call and not name.startswith(DRAW_PREFIX)
            for axis, (dim, size) in enumerate(
                zip(self.shapes[name], call[name].shape, strict=True)
            )
            if isinstance(dim, str)
        ]
        batch, time = sizes[0] if sizes else 1, self.axes[key].axis
        return [
            dim if isinstance(dim, int) else batch * (self.steps if axis == time else 1)
            for axis, dim in enumerate(self.shapes[key])
        ]

    def _length_of(self, sample: Mapping[str, Array]) -> int:
        name = next((name for name in self.shapes if name in sample), None)
        if self.length or name is None:
            return self.length or self.steps
        axis = self.axes[name]
        size, per_call = sample[name].shape[axis.axis], self.shapes[name][axis.axis]
        told = [int(sample[count].max()) for count in self.counts if count in sample]
        if axis.in_rows and told and told[0] > 0 and size % told[0] == 0:
            return told[0]
        return max(size * self.steps // per_call if isinstance(per_call, int) else size, 1)
