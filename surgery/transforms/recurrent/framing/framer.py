"""Rebuilds each node that time passes through for the frames of one call."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from surgery.core.graph import Constant, Node, Tensor, Variable
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program, StateWire
from surgery.core.shapes.rules import TO_THE_END
from surgery.rewrite import Builder, adapt_output
from surgery.rewrite.known import is_used, sizes_of
from surgery.rewrite.windows import Window
from surgery.transforms.recurrent.analysis.axes import shared_axes
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, LENGTHS_INPUT
from surgery.transforms.recurrent.analysis.recurrences import Axis, find_recurrences
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import across_time, cannot_stream, slice_entry
from surgery.transforms.recurrent.framing.flow import Flow, Role, kept_frames, padding_of
from surgery.transforms.recurrent.framing.history import Buffers, Stream, lowest
from surgery.transforms.recurrent.stepping.hidden_state import add_wire, expose, hidden_slots
from surgery.transforms.recurrent.stepping.shorten import resize_result, set_entry
from surgery.transforms.recurrent.unrolling.loops import set_trip_count

# Padding in front passes through these, to become the first value of a later layer's buffer.
ONLY_MOVING = frozenset({"Identity", "Squeeze", "Transpose", "Unsqueeze"})
ENDS_LATER = "reads the end of the sequence, behind a layer that looks ahead"


class Framer:
    """Nodes are edited where they stand. Until its turn, a node's results keep their old shapes."""

    def __init__(self, program: Program, flow: Flow, frames: int) -> None:
        self._program, self._flow, self._frames = program, flow, frames
        self._buffers = Buffers(program)
        self._shapes = {tensor: tensor.shape for tensor in flow.axes}
        self._waiting: dict[Node, Stream] = {}  # each recurrent layer, with its sequence
        self.streams: dict[Tensor, Stream] = {}  # by original tensor
        self.outputs: dict[str, Stream] = {}  # those that keep a time axis

    def run(self) -> None:
        program, flow = self._program, self._flow
        geometry = {node: self._measured(node, role) for node, role in flow.roles.items()}
        for tensor in (tensor for tensor in program.graph.inputs if tensor in flow.axes):
            shape = list(sizes_of(tensor))
            shape[flow.axes[tensor]] = self._frames
            tensor.shape, self.streams[tensor] = tuple(shape), Stream(tensor, flow.axes[tensor])
        for node, rebuild in geometry.items():
            rebuild(Builder(program, node.name))
        for tensor in (tensor for tensor in list(program.graph.outputs) if tensor in flow.axes):
            self._hand_over(tensor)
        self._carry_layers()
        self._buffers.finish()

    @property
    def calls_to_fill(self) -> int:
        """Until every buffer holds true frames alone."""
        delays = (math.ceil(stream.delay / stream.frames) for stream in self.streams.values())
        return self._buffers.longest_memory + max(delays)

    @property
    def calls_past_the_end(self) -> int:
        """The last calls of a sequence, in which a stream has frames that the original crops.

        Where it pads them again, its last frames are those of a sequence that ends.
        """
        flow = self._flow
        return max(
            math.ceil((flow.length * flow.rates[x] - stream.lag - flow.lengths[x]) / stream.frames)
            for x, stream in self.streams.items()
        )

    def _measured(self, node: Node, role: Role) -> Callable[[Builder], None]:
        """Reads what the node does at the old sizes, and gives the function that rebuilds it."""
        x = next(tensor for tensor in node.reads() if tensor in self._flow.axes)
        axis = self._flow.axes[x]
        match role:
            case Role.EACH_FRAME:
                others = self._untimed_operands(node, Axis(x, axis))
                return lambda b: self._each_frame(node, others, b)
            case Role.PAD:
                padding = padding_of(node, x, axis)
                assert padding
                return lambda b: self._pad(node, x, *padding, b)
            case Role.CROP:
                kept = kept_frames(node, Axis(x, axis))
                assert kept
                return lambda b: self._crop(node, kept, b)
            case Role.WINDOW | Role.SPREAD:
                window = Window.of(node)
                pads = window.pads()
                rebuild = self._window if role is Role.WINDOW else self._spread
                return lambda _: rebuild(window, pads)
        simple = {
            Role.RESHAPE: self._reshape,
            Role.RUNNING_SUM: self._running_sum,
            Role.RECURRENT: self._recurrent,
            Role.LAST_FRAME: self._last_frame,
            Role.WHOLE: self._whole,
        }
        return lambda b: simple[role](node, b)

    def _untimed_operands(self, node: Node, time: Axis) -> dict[Tensor, int]:
        """Those that have a size for time although they do not change, with that axis."""
        if is_random(node):
            raise cannot_stream(node, "draws random numbers for each frame")
        if node.op in RECURRENT_LAYERS:
            if node.input(LENGTHS_INPUT):
                raise cannot_stream(node, "ends each row of the batch at a length of its own")
            states = filter(None, map(node.input, (FIRST_STATE_INPUT, FIRST_STATE_INPUT + 1)))
            return dict.fromkeys(states, time.position)
        (group,) = (each for each in shared_axes(node, self._program.opset) if time in each)
        return {t: at for t, at in group if t not in self._flow.axes and sizes_of(t)[at] > 1}

    def _each_frame(self, node: Node, others: dict[Tensor, int], b: Builder) -> None:
        flow = self._flow
        timed = {t: self.streams[t] for t in node.inputs if t in flow.axes}
        delay = max(stream.lag for stream in timed.values())
        aligned = timed
        if node.op not in ONLY_MOVING:
            aligned = {t: self._buffers.settled(stream, delay) for t, stream in timed.items()}
        first = next(iter(aligned.values()))
        if (entry := slice_entry(node, Axis(node.inputs[0], first.axis))) is not None:
            self._keep_all(node, entry, b)
        if node.op == "Squeeze":  # which would take the one frame of a call too
            return self._reshape(node, b)
        if (y := node.outputs[0]) in flow.axes:
            resize_result(node, flow.axes[y], flow.lengths[y], first.frames, b)
        for index, tensor in enumerate(list(node.inputs)):
            if tensor in aligned:
                node.inputs[index] = aligned[tensor].tensor
            elif tensor in others:
                node.inputs[index] = _repeated(node, tensor, others[tensor], first.frames, b)
        memory = max(stream.memory for stream in aligned.values())
        anchor = next((stream.anchor for stream in aligned.values() if stream.anchor), None)
        return self._give(node, replace(first, memory=memory, anchor=anchor))

    def _reshape(self, node: Node, b: Builder) -> None:
        x, y, flow = node.inputs[0], node.outputs[0], self._flow
        ratio: Fraction = flow.rates[y] / flow.rates[x]
        stream = self.streams[x]
        if ratio != 1:
            stream = self._buffers.settled(stream, multiple=ratio.denominator)
        shape = list(sizes_of(y))
        shape[flow.axes[y]] = int(stream.frames * ratio)
        node.op, node.attrs = "Reshape", {}
        node.inputs = [stream.tensor, b.constant(shape, np.int64)]
        self._give(node, replace(stream, delay=int(stream.delay * ratio)))

    def _pad(self, node: Node, x: Tensor, front: int, back: int, fill: float, b: Builder) -> None:
        """Padding in front is the first value of a buffer. What pads the end is never reached."""
        stream = self.streams[x]
        if front < 0:
            stream, front = _cropped(stream, -front), 0
        if front and stream.lead and stream.fill != fill:
            stream = self._buffers.settled(stream)
        if node.op == "Pad":
            pads, rank = list(node.operand(1, "pads")), x.rank or 0
            pads[stream.axis] = pads[stream.axis + rank] = 0
            if any(pads):
                stream = self._buffers.settled(stream)
                for entry in (stream.axis, stream.axis + rank):
                    set_entry(node, 1, "pads", entry, 0, b)
                stream = self._through(node, stream)
        anchor = stream.anchor or (node if front or back > 0 else None)
        lead, fill = stream.lead + front, fill if front else stream.fill
        self.streams[node.outputs[0]] = replace(stream, lead=lead, fill=fill, anchor=anchor)

    def _crop(self, node: Node, kept: range, b: Builder) -> None:
        x, y = node.inputs[0], node.outputs[0]
        stream = _cropped(self.streams[x], kept.start)
        entry = slice_entry(node, Axis(x, stream.axis))
        assert entry is not None
        shape = list(self._shapes[x] or ())
        shape[stream.axis] = len(kept)
        if kept.step > 1:
            stream = self._windows_of(stream, 1, kept.step, 0, None)
        elif tuple(shape) == y.shape:
            self.streams[y] = stream
            return
        self._keep_all(node, entry, b)
        self.streams[y] = self._through(node, stream)

    def _window(self, window: Window, pads: list[int]) -> None:
        node, stream = window.node, self.streams[window.node.inputs[0]]
        at, count = stream.axis - 2, len(window.kernel)
        front, back = pads[at], pads[at + count]
        if node.op == "AveragePool" and front and not node.attrs.get("count_include_pad"):
            raise cannot_stream(node, "averages over fewer frames at the start of the sequence")
        if is_used(node, 1, self._program):
            raise cannot_stream(node, "gives indices that count from the start of the sequence")
        fill = (lowest(stream.tensor) if node.op == "MaxPool" else 0.0) if front else None
        stream = self._windows_of(stream, window.reach[at], window.strides[at], front, fill)
        pads[at] = pads[at + count] = 0
        _state_pads(node, pads)
        is_padded = front or back or node.attrs.get("ceil_mode")
        node.inputs[0] = stream.tensor
        self._give(node, replace(stream, anchor=stream.anchor or (node if is_padded else None)))

    def _windows_of(
        self, stream: Stream, reach: int, stride: int, front: int, fill: float | None
    ) -> Stream:
        """Exactly the frames that this call's windows cover, with the delay of their results."""
        if stream.lead and fill not in (None, stream.fill):
            stream = self._buffers.settled(stream)
        delay = max(math.ceil((reach - front - stride + stream.lag) / stride), 0)
        first, count = -delay * stride - front, stream.frames - stride + reach
        return replace(self._buffers.read(stream, first, count, fill), delay=delay)

    def _spread(self, window: Window, pads: list[int]) -> None:
        """A result is whole once every frame that reaches it has come."""
        node = window.node
        stream = self._buffers.settled(self.streams[node.inputs[0]])
        at, count = stream.axis - 2, len(window.kernel)
        reach, stride = window.reach[at], window.strides[at]
        earlier, delay = (reach - 1) // stride, stream.delay * stride + pads[at]
        stream = self._buffers.read(stream, -stream.delay - earlier, stream.frames + earlier, 0.0)
        extra = list(window.output_padding)
        pads[at], pads[at + count] = earlier * stride, max(reach - stride, 0)
        extra[at] = max(stride - reach, 0)
        _state_pads(node, pads)
        node.attrs["output_padding"], node.inputs[0] = extra, stream.tensor
        self._give(node, replace(stream, delay=delay, anchor=stream.anchor or node))

    def _running_sum(self, node: Node, b: Builder) -> None:
        stream = self._buffers.settled(self.streams[node.inputs[0]])
        stream = self._buffers.read(stream, -stream.delay, stream.frames, 0.0)
        x, y, total = stream.tensor, node.outputs[0], Variable("")
        added = b.reduce("ReduceSum", x, [stream.axis], keepdims=True)
        so_far = add_wire(added.shape or (), None, total, x, Builder(self._program, "sum"))
        b.define(total, b.op("Add", so_far, added))
        sums = b.op("Add", b.op("CumSum", x, node.inputs[1], **node.attrs), so_far)
        self.streams[y] = replace(stream, tensor=sums, anchor=stream.anchor or node)

    def _recurrent(self, node: Node, b: Builder) -> None:
        x = next(tensor for tensor in node.reads() if tensor in self._flow.axes)
        if node.op in RECURRENT_LAYERS and node.input(LENGTHS_INPUT):
            lengths = repeated_value(node.inputs[LENGTHS_INPUT])
            if lengths is None or (lengths < self._flow.lengths[x]).any():
                raise cannot_stream(node, "ends each row of the batch at a length of its own")
            node.inputs[LENGTHS_INPUT] = Variable("")
        stream = self.streams[x]
        stream = self._waiting[node] = self._buffers.settled(stream, multiple=stream.frames)
        finals = [at for at, tensor in enumerate(node.outputs) if tensor not in self._flow.axes]
        if any(is_used(node, index, self._program) for index in finals):
            self._require_end(node, x, stream)
        for reader in (node, *(inner for body in node.bodies for inner in body.walk())):
            for index in [at for at, tensor in enumerate(reader.inputs) if tensor is x]:
                reader.inputs[index] = stream.tensor
        if node.op == "Loop":
            set_trip_count(node, stream.frames, self._program)
        self._give(node, replace(stream, anchor=stream.anchor or node))

    def _last_frame(self, node: Node, b: Builder) -> None:
        x = node.inputs[0]
        stream = self.streams[x]
        self._require_end(node, x, stream)
        if (entry := slice_entry(node, Axis(x, stream.axis))) is not None:
            set_entry(node, 1, "starts", entry, stream.frames - 1, b)
            set_entry(node, 2, "ends", entry, TO_THE_END, b)
        else:
            index = node.inputs[1]
            node.inputs[1] = b.constant(np.full(sizes_of(index), stream.frames - 1), index.dtype)
        node.inputs[0] = stream.tensor

    def _whole(self, node: Node, b: Builder) -> None:
        if node.bodies:
            raise cannot_stream(node, across_time(node))
        for index, tensor in enumerate(list(node.inputs)):
            if tensor in self._flow.axes:
                node.inputs[index] = self._last_window(tensor, node)

    def _last_window(self, x: Tensor, reader: Node) -> Tensor:
        """All that the original holds of `x`, for the window that has just been completed."""
        stream = self.streams[x]
        if stream.anchor:
            tie = f"{stream.anchor} depends on where the window begins or ends"
            raise cannot_stream(reader, f"{across_time(reader)}, and {tie}")
        calls = math.ceil(self._flow.length / self._frames)
        return self._buffers.read(stream, (1 - calls) * stream.frames, self._flow.lengths[x]).tensor

    def _hand_over(self, output: Tensor) -> None:
        stream, name = self.streams[output], output.name
        if self._flow.heads and output.producer:
            result = self._last_window(output, output.producer)
        else:
            stream = self.outputs[name] = self._buffers.settled(stream)
            result = stream.tensor
        output.declared = None
        if result is not output:
            adapt_output(self._program, output, lambda b, _: b.op("Identity", result))

    def _carry_layers(self) -> None:
        """A layer behind a delay keeps its first state until its first true frame."""
        program = self._program
        layers = [
            r for r in find_recurrences(program.graph, program.opset) if r.node in self._waiting
        ]
        slots = hidden_slots(program, layers)
        for layer in (layer for layer in layers if self._waiting[layer.node].delay):
            for slot in layer.slots:
                if slot not in slots or (slot.initial and repeated_value(slot.initial) is None):
                    raise cannot_stream(layer.node, "takes its state from inputs, behind a delay")
        for slot, wire in expose(program, slots).items():
            if (stream := self._waiting[slot.node]).delay:
                self._hold_back(wire, stream.delay // stream.frames)

    def _hold_back(self, wire: StateWire, calls: int) -> None:
        old = self._program.find_tensor(wire.input)

        def gated(b: Builder, new: Tensor) -> Tensor:
            return b.op("Where", self._buffers.has_begun(b, calls, 1), new, old)

        adapt_output(self._program, self._program.find_tensor(wire.output), gated)

    def _require_end(self, node: Node, x: Tensor, stream: Stream) -> None:
        if self._flow.lengths[x] != self._flow.length * self._flow.rates[x] - stream.lag:
            raise cannot_stream(node, ENDS_LATER)

    def _keep_all(self, node: Node, entry: int, b: Builder) -> None:
        set_entry(node, 1, "starts", entry, 0, b)
        set_entry(node, 2, "ends", entry, TO_THE_END, b)

    def _through(self, node: Node, stream: Stream) -> Stream:
        node.inputs[0] = stream.tensor
        self._infer(node)
        return replace(stream, tensor=node.outputs[0])

    def _give(self, node: Node, stream: Stream) -> None:
        self._infer(node)
        for y in (tensor for tensor in node.outputs if tensor in self._flow.axes):
            self.streams[y] = replace(stream, tensor=y, axis=self._flow.axes[y])

    def _infer(self, node: Node) -> None:
        self._program.inference.visit(node)
        if any(t.name and t.static_shape is None for t in node.outputs):
            raise cannot_stream(node, "has a size that does not follow the frames of a call")


def _cropped(stream: Stream, count: int) -> Stream:
    """Without the original's first `count` frames."""
    lead = max(stream.lead - count, 0)
    return replace(stream, lead=lead, delay=stream.delay + count - (stream.lead - lead))


def _state_pads(node: Node, pads: list[int]) -> None:
    for name in ("auto_pad", "output_shape"):
        node.attrs.pop(name, None)
    node.attrs["pads"] = pads


def _repeated(node: Node, x: Tensor, axis: int, frames: int, b: Builder) -> Tensor:
    """An operand that is the same at every frame, for the frames of a call."""
    shape, maker = list(sizes_of(x)), x.producer
    shape[axis] = frames
    if (value := repeated_value(x)) is not None:
        if (value != value.take([0], axis)).any():
            raise cannot_stream(node, "has a different constant for each step")
        return Constant(x.name, value.take([0] * frames, axis))
    if maker and maker.op in ("Expand", "Tile"):
        source = maker.inputs[0]
        back = axis - len(shape)
        if -back > (source.rank or 0) or sizes_of(source)[back] == 1:
            counts = (
                [] if maker.op == "Expand" else np.floor_divide(shape, sizes_of(source)).tolist()
            )
            return b.op(maker.op, source, counts or shape)
    raise cannot_stream(node, "makes the steps out of one whole")
