"""What the quantiser is given, and what it gives, changed so that less is lost.

None of it adds a layer on the device. This runs in the TFLite process.
"""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from surgery.core.graph import Array
from surgery.emit.tflite.integers.probing import Calls, find_extremes, run_calls
from surgery.tflite.flatbuffer import WEIGHTED_OPS, Flatbuffer, schema

MOST_LAYERS, MOST_WEIGHT_BYTES = 64, 2**23  # beyond these it takes minutes
LARGEST_LEVEL = 127
MOST_GAIN = 4  # a channel that is quiet in the samples may be loud on other inputs
LONGEST_ROW, MOST_PLACES = 1200, 256  # weights of one output; windows read from one example
DAMPING = 0.01
FEWEST_ACTIVE = 4  # values, below which a channel's mean error says little
WORK_FOR_A_MEAN = 1000  # multiply-adds a pooled value, at which MEAN's slow kernel goes unnoticed


def own_layers(file: Flatbuffer) -> list[Any]:
    """Those whose weights no other has, as a change to one copy would store them twice."""
    ops = [op for op in file.graph.operators if file.kind(op) in WEIGHTED_OPS]
    fixed = [op for op in ops if len(op.inputs) == 3 and all(map(file.is_constant, op.inputs[1:]))]
    weights = [file.value(op.inputs[1]).tobytes() for op in fixed]
    copies, readers = Counter(weights), file.readers()
    layers = [
        op
        for op, data in zip(fixed, weights, strict=True)
        if copies[data] == 1 and len(readers[op.inputs[2]]) == 1
    ]
    is_small = len(layers) <= MOST_LAYERS and sum(map(len, copies)) <= MOST_WEIGHT_BYTES
    return layers if is_small else []


def pool_by_mean(file: Flatbuffer) -> None:
    """AVERAGE_POOL_2D rounds its small results as coarsely as its input. MEAN has its own scale."""
    types, ops = schema(), file.graph.operators
    work = sum(_multiply_adds(file, op) for op in ops if file.kind(op) in WEIGHTED_OPS)
    for op in (op for op in ops if file.kind(op) == "AVERAGE_POOL_2D"):
        shape, options = file.shape(op.inputs[0]), op.builtinOptions
        is_global = (options.filterHeight, options.filterWidth) == shape[1:3]
        is_plain = file.shape(op.outputs[0])[1:3] == (1, 1) and not options.fusedActivationFunction
        if is_global and is_plain and work >= WORK_FOR_A_MEAN * math.prod(shape):
            op.opcodeIndex = file.code_of("MEAN")
            op.builtinOptionsType = types.BuiltinOptions.ReducerOptions
            op.builtinOptions = types.ReducerOptionsT(keepDims=True)
            op.inputs.append(len(file.graph.tensors))
            name = f"{file.name(op.outputs[0])}_axes".encode()
            file.graph.tensors.append(types.TensorT([2], types.TensorType.INT32, name=name))
            file.set_value(op.inputs[1], np.array([1, 2]))


def _multiply_adds(file: Flatbuffer, op: Any) -> int:
    places = math.prod(file.shape(op.outputs[0])[:-1])
    return places * math.prod(file.shape(op.inputs[1]))


def equalise(file: Flatbuffer, layers: list[Any], calls: Calls) -> None:
    """A tensor has one scale, so its quiet channels are made louder, and its reader undoes that."""
    extremes, readers = find_extremes(file, calls), file.readers()
    linear = (schema().ActivationFunctionType.NONE, schema().ActivationFunctionType.RELU)
    for op in layers:
        reader, channels = _sole_reader(file, op, readers), extremes[op.outputs[0]]
        sizes = np.maximum(channels.high, -channels.low)
        if reader not in layers or op.builtinOptions.fusedActivationFunction not in linear:
            continue
        later = file.value(reader.inputs[1])
        if later.shape[-1] != len(sizes) or not sizes.any():
            continue
        gains = 1 / np.maximum(sizes / sizes.max(), 1 / MOST_GAIN)
        if file.kind(reader) != "DEPTHWISE_CONV_2D":
            gains = _shared_with_weights(gains, later)
        weights, bias = map(file.value, op.inputs[1:])
        by_channel = gains if file.kind(op) == "DEPTHWISE_CONV_2D" else _as_rows(gains, weights)
        file.set_value(op.inputs[1], weights * by_channel)
        file.set_value(op.inputs[2], bias * gains)
        file.set_value(reader.inputs[1], later / gains)


def _sole_reader(file: Flatbuffer, op: Any, readers: dict[int, list[Any]]) -> Any:
    """Through ops that leave each channel to itself."""
    channels = file.shape(op.outputs[0])[-1]
    while len(readers[op.outputs[0]]) == 1 and file.shape(op.outputs[0])[-1:] == (channels,):
        (op,) = readers[op.outputs[0]]
        if op is None or file.kind(op) in WEIGHTED_OPS:
            return op
        is_clipped = getattr(op.builtinOptions, "fusedActivationFunction", 0)
        if file.kind(op) not in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESHAPE") or is_clipped:
            break
    return None


