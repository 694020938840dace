"""Normalisation layers, and Softmax."""

from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite import Builder, Declined, Results, blocks
from surgery.rewrite.known import dtype_of, from_front, is_used, rank_of, size_of, value_of
from surgery.transforms.lower.decompositions.table import decomposition
from surgery.transforms.lower.flatten_softmax import softmax_axes

EPSILON = 1e-5


@decomposition("LayerNormalization", "RMSNormalization")
def layer_norm(node: Node, b: Builder) -> Results:
    x = blocks.widened(b, node.inputs[0])
    axes = range(from_front(node.attrs.get("axis", -1), x), rank_of(x))
    mean = b.reduce("ReduceMean", x, axes, keepdims=True) if "Layer" in node.op else None
    centred = x if mean is None else b.op("Sub", x, mean)
    spreads = _root_mean_square(b, centred, axes, node.attrs.get("epsilon", EPSILON))
    y = b.cast(b.op("Div", centred, spreads), dtype_of(node.outputs[0]))
    y = b.op("Mul", y, node.inputs[1])
    if bias := node.input(2):
        y = b.op("Add", y, bias)
    inverse = b.op("Reciprocal", spreads) if is_used(node, 2, b.program) else None
    # The statistics have the type of `stash_type`, which is float32 even for doubles.
    statistics = zip((mean, inverse), node.outputs[1:], strict=False)
    return [
        y,
        *(new and blocks.as_type(b, new, old.dtype or np.float32) for new, old in statistics),
    ]


@decomposition("InstanceNormalization")
def instance_norm(node: Node, b: Builder) -> Tensor:
    x, gain, bias = node.inputs
    return _per_channel(b, _standardised(node, b, x, range(2, rank_of(x))), gain, bias)


@decomposition("GroupNormalization")
def group_norm(node: Node, b: Builder) -> Tensor:
    x, gain, bias = node.inputs
    groups = node.attrs["num_groups"]
    y = _standardised(node, b, b.reshape(x, [0, groups, -1]), [2])
    if gain.shape == (groups,):  # opset 18 scales groups, and later ones channels
        return blocks.reshape_like(b, _per_channel(b, y, gain, bias), x)
    return _per_channel(b, blocks.reshape_like(b, y, x), gain, bias, rank_of(x))


@decomposition("BatchNormalization")
def batch_norm(node: Node, b: Builder) -> Tensor:
    if node.attrs.get("training_mode") or len(node.outputs) > 1:
        raise Declined("it is in training mode", "export the model in evaluation mode")
    x, gain, bias, mean, variance = node.inputs
    epsilon = node.attrs.get("epsilon", EPSILON)
    if any(tensor.value is None for tensor in node.inputs[1:]):
        gain = b.op("Div", gain, b.op("Sqrt", blocks.shift(b, variance, epsilon)))
        return _per_channel(b, x, gain, b.op("Sub", bias, b.op("Mul", mean, gain)))
    factor = value_of(gain) / np.sqrt(value_of(variance).astype(np.float64) + epsilon)
    offset = value_of(bias) - value_of(mean) * factor
    return _per_channel(b, x, b.constant(factor, x.dtype), b.constant(offset, x.dtype))


@decomposition("LpNormalization")
def lp_norm(node: Node, b: Builder) -> Tensor:
    """A norm of 0, which may come of squares that underflow, becomes 1."""
    x = blocks.widened(b, node.inputs[0])
    axis = from_front(node.attrs.get("axis", -1), x)
    norm = b.reduce(f"ReduceL{node.attrs.get('p', 2)}", x, [axis], keepdims=True)
    vanishes = blocks.indicator(b, "Less", norm, np.finfo(dtype_of(x)).tiny)
    divisor = b.op("Max", b.op("Add", norm, vanishes), np.finfo(dtype_of(x)).tiny)
    return b.cast(b.op("Div", x, divisor), dtype_of(node.inputs[0]))


@decomposition("MeanVarianceNormalization")
def mean_variance_norm(node: Node, b: Builder) -> Tensor:
    """ONNX's function adds 1e-9 to the deviation, which onnxruntime does not."""
    x = blocks.widened(b, node.inputs[0])
    axes = [from_front(axis, x) for axis in node.attrs.get("axes", (0, 2, 3))]
    centred = b.op("Sub", x, b.reduce("ReduceMean", x, axes, keepdims=True))
    deviation = _root_mean_square(b, centred, axes, 0)
    return b.cast(b.op("Div", centred, deviation), dtype_of(node.inputs[0]))


@decomposition("LRN")
def local_response_norm(node: Node, b: Builder) -> Tensor:
    (x,), size = node.inputs, node.attrs["size"]
    rank, channels = rank_of(x), size_of(x, 1)
    pads = [0] * (2 * rank)
    pads[1], pads[rank + 1] = (size - 1) // 2, size // 2
    squares = blocks.pad(b, b.op("Mul", x, x), pads)
    window = blocks.chain(b, "Add", [b.slice(squares, 1, i, i + channels) for i in range(size)])
    level = blocks.scale(b, window, node.attrs.get("alpha", 1e-4) / size)
    level = blocks.shift(b, level, node.attrs.get("bias", 1))
    return b.op("Mul", x, b.op("Pow", level, -node.attrs.get("beta", 0.75)))


@decomposition("Softmax", "LogSoftmax")
def softmax(node: Node, b: Builder) -> Tensor:
    (x,), axes = node.inputs, softmax_axes(node, b.program.opset)
    shifted = b.op("Sub", x, b.reduce("ReduceMax", x, axes, keepdims=True))
    powers = b.op("Exp", shifted)
    total = b.reduce("ReduceSum", powers, axes, keepdims=True)
    if node.op == "Softmax":
        return b.op("Div", powers, total)
    return b.op("Sub", shifted, b.op("Log", total))


@decomposition("Hardmax")
def hardmax(node: Node, b: Builder) -> Tensor:
    (x,), (axis, *later) = node.inputs, softmax_axes(node, b.program.opset)
    rows, axis = (b.op("Flatten", x, axis=axis), 1) if later else (x, axis)
    b.assume(x, NOT_NAN)
    best = b.op("ArgMax", rows, axis=axis)
    hot = blocks.indicator(b, "Equal", best, blocks.positions(b, rows, axis), x.dtype)
    return blocks.reshape_like(b, hot, x) if later else hot


def _root_mean_square(b: Builder, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    mean_square = b.reduce("ReduceMean", b.op("Mul", x, x), axes, keepdims=True)
    return b.op("Sqrt", blocks.shift(b, mean_square, epsilon))


def _standardised(node: Node, b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    wide = blocks.widened(b, x)
    centred = b.op("Sub", wide, b.reduce("ReduceMean", wide, axes, keepdims=True))
    spreads = _root_mean_square(b, centred, axes, node.attrs.get("epsilon", EPSILON))
    return b.cast(b.op("Div", centred, spreads), dtype_of(x))


def _per_channel(b: Builder, x: Tensor, gain: Tensor, bias: Tensor, rank: int = 0) -> Tensor:
    rank = rank or rank_of(x)
    scaled = b.op("Mul", x, blocks.spread(b, gain, 1, rank))
    return b.op("Add", scaled, blocks.spread(b, bias, 1, rank))
