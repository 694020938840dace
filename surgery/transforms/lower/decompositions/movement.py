"""Ops that copy, repeat and rearrange."""

import itertools
import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.rewrite import Builder, Declined, Results, known
from surgery.rewrite.blocks import (
    indicator,
    length,
    reshape_to,
    shift,
    take,
)
from surgery.transforms.lower.decompositions.table import decomposition

MOST_COPIES_JOINED = 8


@decomposition("Identity")
def identity(node: Node, b: Builder) -> Tensor:
    return node.inputs[0]


@decomposition("Flatten", "Squeeze", "Unsqueeze")
def as_reshape(node: Node, b: Builder) -> Tensor:
    return reshape_to(b, node.inputs[0], known.shape_of(node.outputs[0]))


@decomposition("Split")
def split(node: Node, b: Builder) -> Results:
    x = node.inputs[0]
    axis = known.from_front(node.attrs.get("axis", 0), x)
    bounds = itertools.pairwise([0, *itertools.accumulate(split_sizes(node))])
    return [b.slice(x, axis, start, end) for start, end in bounds]


@decomposition("Split")
def split_free_axis(node: Node, b: Builder) -> Results:
    x, count = node.inputs[0], len(node.outputs)
    axis = known.from_front(node.attrs.get("axis", 0), x)
    if b.has_attribute("Slice", "starts"):
        raise Declined("this opset's Slice takes no computed bounds")
    if given := node.input(1):
        sizes = [take(b, given, 0, [index]) for index in range(count)]
    else:
        rounded_up = b.op("Div", shift(b, length(b, x, axis), count - 1), count)
        sizes = [b.reshape(rounded_up, [1])] * count
    ends = itertools.accumulate(sizes, lambda end, size: b.op("Add", end, size))
    bounds: list[Tensor] = [b.constant([0], np.int64), *ends]
    return [b.op("Slice", x, start, end, [axis]) for start, end in itertools.pairwise(bounds)]


def split_sizes(node: Node) -> list[int]:
    """Without stated sizes the parts are equal, but for a smaller last one."""
    if stated := known.setting(node, 1, "split"):
        return stated
    total, count = known.size_of(node.inputs[0], node.attrs.get("axis", 0)), len(node.outputs)
    each = math.ceil(total / count)
    return [max(min(each, total - index * each), 0) for index in range(count)]


@decomposition("Tile")
def tile(node: Node, b: Builder) -> Tensor:
    x = node.inputs[0]
    for axis, count in enumerate(known.value_of(node.inputs[1]).tolist()):
        few = count <= MOST_COPIES_JOINED or isinstance(known.shape_of(x)[axis], str)
        if count and few:
            x = b.concat([x] * count, axis)
        else:
            x = take(b, x, axis, np.tile(np.arange(known.size_of(x, axis)), count))
    return x


@decomposition("Expand")
def expand_as_tile(node: Node, b: Builder) -> Tensor:
    x, wanted = node.inputs[0], known.value_of(node.inputs[1]).tolist()
    if len(wanted) > known.rank_of(x):
        x = b.unsqueeze(x, range(len(wanted) - known.rank_of(x)))
    wanted = [1] * (known.rank_of(x) - len(wanted)) + wanted
    repeats = [n if n != 1 and known.size_of(x, axis) == 1 else 1 for axis, n in enumerate(wanted)]
    return x if set(repeats) <= {1} else b.op("Tile", x, repeats)


@decomposition("Expand")
def expand_by_broadcasting(node: Node, b: Builder) -> Tensor:
    x, shape = node.inputs
    ones = b.op("ConstantOfShape", shape, value=np.ones(1, known.dtype_of(x)))
    return b.op("And" if known.dtype_of(x).kind == "b" else "Mul", x, ones)


@decomposition("ConstantOfShape")
def constant_of_shape(node: Node, b: Builder) -> Tensor:
    value = node.attrs.get("value", np.zeros(1, np.float32)).reshape(())
    shape = node.inputs[0]
    if shape.value is None:
        return b.op("Expand", value, shape)
    return b.constant(np.full(shape.value, value))


@decomposition("Range")
def fixed_range(node: Node, b: Builder) -> Tensor:
    start, limit, step = (known.value_of(tensor).item() for tensor in node.inputs)
    return b.constant(np.arange(start, limit, step), node.inputs[0].dtype)


@decomposition("Range")
def computed_range(node: Node, b: Builder) -> Tensor:
    """The positions of the nonzero entries in a row of ones count upwards."""
    start, limit, step = node.inputs
    count = b.reshape(b.cast(_steps_in(b, b.op("Sub", limit, start), step), np.int64), [1])
    ones = b.op("ConstantOfShape", count, value=np.ones(1, np.float32))
    counted = b.cast(b.squeeze(b.op("NonZero", ones), [0]), known.dtype_of(start))
    return b.op("Add", b.op("Mul", counted, step), start)


def _steps_in(b: Builder, span: Tensor, step: Tensor) -> Tensor:
    """The quotient rounded up, or 0 if it is negative. onnxruntime divides floats in float64."""
    is_one = step.value is not None and step.value == 1
    if is_float(span.dtype):
        if not is_one:
            span = b.op("Div", b.cast(span, np.float64), b.cast(step, np.float64))
        return b.op("Neg", b.op("Floor", b.op("Neg", b.op("Relu", span))))
    if not is_one:
        span = b.op("Div", b.op("Add", span, b.op("Sub", step, b.op("Sign", step))), step)
    return b.op("Mul", span, indicator(b, "Greater", span, 0))


@decomposition("DepthToSpace")
def depth_to_space_in_default_order(node: Node, b: Builder) -> Tensor:
    (x,), block = node.inputs, node.attrs["blocksize"]
    if node.attrs.get("mode") != "CRD":
        return depth_to_space(node, b)
    return b.op("DepthToSpace", _in_default_order(b, x, block), blocksize=block)


@decomposition("DepthToSpace")
def depth_to_space(node: Node, b: Builder) -> Tensor:
    (x,), block = node.inputs, node.attrs["blocksize"]
    channels, height, width = known.sizes_of(x, 1)
    depth = channels // block**2
    if node.attrs.get("mode") == "CRD":
        x = _in_default_order(b, x, block)
    blocks = b.reshape(x, [0, block, block, depth, height, width])
    return b.reshape(
        b.transpose(blocks, [0, 3, 4, 1, 5, 2]), [0, depth, height * block, width * block]
    )


def _in_default_order(b: Builder, x: Tensor, block: int) -> Tensor:
    return take(b, x, 1, np.arange(known.size_of(x, 1)).reshape(-1, block**2).T.ravel())


@decomposition("SpaceToDepth")
def space_to_depth(node: Node, b: Builder) -> Tensor:
    (x,), block = node.inputs, node.attrs["blocksize"]
    channels, height, width = known.sizes_of(x, 1)
    blocks = b.reshape(x, [0, channels, height // block, block, width // block, block])
    order = [0, 1, 3, 5, 2, 4] if node.attrs.get("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    shape = [0, channels * block**2, height // block, width // block]
    return b.reshape(b.transpose(blocks, order), shape)
