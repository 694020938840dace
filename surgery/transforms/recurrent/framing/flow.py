"""Follows time forwards from the inputs, on a graph whose sizes are all fixed."""

import math
from collections.abc import Mapping
from enum import Enum, auto
from fractions import Fraction

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import LOOPS, RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.core.shapes.values import slice_bounds
from surgery.rewrite.known import sizes_of
from surgery.rewrite.windows import Window
from surgery.transforms.recurrent.analysis.axes import shared_axes
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.recurrences import (
    RUNS_BACKWARDS,
    Axis,
    Recurrence,
    find_recurrences,
)
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import (
    MERGING_OPS,
    across_time,
    cannot_stream,
    slice_entry,
)


class Role(Enum):
    """What a node does with time."""

    EACH_FRAME = auto()
    RESHAPE = auto()
    PAD = auto()
    CROP = auto()
    WINDOW = auto()
    SPREAD = auto()  # a ConvTranspose
    RUNNING_SUM = auto()
    RECURRENT = auto()
    LAST_FRAME = auto()
    WHOLE = auto()  # it reads all of a fixed window, as a classifier's head does


LOOKING_BACK = frozenset({Role.PAD, Role.CROP, Role.WINDOW, Role.SPREAD, Role.RUNNING_SUM})


class Flow:
    """Each tensor's time axis and rate, and each node's role. It stops at the first refusal."""

    def __init__(self, program: Program, inputs: Mapping[Tensor, int], *, fixed: bool) -> None:
        self._program, self.fixed = program, fixed
        self.axes = dict(inputs)
        self.rates = dict.fromkeys(inputs, Fraction(1))  # frames for each frame of the input
        self.lengths = {tensor: sizes_of(tensor)[axis] for tensor, axis in inputs.items()}
        self.length = next(iter(self.lengths.values()))
        self.roles: dict[Node, Role] = {}
        self.refusal: SurgeryError | None = None
        self.last_met: Node | None = None
        found = find_recurrences(program.graph, program.opset)
        self._loops = {each.node: each for each in found if each.node.op in LOOPS}
        self._endings: dict[Tensor, Node] = {}  # known only at the end, and which node made it so
        try:
            for node in program.graph.nodes:
                self._visit(node)
        except SurgeryError as refusal:
            self.refusal = refusal

    @property
    def stride(self) -> int:
        """The fewest frames of the input that give every tensor whole frames."""
        return math.lcm(*(rate.denominator for rate in self.rates.values()))

    @property
    def looks_back(self) -> bool:
        return not LOOKING_BACK.isdisjoint(self.roles.values())

    @property
    def heads(self) -> list[Node]:
        return [node for node, role in self.roles.items() if role is Role.WHOLE]

    def _visit(self, node: Node) -> None:
        timed = [tensor for tensor in node.reads() if tensor in self.axes]
        ending = next((self._endings[t] for t in node.reads() if t in self._endings), None)
        if timed:
            self.last_met = node
            role = self._follow(node, timed)
            if role is Role.WHOLE and not self.fixed:
                raise cannot_stream(node, across_time(node))
            if ending and role is not Role.WHOLE:
                raise cannot_stream(ending, "gives the end of the sequence to every step")
            self.roles[node] = role
        if timed or ending:
            self._endings |= {t: ending or node for t in node.outputs if t not in self.axes}

    def _follow(self, node: Node, timed: list[Tensor]) -> Role:
        x, y = timed[0], node.outputs[0]
        if loop := self._loops.get(node):
            return self._through_loop(loop, timed)
        if (
            node.bodies
            or node.domain
            or any(t.name and t.static_shape is None for t in node.outputs)
        ):
            return Role.WHOLE
        axis, rate = self.axes[x], self.rates[x]
        if self.lengths[x] == 1 and self.fixed:
            return Role.WHOLE
        if node.op in RECURRENT_LAYERS:
            return self._through_layer(node, timed)
        if self._picks_last(node, x):
            return Role.LAST_FRAME
        if node.op in MERGING_OPS:
            return self._through_reshape(x, y)
        wanted = {Axis(tensor, self.axes[tensor]) for tensor in timed}
        for group in shared_axes(node, self._program.opset):
            if wanted <= set(group) and all(self.rates[tensor] == rate for tensor in timed):
                for tensor, position in (each for each in group if each.tensor in node.outputs):
                    self._add(tensor, position, rate)
                return Role.EACH_FRAME
        role, factor = _along_time(node, x, axis) if len(timed) == 1 else (Role.WHOLE, 1)
        if role is not Role.WHOLE:
            self._add(y, axis, rate * factor)
        return role

    def _add(self, tensor: Tensor, axis: int, rate: Fraction) -> None:
        self.axes[tensor], self.rates[tensor] = axis, rate
        self.lengths[tensor] = sizes_of(tensor)[axis]

    def _picks_last(self, node: Node, x: Tensor) -> bool:
        if x is not node.inputs[0]:
            return False
        if node.op == "Gather" and node.attrs.get("axis", 0) % (x.rank or 1) == self.axes[x]:
            return np.ravel(node.operand(1, "indices")).tolist() in ([-1], [self.lengths[x] - 1])
        kept = kept_frames(node, Axis(x, self.axes[x]))
        return kept is not None and list(kept[:2]) == [self.lengths[x] - 1]

    def _through_reshape(self, x: Tensor, y: Tensor) -> Role:
        """Time stays the outer part of an axis, so frames are only split or joined."""
        old, new, axis = sizes_of(x), sizes_of(y), self.axes[x]
        for place, size in enumerate(new):
            if size > 1 and math.prod(new[:place]) == math.prod(old[:axis]):
                rate = self.rates[x] * Fraction(size, old[axis])
                if 2 * rate.denominator > self.length:
                    break
                self._add(y, place, rate)
                return Role.RESHAPE
        return Role.WHOLE

    def _through_loop(self, loop: Recurrence, timed: list[Tensor]) -> Role:
        """As Keras writes a GRU."""
        node, x = loop.node, timed[0]
        if loop.obstacle:
            raise cannot_stream(node, loop.obstacle)
        if set(timed) != {x} or loop.sequences != [Axis(x, self.axes[x])] or x in loop.others:
            return Role.WHOLE
        if length_of(node, self._program) != self.lengths[x]:
            raise cannot_stream(node, "does not take exactly one turn for each step")
        for tensor, axis in loop.results:
            self._add(tensor, axis, self.rates[x])
        return Role.RECURRENT

    def _through_layer(self, node: Node, timed: list[Tensor]) -> Role:
        """A layer over another axis, such as frequency, has time as its batch."""
        layer, x = Layer(node), node.inputs[0]
        if timed != [x] or self.axes[x] == 2:
            return Role.WHOLE
        if self.axes[x] == layer.time_axis:
            if any(layer.backwards):
                raise cannot_stream(node, RUNS_BACKWARDS)
            if node.outputs[0].name:
                self._add(node.outputs[0], layer.time_axis, self.rates[x])
            return Role.RECURRENT
        for tensor, axis in zip(
            node.outputs, (0, 0, 0) if layer.time_axis else (2, 1, 1), strict=False
        ):
            if tensor.name:
                self._add(tensor, axis, self.rates[x])
        return Role.EACH_FRAME


