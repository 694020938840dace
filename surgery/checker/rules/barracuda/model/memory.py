"""Follows the order of each tensor's elements, and notes each node that assumes another."""

import math
from collections.abc import Sequence
from dataclasses import replace

from surgery.checker.rules.barracuda.model.held import (
    Axes,
    C,
    Held,
    N,
    channels_last,
    joined,
    onnx_order,
)
from surgery.checker.rules.barracuda.model.reading import Reading
from surgery.core.graph import Node, Tensor
from surgery.transforms.barracuda.operands import BROADCASTING_OPS

MAP_OPS = frozenset(
    {"AveragePool", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool", "GlobalMaxPool"}
    | {"InstanceNormalization", "LRN", "MaxPool", "RoiAlign", "SpaceToDepth"}
)
REDUCTIONS = ("ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
OPAQUE_OPS = frozenset(
    {"LSTM", "Multinomial", "NonMaxSuppression", "NonZero", "RandomNormal", "RandomUniform"}
    | {"ConstantOfShape", "Range", "ScatterND"}
)


class Misread(Exception):
    """The text reads on from the node's name."""


class Memory:
    """What the importers share. After a fault a result counts as sound, so each is met once."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.faults: dict[Node | Tensor, str] = {}
        self._held: dict[Tensor, Held] = {}
        layers = set(reading.nodes())
        for node in reading.graph.nodes:
            shapes = [t.static_shape for t in (*node.inputs, *node.outputs[:1]) if t.name]
            if node in layers and all(shape is not None and len(shape) <= 6 for shape in shapes):
                self._visit(node)
        for output in reading.graph.outputs:
            if output in self._held and not self._is_readable(output, self.as_output(output)):
                self.faults[output] = "comes out with its elements in another order"

    def held(self, tensor: Tensor) -> Held:
        return self._held.get(tensor) or self.usual(tensor)

    def usual(self, tensor: Tensor) -> Held:
        """How the tensor is held if all has gone well."""
        raise NotImplementedError

    def slot(self, node: Node, axis: int) -> int | None:
        """The dimension that the importer takes an axis of the first input for."""
        raise NotImplementedError

    def own_op(self, node: Node) -> Held | None:
        """The result of an op on which the importers differ."""
        raise NotImplementedError

    def operand(self, tensor: Tensor, node: Node) -> Held:
        """An operand of an op that broadcasts."""
        return self.held(tensor)

    def as_output(self, tensor: Tensor) -> Held:
        return self.held(tensor)

    def require(self, tensor: Tensor, slots: Sequence[int]) -> None:
        held = self.held(tensor)
        if held != Held.placed(held.shape, slots):
            raise Misread(f'finds the axes of "{tensor.name}" in another order than it assumes')

    def along(self, node: Node, axes: Sequence[int], tensor: Tensor | None = None) -> Axes:
        """Where an operand's axes lie, given that the importer works on the right ones."""
        held = self.held(tensor or node.inputs[0])
        found = held.axes
        for axis in axes:
            slot, own = self.slot(node, axis), axis % max(len(held.shape), 1)
            if found is None or slot is None:
                raise Misread(f"works along axis {axis}, which is no longer one of Barracuda's")
            if found[slot] != own and (found[slot] is not None or held.shape[own] > 1):
                raise Misread(f"works along axis {axis}, and Barracuda picks another")
            found[slot] = own
        return found or [None] * 6

    def dense(self, node: Node, width: int = 1) -> Held:
        """A Dense layer whose weights expect a flattened map of `width` channels."""
        x, shape = self.held(node.inputs[0]), shape_of(node.outputs[0])
        size = x.shape[-1]
        rows, positions = math.prod(x.shape[:-1]), size // width
        if x.dims[N] != rows or x.runs != joined(
            [(rows, size), (positions, 1), (width, positions)]
        ):
            raise Misread("gets its input's elements in another order than its weights have")
        return Held.placed((rows, math.prod(shape) // rows), [N, C]).reshaped(shape)

    def _visit(self, node: Node) -> None:
        try:
            if node.op in ("Slice", "Split"):
                axes = self.along(node, self._sliced_axes(node))
                self.own_op(node)
                for output in node.outputs:
                    self._held[output] = Held.on_axes(shape_of(output), axes)
            elif node.op not in OPAQUE_OPS:
                self._held[node.outputs[0]] = self.own_op(node) or self._shared_op(node)
        except Misread as fault:
            self.faults[node] = str(fault)

    def _shared_op(self, node: Node) -> Held:
        x, shape = self.held(node.inputs[0]), shape_of(node.outputs[0])
        if node.op in BROADCASTING_OPS:
            return self._broadcast(node)
        if node.op in MAP_OPS or node.op in ("Pad", "Resize", "Upsample"):
            self.require(node.inputs[0], channels_last(len(x.shape)))
            return Held.placed(shape, channels_last(len(shape)))
        if node.op == "BatchNormalization":
            if x.shape[1] > 1 and (x.axes or [None])[-1] != 1:
                raise Misread("finds another axis on the channels")
        elif node.op == "PRelu":
            self._check_slope(node)
        elif node.op == "Concat":
            parts = (self.along(node, [node.attrs["axis"]], part) for part in node.inputs)
            return Held.on_axes(shape, merged(list(parts)))
        elif node.op == "Gather":
            axis, count = node.attrs.get("axis", 0), node.inputs[1].size or 1
            taken = [count if a == axis % len(x.shape) else size for a, size in enumerate(x.shape)]
            return Held.on_axes(taken, self.along(node, [axis])).reshaped(shape)
        elif node.op in REDUCTIONS:
            axes = reduced_axes(node)
            gone = {axis % len(x.shape) for axis in axes}
            kept = [1 if axis in gone else size for axis, size in enumerate(x.shape)]
            return Held.on_axes(kept, self.along(node, axes)).reshaped(shape)
        return x if x.shape == shape else self.usual(node.outputs[0])

    def _broadcast(self, node: Node) -> Held:
        shape = shape_of(node.outputs[0])
        operands = [self.operand(t, node) for t in node.inputs if t.size != 1]
        if not operands:
            return Held.placed(shape, [])
        whole = [x for x in operands if math.prod(x.shape) == math.prod(shape)]
        if len({(x.dims, x.runs) for x in whole}) == 1 and whole[0].runs is not None:
            main = whole[0].reshaped(shape)
            if all(x in whole or _is_one_per_sample(x, main) for x in operands):
                return main
        axes = [x.reshaped((1,) * (len(shape) - len(x.shape)) + x.shape).axes for x in operands]
        return Held.on_axes(shape, merged(axes))

    def _check_slope(self, node: Node) -> None:
        """The slopes are used in turn, over and over, down the memory."""
        x, slope = self.held(node.inputs[0]), node.inputs[1]
        padded = (1,) * (len(x.shape) - len(shape_of(slope))) + shape_of(slope)
        varying = [axis for axis, size in enumerate(padded) if size > 1]
        present = [axis for axis in x.axes or () if axis is not None]
        if varying and (len(varying) > 1 or present[-1:] != varying):
            raise Misread("has slopes along an axis that is not Barracuda's last")

    def _sliced_axes(self, node: Node) -> list[int]:
        if node.op == "Split":
            return [node.attrs.get("axis", 0)]
        return node.operand(3, "axes", list(range(len(node.operand(1, "starts") or ())))) or []

    def _is_readable(self, tensor: Tensor, held: Held) -> bool:
        """A caller goes by the shape, and where both layouts have the same, by the graph."""
        layouts = [channels_last, onnx_order][
            :: -1 if tensor in self.reading.nhwc_for_caller else 1
        ]
        options = [Held.placed(held.shape, layout(len(held.shape))) for layout in layouts]
        fitting = [option for option in options if option.dims == held.dims]
        fitting += [option for option in options if _sizes(option) == _sizes(held)]
        return bool(fitting) and fitting[0].runs == held.runs


def flattened(x: Held) -> Held:
    return replace(x, dims=(x.dims[N], 1, 1, 1, 1, math.prod(x.dims[1:])))


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    return tensor.static_shape or ()


def reduced_axes(node: Node) -> list[int]:
    if node.op.startswith("Arg"):
        return [node.attrs.get("axis", 0)]
    return node.operand(1, "axes") or list(range(node.inputs[0].rank or 0))


def softmax_axes(node: Node, opset: int) -> list[int]:
    rank = node.inputs[0].rank or 1
    axis = node.attrs.get("axis", -1 if opset >= 13 else 1) % rank
    return [axis] if opset >= 13 else list(range(axis, rank))


def merged(operands: Sequence[Axes | None]) -> Axes:
    pairs = {pair for axes in operands for pair in enumerate(axes or ()) if pair[1] is not None}
    on = dict(pairs)
    if None in operands or len(on) < len(pairs) or len(set(on.values())) < len(on):
        raise Misread("has operands whose axes Barracuda does not line up as ONNX does")
    return [on.get(slot) for slot in range(6)]


def _is_one_per_sample(operand: Held, main: Held) -> bool:
    column = (main.dims[N], *[1] * (len(main.shape) - 1))
    return operand.shape == column and operand.dims[N] == main.dims[N] == main.shape[0]


def _sizes(held: Held) -> list[int]:
    return [size for size in held.dims if size != 1]
