"""Follows the order of each tensor's elements, and notes each node that assumes another."""

import math
from collections.abc import Sequence

from surgery.checker.rules.barracuda.model.placement import Axes, Placement, SlotOrder, joined
from surgery.checker.rules.barracuda.model.reading import REDUCERS, Reading, reduced_axes, shape_of
from surgery.checker.rules.barracuda.model.slots import SLOTS, C, N, channels_last, onnx_order
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, RESIZES
from surgery.transforms.barracuda.operands import BROADCASTING_OPS

FEATURE_MAP_OPS = CONVOLUTIONS | RESIZES | {"AveragePool", "GlobalAveragePool", "GlobalMaxPool"}
FEATURE_MAP_OPS |= {"DepthToSpace", "InstanceNormalization", "LRN", "MaxPool", "Pad", "RoiAlign"}
FEATURE_MAP_OPS |= {"SpaceToDepth"}
# Their results are taken to be placed as usual.
OPAQUE_OPS = {"ConstantOfShape", "LSTM", "Multinomial", "NonMaxSuppression", "NonZero", "Range"}
OPAQUE_OPS |= {"RandomNormal", "RandomUniform", "ScatterND"}


class Misread(Exception):
    """The text reads on from the node's name."""


class Memory:
    """What the importers share. After a fault a result counts as sound, so each is met once."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.faults: dict[Node | Tensor, str] = {}
        self._placements: dict[Tensor, Placement] = {}
        layers = set(reading.nodes())
        for node in reading.graph.nodes:
            shapes = [t.static_shape for t in (*node.inputs, *node.outputs[:1]) if t.name]
            placeable = all(s is not None and len(s) <= len(SLOTS) for s in shapes)
            if node in layers and placeable and 0 not in shape_of(node.outputs[0]):
                self._visit(node)
        for output in reading.graph.outputs:
            is_placed = output in self._placements or self._is_moved_constant(output)
            if is_placed and not self._is_readable(output, self.as_output(output)):
                self.faults[output] = "comes out with its elements in another order"

    def placement(self, tensor: Tensor) -> Placement:
        return self._placements.get(tensor) or self.usual(tensor)

    def usual(self, tensor: Tensor) -> Placement:
        """How the tensor is held if all has gone well."""
        raise NotImplementedError

    def slot(self, node: Node, axis: int) -> int | None:
        """The dimension that the importer takes an axis of the first input for."""
        raise NotImplementedError

    def own_op(self, node: Node) -> Placement | None:
        """The result of an op on which the importers differ."""
        raise NotImplementedError

    def operand(self, tensor: Tensor, node: Node) -> Placement:
        """An operand of an op that broadcasts."""
        return self.placement(tensor)

    def as_output(self, tensor: Tensor) -> Placement:
        return self.placement(tensor)

    def require(self, tensor: Tensor, order: SlotOrder) -> None:
        x = self.placement(tensor)
        if x != Placement.of(x.shape, order):
            raise Misread(f'finds the axes of "{tensor.name}" in another order than it assumes')

    def along(self, node: Node, axes: Sequence[int], tensor: Tensor | None = None) -> Axes:
        """Where an operand's axes lie, given that the importer works on the right ones."""
        x = self.placement(tensor or node.inputs[0])
        found = x.axes
        for axis in axes:
            if not -max(len(x.shape), 1) <= axis < max(len(x.shape), 1):
                raise Misread(f"works along axis {axis}, which its input lacks")
            slot, own = self.slot(node, axis), axis % max(len(x.shape), 1)
            if found is None or slot is None:
                raise Misread(f"works along axis {axis}, which is no longer one of Barracuda's")
            if found[slot] != own and (found[slot] is not None or x.shape[own] > 1):
                raise Misread(f"works along axis {axis}, and Barracuda picks another")
            found[slot] = own
        return found or [None for _ in SLOTS]

    def dense(self, node: Node, width: int = 1) -> Placement:
        """A Dense layer whose weights expect a flattened map of `width` channels."""
        x, shape = self.placement(node.inputs[0]), shape_of(node.outputs[0])
        size = x.shape[-1]
        rows, positions = math.prod(x.shape[:-1]), size // width
        expected = joined([(rows, size), (positions, 1), (width, positions)])
        if x.dims[N] != rows or x.runs != expected:
            raise Misread("gets its input's elements in another order than its weights have")
        return Placement.on_slots((rows, math.prod(shape) // rows), [N, C]).reshaped(shape)

    def _is_moved_constant(self, output: Tensor) -> bool:
        """From 1.3 on, a constant stays as usual unless it is reordered for TensorFlow's sake."""
        reading = self.reading
        is_reordered = reading.from_tensorflow and 2 < len(shape_of(output)) <= len(SLOTS)
        return output in reading.fixed and (reading.legacy or is_reordered)

    def _visit(self, node: Node) -> None:
        try:
            if node.op in ("Slice", "Split"):
                axes = self.along(node, self._sliced_axes(node))
                self.own_op(node)
                for output in node.outputs:
                    self._placements[output] = Placement.on_axes(shape_of(output), axes)
            elif node.op not in OPAQUE_OPS:
                self._placements[node.outputs[0]] = self.own_op(node) or self._shared_op(node)
        except Misread as fault:
            self.faults[node] = str(fault)

    def _shared_op(self, node: Node) -> Placement:
        x, shape = self.placement(node.inputs[0]), shape_of(node.outputs[0])
        if node.op in BROADCASTING_OPS:
            return self._broadcast(node)
        if node.op in FEATURE_MAP_OPS:
            self.require(node.inputs[0], channels_last)
            return Placement.of(shape, channels_last)
        if node.op == "BatchNormalization":
            if max(x.shape[1], x.dims[C]) > 1 and (x.axes is None or x.axes[C] != 1):
                raise Misread("finds another axis on the channels")
        elif node.op == "PRelu":
            self._check_slope(node)
        elif node.op == "Concat":
            parts = [self.along(node, [node.attrs["axis"]], part) for part in node.inputs]
            return lined_up(shape, parts)
        elif node.op == "Gather":
            axis, count = node.attrs.get("axis", 0), node.inputs[1].size or 1
            taken = [count if a == axis % len(x.shape) else size for a, size in enumerate(x.shape)]
            return Placement.on_axes(taken, self.along(node, [axis])).reshaped(shape)
        elif node.op in REDUCERS:
            axes = reduced_axes(node)
            gone = {axis % len(x.shape) for axis in axes}
            kept = [1 if axis in gone else size for axis, size in enumerate(x.shape)]
            return Placement.on_axes(kept, self.along(node, axes)).reshaped(shape)
        return x if x.shape == shape else self.usual(node.outputs[0])

    def _broadcast(self, node: Node) -> Placement:
        shape = shape_of(node.outputs[0])
        operands = [self.operand(t, node) for t in node.inputs if t.size != 1]
        if not operands:
            return Placement.on_slots(shape, [])
        whole = [x for x in operands if math.prod(x.shape) == math.prod(shape)]
        if len({(x.dims, x.runs) for x in whole}) == 1 and whole[0].runs is not None:
            main = whole[0].reshaped(shape)
            if all(x in whole or _is_one_per_sample(x, main) for x in operands):
                return main
        return lined_up(shape, [x.at_rank(len(shape)).axes for x in operands])

    def _check_slope(self, node: Node) -> None:
        """The slopes are used in turn, over and over, down the memory."""
        x, slope = self.placement(node.inputs[0]), node.inputs[1]
        padded = (1,) * (len(x.shape) - len(shape_of(slope))) + shape_of(slope)
        varying = [axis for axis, size in enumerate(padded) if size > 1]
        present = [axis for axis in x.axes or () if axis is not None]
        if varying and (len(varying) > 1 or present[-1:] != varying):
            raise Misread("has slopes along an axis that is not Barracuda's last")

    def _sliced_axes(self, node: Node) -> list[int]:
        if node.op == "Split":
            return [node.attrs.get("axis", 0)]
        return node.operand(3, "axes", list(range(len(node.operand(1, "starts") or ())))) or []

    def _is_readable(self, tensor: Tensor, x: Placement) -> bool:
        """As the graph leads a caller to expect, and as the generated driver reads it.

        The driver goes by the channels if they tell. So must anyone whose outputs the importer
        reorders for TensorFlow's sake.
        """
        shape, reading = x.shape, self.reading
        is_turned_back = reading.from_tensorflow and not reading.legacy and len(set(shape[1:])) > 1
        is_moved = tensor not in reading.nhwc_for_caller and not is_turned_back
        guesses = {is_moved}
        if len(shape) > 2 and (shape[1] == x.dims[C]) != (shape[-1] == x.dims[C]):
            declared = reading.declared[tensor.name].shape or shape
            may_tie = isinstance(declared[1], str) or isinstance(declared[-1], str)
            by_graph = guesses if may_tie or not is_turned_back else set()
            guesses = {shape[1] == x.dims[C]} | by_graph
        expected = (Placement.of(shape, channels_last if g else onnx_order) for g in guesses)
        return all(_sizes(each) == _sizes(x) and each.runs == x.runs for each in expected)


def lined_up(shape: Sequence[int], operands: Sequence[Axes | None]) -> Placement:
    """The operands' axes together. No dimension may get two axes, and no axis two dimensions."""
    pairs = {pair for axes in operands for pair in enumerate(axes or ()) if pair[1] is not None}
    on = dict(pairs)
    if None in operands or len(on) < len(pairs) or len(set(on.values())) < len(on):
        raise Misread("has operands whose axes Barracuda does not line up as ONNX does")
    return Placement.on_axes(shape, [on.get(slot) for slot in SLOTS])


def _is_one_per_sample(operand: Placement, main: Placement) -> bool:
    column = (main.dims[N], *[1] * (len(main.shape) - 1))
    return operand.shape == column and operand.dims[N] == main.dims[N] == main.shape[0]


def _sizes(x: Placement) -> list[int]:
    return [size for size in x.dims if size != 1]
