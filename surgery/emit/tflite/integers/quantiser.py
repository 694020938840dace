"""The call to ai-edge-quantizer. This runs in the TFLite process."""

import importlib.util
import sys
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.contract.emitters import Integers
from surgery.emit.tflite.integers import refining
from surgery.emit.tflite.integers.probing import Calls, activations, find_extremes, run_calls
from surgery.emit.tflite.integers.recorded import Recorded, match_recorded
from surgery.emit.tflite.trimming import repaired, sign
from surgery.tflite.contents import layer_of
from surgery.tflite.flatbuffer import Flatbuffer
from surgery.tflite.labels import Labels

# Those that the quantiser converts and TFLite Micro then runs. Any other op stays float.
_BOTH = """ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D CONV_2D_TRANSPOSE
    DEPTHWISE_CONV_2D FULLY_CONNECTED INPUT LOGISTIC MAX_POOL_2D MEAN MUL OUTPUT PAD RELU RESHAPE
    RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX SPLIT STRIDED_SLICE SUB SUM TANH TRANSPOSE"""
_INT8_ONLY = "GATHER GATHER_ND HARD_SWISH MIRROR_PAD RESIZE_BILINEAR SPACE_TO_DEPTH"
INTEGER_OPS = {"int8": _BOTH.split() + _INT8_ONLY.split(), "int16": _BOTH.split()}
MOST_CALLS_TO_REFINE = 128
MOST_TENSORS_READ = 500_000  # over all calls


@dataclass(frozen=True)
class Request:
    source: Path  # as onnx2tf wrote it
    output_count: int
    labels: Labels
    integers: Integers
    calls: Calls
    recorded: Sequence[Recorded] = ()  # what the ONNX file's own quantiser chose, on the first call


def quantise(request: Request, path: Path) -> str:
    """Write the file, and name the layer that loses most."""
    exact = repaired(request.source, len(request.calls[0]), range(request.output_count))
    _prepare_names(exact)
    calls = _spaced(request.calls, MOST_TENSORS_READ // len(exact.graph.tensors))
    few, is_int8 = _spaced(calls, MOST_CALLS_TO_REFINE), request.integers == "int8"
    layers = [] if request.recorded else refining.own_layers(exact)
    if layers and is_int8:
        refining.equalise(exact, layers, calls)
        refining.pool_by_mean(exact)
    ranges = {i: (c.low.min(), c.high.max()) for i, c in find_extremes(exact, calls).items()}
    ranges |= match_recorded(exact, request.calls[0], request.recorded)
    on_grid = Flatbuffer(exact.to_bytes())
    if layers:
        refining.round_weights(on_grid, refining.own_layers(on_grid), few, dense_rows=is_int8)
    path.write_bytes(_run_quantiser(on_grid, ranges, request.integers))
    rounded = Flatbuffer.read(path)
    refining.correct_biases(exact, layers, rounded, few)
    path.write_bytes(rounded.to_bytes())
    return _worst_layer(exact, rounded, few, request.labels)


def _spaced(calls: Calls, most: int) -> Calls:
    places = np.linspace(0, len(calls) - 1, min(len(calls), max(most, 2)))
    return [calls[int(place)] for place in places]


def _prepare_names(file: Flatbuffer) -> None:
    """The quantiser tells tensors by name, reads the signature, and refuses shared buffers."""
    for index, tensor in enumerate(file.graph.tensors):
        tensor.name = f"{file.name(index)}#{index}".encode()
        if file.is_constant(index):
            file.set_value(index, file.value(index))
    sides = {"inputs": file.graph.inputs, "outputs": file.graph.outputs}
    sign(file, {side: [f"{side}{at}" for at in range(len(ports))] for side, ports in sides.items()})


def _run_quantiser(
    file: Flatbuffer, ranges: Mapping[int, tuple[Any, Any]], integers: Integers
) -> bytes:
    if "scipy" not in sys.modules and not importlib.util.find_spec("scipy"):
        # It imports all 100 MB of that for one algorithm, which is not used here.
        sys.modules["scipy"] = sys.modules["scipy.linalg"] = types.ModuleType("scipy")
    from ai_edge_quantizer import Quantizer, qtyping

    quantizer = Quantizer(bytearray(file.to_bytes()))
    for op in INTEGER_OPS[integers]:
        # CMSIS-NN refuses a dense layer of int16 that has a scale for each row.
        has_one_scale = (integers, op) == ("int16", "FULLY_CONNECTED")
        scales = qtyping.QuantGranularity["TENSORWISE" if has_one_scale else "CHANNELWISE"]
        bits = np.iinfo(integers).bits
        quantizer.add_static_config(".*", qtyping.TFLOperationName(op), bits, 8, scales)
    extremes = {
        file.name(index): {
            key: np.full([1] * len(file.shape(index)), end, np.float32)
            for key, end in zip(("min", "max"), ends if any(ends) else (0, 1), strict=True)
        }
        for index, ends in ranges.items()
    }
    result = quantizer.quantize(extremes, enable_progress_bar=False, enable_progress_report=False)
    return bytes(result.quantized_model)


def _worst_layer(exact: Flatbuffer, rounded: Flatbuffer, calls: Calls, labels: Labels) -> str:
    """The one across which the error grows most, as a share of the values."""
    errors = _relative_errors(exact, rounded, calls)
    fed = {i: labels.readable(exact.name(i).rpartition("#")[0]) for i in exact.graph.inputs}
    steps = [(f'the input "{name}"', 0.0, errors[i]) for i, name in fed.items() if i in errors]
    for op in exact.graph.operators:
        # A Softmax only magnifies what came before it.
        if op.outputs[0] in errors and exact.kind(op) != "SOFTMAX":
            before = max(errors.get(index, 0.0) for index in op.inputs)
            steps.append((layer_of(exact, op, labels), before, errors[op.outputs[0]]))
    if not steps:
        return ""
    layer, before, after = max(steps, key=lambda step: step[2] - step[1])
    return f"{layer}, where the error goes from {before:.1%} to {after:.1%} of the values"


def _relative_errors(exact: Flatbuffer, rounded: Flatbuffer, calls: Calls) -> dict[int, float]:
    places = {rounded.name(index): index for index in range(len(rounded.graph.tensors))}
    twins = {i: places[exact.name(i)] for i in activations(exact) if exact.name(i) in places}
    squares = {index: np.zeros(2) for index in twins}
    for one, other in zip(run_calls(exact, calls), run_calls(rounded, calls), strict=True):
        for index, twin in twins.items():
            value = one(index).astype(float)
            squares[index] += np.square(value - other(twin)).sum(), np.square(value).sum()
    usable = {index: sums for index, sums in squares.items() if 0 < sums[1] < np.inf}
    return {index: float(np.sqrt(error / size)) for index, (error, size) in usable.items()}