def kept_frames(node: Node, axis: Axis) -> range | None:
    """For a Slice with constant bounds on this axis."""
    entry = slice_entry(node, axis)
    starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
    if entry is None or not starts or not ends:
        return None
    step = (node.operand(4, "steps") or [1] * len(starts))[entry]
    return slice_bounds(starts[entry], ends[entry], step, sizes_of(axis.tensor)[axis.position])


def padding_of(node: Node, x: Tensor, axis: int) -> tuple[int, int, float] | None:
    """The frames in front and behind, and their one value, for a Pad or a Concat of constants."""
    if node.op == "Pad" and node.attrs.get("mode", "constant") == "constant" and not node.input(3):
        pads, value = node.operand(1, "pads"), node.operand(2, "value", 0)
        if pads is not None and value is not None:
            return pads[axis], pads[axis + (x.rank or 0)], float(np.ravel(value)[0])
    if node.op == "Concat" and node.attrs["axis"] % (x.rank or 1) == axis:
        values = [repeated_value(tensor) for tensor in node.inputs if tensor is not x]
        numbers = {n for value in values for n in ([None] if value is None else np.unique(value))}
        if len(numbers) == 1 and (number := numbers.pop()) is not None:
            sizes, at = [sizes_of(t)[axis] for t in node.inputs], list(node.inputs).index(x)
            return sum(sizes[:at]), sum(sizes[at + 1 :]), float(number)
    return None


def _along_time(node: Node, x: Tensor, axis: int) -> tuple[Role, Fraction]:
    """The role of a node that mixes frames, and how many it gives for each."""
    same = Fraction(1)
    if padding_of(node, x, axis):
        return Role.PAD, same
    if x is not node.inputs[0]:
        return Role.WHOLE, same
    if node.op in ("AveragePool", "Conv", "ConvTranspose", "MaxPool") and axis >= 2:
        window = Window.of(node)
        if node.op == "ConvTranspose":
            return Role.SPREAD, Fraction(window.strides[axis - 2])
        return Role.WINDOW, Fraction(1, window.strides[axis - 2])
    if node.op == "CumSum" and not node.attrs.get("reverse") and node.inputs[1].value is not None:
        return Role.RUNNING_SUM, same
    kept = kept_frames(node, Axis(x, axis))
    if kept and kept.step > 0 and 2 * len(kept) * kept.step > sizes_of(x)[axis]:
        return Role.CROP, Fraction(1, kept.step)
    return Role.WHOLE, same
