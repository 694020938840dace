"""Follows the time axis outwards from the recurrent nodes, both ways, along `shared_axes`.

A node that meets time on any other axis is why the model cannot stream.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from enum import Enum

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.ops import ELEMENTWISE, INTEGER_PRODUCTS, PRODUCTS, SIZE_READERS
from surgery.core.program import Program
from surgery.core.shapes.values import slice_bounds
from surgery.transforms.recurrent.analysis.axes import WINDOWED, shared_axes
from surgery.transforms.recurrent.analysis.recurrences import Axis, Recurrence, value_sources

UNROLL_INSTEAD = "use unroll_recurrent, which takes a whole sequence of a fixed length each call"
MERGING_OPS = frozenset({"Flatten", "Reshape"})
# They can make a time axis, by repeating something or by drawing afresh.
REPEATING_OPS = frozenset({"ConstantOfShape", "Expand", "RandomNormal", "RandomUniform", "Tile"})


class Packing(Enum):
    ALONE = "time"
    MINOR = "something * time"
    MAJOR = "time * something"


def cannot_stream(node: Node, reason: str) -> SurgeryError:
    return SurgeryError(f"the model cannot stream: {node} {reason}", UNROLL_INSTEAD)


class Timeline:
    """Which axis of each tensor is time, going by the shapes that the program now has."""

    def __init__(self, program: Program, recurrences: Sequence[Recurrence]) -> None:
        self._program = program
        self._recurrences = {recurrence.node: recurrence for recurrence in recurrences}
        live = value_sources(program.graph.outputs)
        live_nodes = (node for node in program.graph.nodes if live.intersection(node.outputs))
        self.nodes = [node for node in live_nodes if node.op not in SIZE_READERS]
        seeds = [axis for r in recurrences for axis in (*r.sequences, *r.results)]
        self.length = seeds[0].size
        self._groups = {n: list(self._links(n)) for n in self.nodes if n not in self._recurrences}
        self.packing = self._spread(seeds)
        self.axes = {axis.tensor: axis for axis in self.packing}

    def check(self) -> None:
        """Refuse the first node that needs more than the steps so far."""
        endings: set[Tensor] = set()  # what is known only once the sequence has ended
        for node in self.nodes:
            timed = [self.axes[tensor] for tensor in node.outputs if tensor in self.axes]
            if recurrence := self._recurrences.get(node):
                self._check_recurrence(recurrence, endings)
                endings.update(set(node.outputs) - self.axes.keys())
            elif self.picks_last_step(node):
                endings.update(node.outputs)
            elif reason := self._obstacle(node, timed):
                raise cannot_stream(node, reason)
            elif endings.intersection(node.reads()):
                if timed:
                    raise cannot_stream(node, "gives the end of the sequence to every step")
                endings.update(node.outputs)

    def picks_last_step(self, node: Node) -> bool:
        axis = self.axes.get(node.inputs[0]) if node.inputs else None
        if axis is None or node.outputs[0] in self.axes or not isinstance(self.length, int):
            return False
        if self.length == 1 and node.op in ("Squeeze", *MERGING_OPS):
            return True
        if axis.size != self.length:
            return False
        if node.op == "Gather":
            return np.ravel(node.operand(1, "indices")).tolist() in ([-1], [self.length - 1])
        if (entry := slice_entry(node, axis)) is not None:
            starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
            steps = node.operand(4, "steps", [1] * (entry + 1))
            if starts and ends and steps and steps[entry] == 1:
                picked = slice_bounds(starts[entry], ends[entry], 1, self.length)
                return list(picked) == [self.length - 1]
        return False

    def _check_recurrence(self, recurrence: Recurrence, endings: set[Tensor]) -> None:
        node = recurrence.node
        if endings.intersection(recurrence.others):
            raise cannot_stream(node, "starts from the end of another sequence")
        if any(tensor in self.axes for tensor in recurrence.others) and self.length != 1:
            raise cannot_stream(node, "reads the whole sequence at each step")
        if any(axis.size != self.length for axis in recurrence.sequences):
            raise cannot_stream(node, "runs over another sequence than the first layer does")

    def _obstacle(self, node: Node, timed: list[Axis]) -> str:
        linked = {axis for group in self._groups[node] for axis in group}
        if node.op in MERGING_OPS:
            ends = [self.axes.get(tensor) for tensor in (node.inputs[0], node.outputs[0])]
            linked = {end for end in ends if end} if all(ends) else set()
        read = [self.axes[tensor] for tensor in node.reads() if tensor in self.axes]
        if any(_count_among(self.packing, axis.tensor) > 1 for axis in timed):
            return "compares every step with every other, as attention does"
        if not linked.issuperset(read):
            return across_time(node)
        if not linked.issuperset(timed) and node.op not in REPEATING_OPS and self.length != 1:
            return across_time(node) if node.op in WINDOWED else "makes the steps out of one whole"
        constants = [(t.value, position) for t, position in read if isinstance(t, Constant)]
        if any((value != value.take([0], position)).any() for value, position in constants):
            return "has a different constant for each step"
        return ""

    def _links(self, node: Node) -> Iterator[list[Axis]]:
        for group in shared_axes(node, self._program.opset):
            unbroadcast = [axis for axis in group if axis.size != 1]
            if self.length == 1:  # sizes cannot tell what broadcasts
                yield [axis for axis in group if axis.tensor.value is None]
            elif len(unbroadcast) > 1:
                yield unbroadcast

    def _spread(self, seeds: Sequence[Axis]) -> dict[Axis, Packing]:
        neighbours: dict[Axis, list[Axis]] = defaultdict(list)
        reshapes: dict[Tensor, list[Tensor]] = defaultdict(list)
        for node, groups in self._groups.items():
            for group in groups:
                for axis in group:
                    neighbours[axis] += group
            if node.op in MERGING_OPS and not node.domain:
                reshapes[node.inputs[0]].append(node.outputs[0])
                reshapes[node.outputs[0]].append(node.inputs[0])
        found = dict.fromkeys(seeds, Packing.ALONE)
        queue = list(found)
        for axis in queue:
            reached = dict.fromkeys(neighbours[axis], found[axis])
            for other in reshapes[axis.tensor]:
                if not _count_among(found, other):
                    reached.update(self._reshaped(axis, found[axis], other))
            new = {other: packing for other, packing in reached.items() if other not in found}
            queue += new
            found |= new
        return found

    def _reshaped(self, axis: Axis, packing: Packing, other: Tensor) -> dict[Axis, Packing]:
        """Time goes to the axis that has as much after it, or else as much before it."""
        product, old, new = self._program.inference.symbols.product, axis.tensor.shape, other.shape
        if old is None or new is None:
            return {}
        places = [i for i in reversed(range(len(new))) if new[i] != 1 or axis.size == 1]
        after = [i for i in places if product(new[i + 1 :]) == product(old[axis.position + 1 :])]
        before = [i for i in places if product(new[:i]) == product(old[: axis.position])]
        options = [(i, packing) for i in after if i in before]
        options += [(i, Packing.MAJOR) for i in before if packing is not Packing.MINOR]
        options += [(i, Packing.MINOR) for i in after if packing is not Packing.MAJOR]
        for place, packed in options:
            size = new[place]
            if size == self.length:
                return {Axis(other, place): Packing.ALONE}
            if isinstance(size, str) or not isinstance(self.length, int) or size % self.length == 0:
                return {Axis(other, place): packed}
        return {}


def slice_entry(node: Node, axis: Axis) -> int | None:
    """Which of a Slice's starts and ends are for this axis."""
    if node.op != "Slice":
        return None
    axes = node.operand(3, "axes", range(len(node.operand(1, "starts") or ()))) or ()
    rank = axis.tensor.rank or 1
    return next((i for i, given in enumerate(axes) if given % rank == axis.position), None)


def _count_among(axes: Collection[Axis], tensor: Tensor) -> int:
    return len([i for i in range(tensor.rank or 0) if Axis(tensor, i) in axes])


def across_time(node: Node) -> str:
    if "Conv" in node.op:
        return "is a convolution across time"
    if "Pool" in node.op or node.op.startswith(("Reduce", "ArgM")):
        return "pools across time"
    if "Softmax" in node.op:
        return "weighs the steps against each other, as attention does"
    if node.op in PRODUCTS | INTEGER_PRODUCTS | {"Einsum"}:
        return "adds up all the steps"
    if node.op in ("Gather", "Slice"):
        return "picks other steps than the last"
    if node.op in ELEMENTWISE or node.inputs[0].shape is None:
        return "has a shape that is not known, so its time axis cannot be followed"
    return "is not known to treat each step on its own"
