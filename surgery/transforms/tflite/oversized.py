"""Nodes with more axes or more inputs than a kernel takes."""

import itertools
import math
from collections.abc import Hashable, Sequence

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS
from surgery.core.shapes.values import slice_bounds
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import take
from surgery.rewrite.known import from_front, rank_of, reduced_axes, setting, sizes_of

MERGEABLE_BROADCASTS = ARITHMETIC | COMPARISONS | {"And", "Max", "Min", "Or", "Pow", "Where", "Xor"}
MERGEABLE_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
MERGED_RANK = 4


@transform("nest_concats")
class NestConcats(NodeRewrite):
    """Replace a Concat of many inputs by a tree of smaller ones.

    Options:
        nodes: The nodes to rewrite. By default, all that need it.
        most: The most inputs that a Concat may have.
    """

    most: int = 10

    ops = ("Concat",)

    def __post_init__(self) -> None:
        if self.most < 2:
            raise SurgeryError(f"no tree can join {self.most} at a time", "set most to 2 or more")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        parts, axis = list(node.inputs), node.attrs["axis"]
        if len(parts) <= self.most:
            return None
        while len(parts) > 1:
            starts = range(0, len(parts), self.most)
            parts = [b.concat(parts[start : start + self.most], axis) for start in starts]
        return parts[0]


@transform("merge_axes")
class MergeAxes(NodeRewrite):
    """Compute nodes of rank 5 and more at rank 4 or less, between Reshapes."""

    ops = (*sorted(MERGEABLE_BROADCASTS), *MERGEABLE_REDUCTIONS, "Concat", "Slice", "Transpose")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if max(rank_of(node.inputs[0]), rank_of(node.outputs[0])) <= MERGED_RANK:
            return None
        if any(0 in sizes_of(x) for x in (*node.inputs, *node.outputs)):
            raise Declined("it works on an empty tensor", "run fold_constants first")
        ways = {"Concat": _concat, "Slice": _slice, "Transpose": _transpose}
        way = _reduce if node.op in MERGEABLE_REDUCTIONS else ways.get(node.op, _elementwise)
        return _view(b, way(node, b), sizes_of(node.outputs[0]))


def _elementwise(node: Node, b: Builder) -> Tensor:
    """Neighbouring axes merge where the same inputs are broadcast along them."""
    full = sizes_of(node.outputs[0])
    shapes = [[1] * (len(full) - rank_of(x)) + sizes_of(x) for x in node.inputs]
    broadcast = [tuple(shape[axis] == 1 for shape in shapes) for axis in range(len(full))]
    groups = _runs(full, broadcast)
    pairs = zip(node.inputs, shapes, strict=True)
    return b.op(node.op, *(_view(b, x, _merged(shape, groups)) for x, shape in pairs))


def _reduce(node: Node, b: Builder) -> Tensor:
    x, sizes, reduced = node.inputs[0], sizes_of(node.inputs[0]), reduced_axes(node)
    groups = _runs(sizes, [axis in reduced for axis in range(len(sizes))])
    axes = [index for index, group in enumerate(groups) if group[0] in reduced]
    if not axes:
        return x
    return b.reduce(node.op, _view(b, x, _merged(sizes, groups)), axes, keepdims=True)


def _concat(node: Node, b: Builder) -> Tensor:
    axis = from_front(node.attrs["axis"], node.outputs[0])
    return b.concat([_view(b, x, _around(sizes_of(x), axis)) for x in node.inputs], 1)


def _slice(node: Node, b: Builder) -> Tensor:
    x, sizes = node.inputs[0], sizes_of(node.inputs[0])
    starts, ends = setting(node, 1, "starts"), setting(node, 2, "ends")
    axes = [from_front(axis, x) for axis in setting(node, 3, "axes", range(len(starts)))]
    steps = setting(node, 4, "steps", [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        picked = slice_bounds(start, end, step, sizes[axis])
        x = take(b, _view(b, x, _around(sizes, axis)), 1, picked)
        sizes[axis] = len(picked)
    return x


def _transpose(node: Node, b: Builder) -> Tensor:
    """Each Transpose swaps two neighbouring runs of axes, to bring one run to its place."""
    x, sizes = node.inputs[0], sizes_of(node.inputs[0])
    wanted = [axis for axis in node.attrs.get("perm", range(len(sizes))[::-1]) if sizes[axis] != 1]
    order = sorted(wanted)
    for place, axis in enumerate(wanted):
        start = end = order.index(axis)
        while end < len(order) and order[end] == wanted[place + end - start]:
            end += 1
        if start > place:
            runs = [order[:place], order[place:start], order[start:end], order[end:]]
            x = b.transpose(_view(b, x, _merged(sizes, runs)), [0, 2, 1, 3])
            order = runs[0] + runs[2] + runs[1] + runs[3]
    return x


def _runs(sizes: Sequence[int], kinds: Sequence[Hashable]) -> list[list[int]]:
    axes = [axis for axis, size in enumerate(sizes) if size != 1] or [0]
    groups = [list(group) for _, group in itertools.groupby(axes, kinds.__getitem__)]
    if len(groups) > MERGED_RANK:
        raise Declined("too few of its neighbouring axes are treated alike")
    return groups


def _merged(sizes: Sequence[int], groups: Sequence[Sequence[int]]) -> list[int]:
    return [math.prod(sizes[axis] for axis in group) for group in groups]


def _around(sizes: Sequence[int], axis: int) -> list[int]:
    return [math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])]


def _view(b: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    while x.producer and x.producer.op in ("Reshape", "Squeeze", "Unsqueeze"):
        x = x.producer.inputs[0]
    return b.reshape(x, shape) if x.value is None else b.constant(x.value.reshape(shape))
