"""The change by which a call takes a few frames of a sequence, and its answers may come late."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surgery.core.contract.changes import Calls, Change, Oracle, Trace
from surgery.core.graph import Array


class Frames(NamedTuple):
    axis: int
    per_call: int
    delay: int = 0  # how many meaningless frames come before the sequence's first

    def of_call(self, call: int, whole: Array) -> Array | None:
        """None where the sequence lacks some of them."""
        start = call * self.per_call - self.delay
        if start < 0 or start + self.per_call > whole.shape[self.axis]:
            return None
        return whole.take(range(start, start + self.per_call), self.axis)


@dataclass(frozen=True)
class Framed(Change):
    """The oracle joins the calls and runs the old model once, or else once for each full window.

    What has no time axis is fed from the first call, and is known only at the last.
    """

    inputs: Mapping[str, Frames]
    outputs: Mapping[str, Frames]
    calls: int  # that fill every buffer, and some more; or that make up a fixed length
    unsure_calls: int  # the last ones, whose frames may depend on where the sequence ends
    window: int | None  # the frames that each answer is for, if the old model is a classifier
    held: frozenset[str]  # inputs that last for a whole sequence
    first_only: frozenset[str]  # state that the old model took too

    @property
    def delay(self) -> int:
        return max((frames.delay for frames in self.outputs.values()), default=0)

    def schedule(self, calls: Calls) -> Calls:
        return Calls(self.calls, calls.held | self.held)

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            if self.window:
                return self._by_windows(before, feeds, wanted, self.window)
            (whole,) = before([self._joined(feeds)], wanted)
            answers: Trace = [{} for _ in feeds]
            answers[-1] = {name: value for name, value in whole.items() if name not in self.outputs}
            for name in whole.keys() & self.outputs.keys():
                for call, answer in enumerate(answers[: max(len(feeds) - self.unsure_calls, 0)]):
                    if (part := self.outputs[name].of_call(call, whole[name])) is not None:
                        answer[name] = part
            return answers

        return oracle

    def carry(self, feeds: Trace, before: Oracle) -> Trace:
        """A sample is one sequence. A last call that it only begins is filled from its start."""
        sample = feeds[0]
        timed = {name: frames for name, frames in self.inputs.items() if name in sample}
        lengths = (
            sample[name].shape[frames.axis] / frames.per_call for name, frames in timed.items()
        )
        calls = max((math.ceil if self.window else math.floor)(min(lengths, default=1)), 1)
        later = {name: value for name, value in sample.items() if name not in self.first_only}
        return [
            (later if call else sample)
            | {
                name: sample[name].take(np.arange(count) + call * count, axis, mode="wrap")
                for name, (axis, count, _) in timed.items()
            }
            for call in range(calls)
        ]

    def _joined(self, feeds: Trace, length: int | None = None) -> dict[str, Array]:
        joined = dict(feeds[0])
        for name, (axis, count, _) in self.inputs.items():
            whole = np.concatenate([call[name] for call in feeds], axis)
            joined[name] = whole.take(range(length or count * len(feeds)), axis)
        return joined

    def _by_windows(
        self, before: Oracle, feeds: Trace, wanted: Sequence[str], window: int
    ) -> Trace:
        calls = math.ceil(window / next(iter(self.inputs.values())).per_call)
        starts = range(len(feeds) - calls + 1)
        answers = [
            before([self._joined(feeds[at : at + calls], window)], wanted)[0] for at in starts
        ]
        return [{} for _ in range(len(feeds) - len(answers))] + answers
