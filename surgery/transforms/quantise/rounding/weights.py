"""Weights as symmetric int8 behind a DequantizeLinear, with a scale for each output channel."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array, Constant, Node, Tensor, redirect
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS, RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.rewrite import Builder

PER_CHANNEL_SINCE = 13
LARGEST_LEVEL = 127
# Below these, the scales and the code that applies them cost more than is saved.
FEWEST_VALUES, FEWEST_IN_A_CHANNEL = 256, 4


def quantise_weights(program: Program) -> bool:
    """Tell whether there were any."""
    program.inline_functions()
    layers = program.nodes(*PRODUCTS, *CONVOLUTIONS, *RECURRENT_LAYERS)
    read = dict.fromkeys(t for layer in layers for t in layer.inputs if isinstance(t, Constant))
    axes = {weights: axis for weights in read if (axis := _agreed_axis(weights)) is not None}
    if not axes:
        program.notes.append("quantise found no large float32 weights, and changed nothing")
        return False
    if program.opset < PER_CHANNEL_SINCE:
        raise SurgeryError(
            f"a scale for each channel needs opset {PER_CHANNEL_SINCE}, not {program.opset}",
            f"put set_opset: {{version: {PER_CHANNEL_SINCE}}} before this step",
        )
    before = sum(weights.nbytes for weights in axes)
    after = sum(_store(weights, axis, program) for weights, axis in axes.items())
    program.notes.append(f"{before:,} bytes of weights became {after:,} as int8")
    return True


def _agreed_axis(weights: Constant) -> int | None:
    """Any other reader would keep the floats in the file as well."""
    size = weights.size or 0
    if weights.dtype != np.float32 or len(weights.shape) < 2 or size < FEWEST_VALUES:
        return None
    axis, *others = {
        _output_axis(node, index)
        for node in weights.consumers
        for index, tensor in enumerate(node.inputs)
        if tensor is weights
    }
    if axis is None or others or size < FEWEST_IN_A_CHANNEL * weights.shape[axis]:
        return None
    return axis if np.isfinite(weights.value).all() else None


def _output_axis(layer: Node, index: int) -> int | None:
    shape = layer.inputs[index].shape or ()
    match layer.full_op, index:
        case "Gemm", 0:
            return 1 if layer.attrs.get("transA") else 0
        case "Gemm", 1:
            return 0 if layer.attrs.get("transB") else 1
        case "MatMul", _:
            return len(shape) - 2 + index
        case "Conv", 1:
            return 0
        case "ConvTranspose", 1:
            is_depthwise = shape[:2] == (layer.attrs.get("group", 1), 1)
            return 0 if is_depthwise else 1
        case "LSTM" | "GRU" | "RNN", 1 | 2:
            return 1
    return None


def _store(weights: Constant, axis: int, program: Program) -> int:
    """Give the bytes that it takes now."""
    values, b = weights.value, Builder(program, weights.name)
    has_two_directions = weights.consumers[0].op in RECURRENT_LAYERS and len(values) > 1
    if has_two_directions:
        values, axis = values.reshape(-1, values.shape[-1]), 0
    levels, scales = _rounded(values, axis)
    stored = b.constant(levels, name="int8"), b.constant(scales, name="scales")
    floats: Tensor = b.op("DequantizeLinear", *stored, axis=axis)
    redirect(weights, b.reshape(floats, weights.shape))
    return levels.nbytes + scales.nbytes


def _rounded(values: Array, axis: int) -> tuple[Array, Array]:
    others = tuple(other for other in range(values.ndim) if other != axis)
    scales = np.abs(values).max(others, keepdims=True) / np.float32(LARGEST_LEVEL)
    scales = np.where(scales >= np.finfo(np.float32).tiny, scales, np.float32(1))
    return np.rint(values / scales).astype(np.int8), scales.ravel()
