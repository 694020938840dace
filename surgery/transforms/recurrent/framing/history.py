"""The frames that a call needs from the calls before it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Node, Tensor, Variable, is_float
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.rewrite.known import dtype_of, sizes_of
from surgery.transforms.recurrent.stepping.hidden_state import add_wire


@dataclass(frozen=True)
class Stream:
    """How the frames that `tensor` holds, call after call, stand to those of an original tensor.

    The first `delay` of them are meaningless, as a layer that looks ahead has not yet seen enough.
    The original has `lead` frames of `fill` in front of the next.
    """

    tensor: Tensor
    axis: int
    delay: int = 0
    lead: int = 0
    fill: float = 0.0
    memory: int = 0  # the most calls back that a frame depends on through buffers
    anchor: Node | None = None  # a node that ties the frames to where the sequence starts or ends

    @property
    def frames(self) -> int:
        return sizes_of(self.tensor)[self.axis]

    @property
    def lag(self) -> int:
        """The index in the original of the first call's first frame, negated."""
        return self.delay - self.lead


class _Request(NamedTuple):
    result: Variable
    back: int
    length: int


class Buffers:
    """Readers of one tensor share one buffer, which `finish` makes as long as the longest needs."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._requests: dict[tuple[Tensor, int, float], list[_Request]] = defaultdict(list)
        self._masked: dict[tuple[Tensor, float], Tensor] = {}
        self._clock: Variable | None = None
        self._ticked = Variable("")
        self._longest_wait = 0
        self.longest_memory = 0

    def read(self, stream: Stream, first: int, count: int, fill: float | None = None) -> Stream:
        """`count` frames, which at the first call start at the original's index `first`.

        Indices below 0 hold `fill`, or anything at all without one.
        """
        if stream.lead and fill not in (None, stream.fill):
            stream = self.settled(stream)
        fill = stream.fill if stream.lead else fill
        x, back = stream.tensor, -stream.lag - first
        if fill is not None and stream.delay:
            x = self._with_fill(stream, fill)
        result = x
        if back > 0:
            shape = list(sizes_of(x))
            shape[stream.axis] = count
            result = Variable(
                self._program.tensor_names.fresh(f"{x.name}/frames"), x.dtype, tuple(shape)
            )
            self._requests[x, stream.axis, fill or 0.0].append(_Request(result, back, count))
        elif (back, count) != (0, stream.frames):
            result = Builder(self._program, x.name).slice(x, stream.axis, -back, count - back)
        memory = stream.memory + -(-max(back, 0) // stream.frames)
        self.longest_memory = max(self.longest_memory, memory)
        return replace(stream, tensor=result, delay=-first, lead=0, memory=memory)

    def settled(self, stream: Stream, delay: int = 0, multiple: int = 1) -> Stream:
        """With its lead in the frames themselves, and a delay of at least this, rounded up."""
        delay = -(-max(delay, stream.lag, 0) // multiple) * multiple
        return self.read(stream, -delay, stream.frames)

    def has_begun(self, b: Builder, delay: int, frames: int) -> Tensor:
        """For each of a call's frames, whether it is past the first `delay` of its stream."""
        if self._clock is None:
            like = Builder(self._program, "calls")
            self._clock = add_wire((1,), None, self._ticked, like.constant(0, np.float32), like)
        self._longest_wait = max(self._longest_wait, -(-delay // frames))
        return b.op(
            "Greater", self._clock, ((delay - 0.5 - np.arange(frames)) / frames).astype("f4")
        )

    def finish(self) -> None:
        for number, ((x, axis, fill), requests) in enumerate(self._requests.items(), 1):
            b, frames = Builder(self._program, f"buffer{number}"), sizes_of(x)[axis]
            shape, kept = list(sizes_of(x)), Variable("")
            longest = shape[axis] = max(request.back for request in requests)
            past = add_wire(tuple(shape), np.array(fill, dtype_of(x)), kept, x, b)
            joined = b.concat([past, x], axis)
            b.define(kept, b.slice(joined, axis, frames, longest + frames))
            for result, back, count in requests:
                start, is_all = longest - back, count == longest + frames
                part = joined if is_all else b.slice(joined, axis, start, start + count)
                b.define(result, part, shared=is_all)
        if self._clock:  # it stops once nothing waits, so it never outgrows a float
            b = Builder(self._program, "calls")
            b.define(self._ticked, b.op("Min", b.op("Add", self._clock, 1), self._longest_wait))

    def _with_fill(self, stream: Stream, fill: float) -> Tensor:
        x = stream.tensor
        if (x, fill) not in self._masked:
            b = Builder(self._program, x.name)
            trailing = [1] * ((x.rank or 0) - stream.axis - 1)
            begun = self.has_begun(b, stream.delay, stream.frames)
            begun = b.reshape(begun, [stream.frames, *trailing])
            self._masked[x, fill] = b.op("Where", begun, x, b.constant(fill, x.dtype))
        return self._masked[x, fill]


def lowest(tensor: Tensor) -> float:
    """What a MaxPool's padding amounts to."""
    dtype = dtype_of(tensor)
    return float(np.finfo(dtype).min if is_float(dtype) else np.iinfo(dtype).min)