def _shared_with_weights(gains: Array, weights: Array) -> Array:
    """What a channel gains, the weights that read it lose, so the two meet half way."""
    sizes = np.abs(weights).reshape(len(weights), -1, len(gains)).max(1)
    shares = sizes / np.maximum(sizes.max(1, keepdims=True), np.finfo(np.float32).tiny)
    columns = np.maximum(np.sqrt(np.square(shares).mean(0)), 1e-3)
    wanted = np.sqrt(columns * gains)
    return np.asarray(wanted / (wanted / gains).max())


def _as_rows(values: Array, weights: Array) -> Array:
    return values.reshape(-1, *[1] * (weights.ndim - 1))


def round_weights(file: Flatbuffer, layers: list[Any], calls: Calls, *, dense_rows: bool) -> None:
    """Put weights on the quantiser's grid so that their errors cancel on real inputs, as GPTQ does.

    `dense_rows` tells whether FULLY_CONNECTED gets a scale for each row.
    """
    chosen = [op for op in layers if _reads_every_channel(file, op)]
    moments = [np.zeros((math.prod(file.shape(op.inputs[1])[1:]),) * 2) for op in chosen]
    for read in run_calls(file, calls):
        for op, moment in zip(chosen, moments, strict=True):
            rows = _windows(file, op, read(op.inputs[0]))
            moment += rows.T @ rows
    for op, moment in zip(chosen, moments, strict=True):
        if moment.any() and np.isfinite(moment).all():
            weights = file.value(op.inputs[1])
            by_row = dense_rows or file.kind(op) == "CONV_2D"
            rounded = _rounded(weights.reshape(len(weights), -1), moment, by_row)
            file.set_value(op.inputs[1], rounded)


def _reads_every_channel(file: Flatbuffer, op: Any) -> bool:
    source, weights = map(file.shape, op.inputs[:2])
    is_short = math.prod(weights[1:]) <= LONGEST_ROW
    return file.kind(op) != "DEPTHWISE_CONV_2D" and source[-1] == weights[-1] and is_short


def _windows(file: Flatbuffer, op: Any, x: Array) -> Array:
    """What single outputs read, a row each."""
    shape = file.shape(op.inputs[1])
    if file.kind(op) == "CONV_2D":
        gaps = op.builtinOptions.dilationHFactor, op.builtinOptions.dilationWFactor
        spans = [(size - 1) * gap + 1 for size, gap in zip(shape[1:3], gaps, strict=True)]
        if op.builtinOptions.padding == schema().Padding.SAME:
            x = np.pad(x, [(0, 0), *(((span - 1) // 2, span // 2) for span in spans), (0, 0)])
        x = sliding_window_view(x, tuple(spans), (1, 2))[..., :: gaps[0], :: gaps[1]]
        count = math.prod(x.shape[:3])
        places = np.linspace(0, count - 1, min(count, MOST_PLACES)).astype(int)
        x = np.moveaxis(x[np.unravel_index(places, x.shape[:3])], 1, -1)
    return x.reshape(-1, math.prod(shape[1:])).astype(float)


def _rounded(weights: Array, moment: Array, by_row: bool) -> Array:
    """A column at a time. The largest weights stay, as the quantiser takes its scales from them."""
    damped = moment + np.eye(len(moment)) * moment.diagonal().mean() * DAMPING
    spread = np.linalg.cholesky(np.linalg.inv(damped)).T
    largest = np.abs(weights).max(1 if by_row else None, keepdims=True)
    steps = np.where(largest > 0, largest / LARGEST_LEVEL, 1)[:, 0]
    stays, result = np.abs(weights) == largest, weights.astype(float)
    for column, shares in enumerate(spread):
        levels = np.clip(np.rint(result[:, column] / steps), -LARGEST_LEVEL, LARGEST_LEVEL)
        rounded = np.where(stays[:, column], weights[:, column], levels * steps)
        error = (result[:, column] - rounded) / shares[column]
        result[:, column:] -= np.outer(error, shares[column:])
    return result


def correct_biases(exact: Flatbuffer, layers: list[Any], rounded: Flatbuffer, calls: Calls) -> None:
    """Take each channel's mean error off its bias, from the first layer to the last."""
    twins = {rounded.name(op.outputs[0]): op for op in rounded.graph.operators}
    for layer in layers:
        op = twins.get(exact.name(layer.outputs[0]))
        scales = rounded.scales(op.inputs[2]) if op else None
        if op is None or scales is None:
            continue
        errors, active = 0, FEWEST_ACTIVE
        for one, other in zip(run_calls(exact, calls), run_calls(rounded, calls), strict=True):
            wanted, found = one(layer.outputs[0]), other(op.outputs[0])
            places = tuple(range(wanted.ndim - 1))
            errors += (wanted - found).sum(places)
            active += ((wanted != 0) | (found != 0)).sum(places)  # a Relu hides the others
        bias = rounded.value(op.inputs[2]) + np.rint(errors / active / scales[0].astype(float))
        if (np.abs(bias) < np.iinfo(np.int32).max).all():
            rounded.set_value(op.inputs[2], bias)
