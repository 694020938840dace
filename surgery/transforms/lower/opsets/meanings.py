"""Ops whose meaning or defaults differ between opsets.

A converter edits the node in place or gives stand-ins for its outputs. The builder is already in
the new opset. What is left over is respelt, and decomposed if it still does not fit.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Dim, Node, Shape, is_float
from surgery.core.graph.ops import RECURRENT_LAYERS, REDUCE_OPS, RESIZES, SOFTMAXES
from surgery.core.graph.randomness import is_random
from surgery.core.values.conditions import NOT_EMPTY, NOT_NAN
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import (
    as_type,
    length,
    reshape_exactly,
    variant,
)
from surgery.rewrite.known import dtype_of, from_front, is_used, rank_of, setting
from surgery.rewrite.retyping import compute_in
from surgery.transforms.lower.decompositions.movement import split_sizes
from surgery.transforms.lower.fixed_indices import SliceToGather
from surgery.transforms.lower.flatten_softmax import SINGLE_AXIS_SINCE, on_rows, softmax_axes
from surgery.transforms.lower.opsets.resize import convert_resize
from surgery.transforms.lower.opsets.spelling import NEGATIVE_AXES_SINCE, set_input
from surgery.transforms.lower.windows import PlainPooling

Converter: TypeAlias = Callable[[Node, Builder, int], Results | None]

CONVERTERS: dict[str, Converter] = dict.fromkeys(RESIZES, convert_resize)
GRID_SAMPLE_MODES = {"linear": "bilinear", "cubic": "bicubic"}
END_OF_AXIS = 2**31 - 1


def converts(*ops: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return register


def _crosses(b: Builder, old: int, version: int) -> bool:
    return (old < version) != (b.program.opset < version)


@converts(*SOFTMAXES)
def softmax(node: Node, b: Builder, old: int) -> Results | None:
    x = node.inputs[0]
    stated = node.attrs.get("axis", -1 if old >= SINGLE_AXIS_SINCE else 1)
    if not _crosses(b, old, SINGLE_AXIS_SINCE):
        return None
    if stated == -1 or from_front(stated, x) == rank_of(x) - 1:
        node.attrs["axis"] = stated
        return None
    axes = softmax_axes(node, old)
    if old < SINGLE_AXIS_SINCE:
        return on_rows(node, b, axes)
    swap = list(range(rank_of(x)))
    swap[axes[0]], swap[-1] = swap[-1], axes[0]
    return b.transpose(b.op(node.op, b.transpose(x, swap), axis=len(swap) - 1), swap)


@converts(*REDUCE_OPS)
def reduction(node: Node, b: Builder, old: int) -> Results | None:
    if not node.attrs.get("noop_with_empty_axes") or not b.has_attribute(node.op, "axes"):
        return None
    del node.attrs["noop_with_empty_axes"]
    if setting(node, 1, "axes"):
        return None
    return b.reduce(node.op, b.unsqueeze(node.inputs[0], [0]), [0], keepdims=False)


@converts("Split")
def split(node: Node, b: Builder, old: int) -> None:
    if b.has_attribute("Split", "num_outputs"):
        if not node.input(1) and "split" not in node.attrs:
            node.attrs["num_outputs"] = len(node.outputs)
    elif "num_outputs" in node.attrs:
        node.attrs["split"] = split_sizes(node)
        del node.attrs["num_outputs"]


@converts("Slice")
def strided_slice(node: Node, b: Builder, old: int) -> Results | None:
    if not b.has_attribute("Slice", "starts") or not node.input(4):
        return None
    gathered = SliceToGather().rewrite(node, b)
    set_input(node, 4, None)
    return gathered


@converts("Shape")
def part_of_shape(node: Node, b: Builder, old: int) -> Results | None:
    start, end = node.attrs.get("start", 0), node.attrs.get("end", END_OF_AXIS)
    if b.has_attribute("Shape", "start") or (start, end) == (0, END_OF_AXIS):
        return None
    return b.slice(b.op("Shape", node.inputs[0]), 0, start, end)


@converts("Reshape")
def reshape(node: Node, b: Builder, old: int) -> Results | None:
    if not node.attrs.get("allowzero") or b.has_attribute("Reshape", "allowzero"):
        return None
    x, shape = node.inputs
    wanted = b.program.inference.entries(shape)
    if wanted is None:
        b.assume(x, NOT_EMPTY)
    elif _may_miscopy(wanted, x.shape or ()) and not x.size:
        return reshape_exactly(b, x, shape)
    del node.attrs["allowzero"]
    return None


def _may_miscopy(wanted: Sequence[Dim | None], given: Shape) -> bool:
    """Without `allowzero`, a size of 0 stands for the input's size on the same axis."""
    kept = dict(enumerate(given))
    may_be_zero = [axis for axis, dim in enumerate(wanted) if not (isinstance(dim, int) and dim)]
    is_inferred = -1 in wanted  # ONNX forbids a 0 beside it
    return not is_inferred and any(
        wanted[axis] is None or wanted[axis] != kept.get(axis) for axis in may_be_zero
    )


@converts("Gather")
def gather(node: Node, b: Builder, old: int) -> None:
    x, indices = node.inputs[0], node.inputs[1].value
    if b.program.opset < NEGATIVE_AXES_SINCE and indices is not None and np.any(indices < 0):
        size = b.cast(length(b, x, node.attrs.get("axis", 0)), indices.dtype)
        offsets = b.op("Mul", size, np.asarray(indices < 0, indices.dtype))
        wrapped = b.op("Add", offsets, indices)
        node.inputs[1] = wrapped if wrapped.value is None else b.constant(wrapped.value)


@converts("Gemm")
def gemm(node: Node, b: Builder, old: int) -> None:
    if b.program.opset < 11 and not node.input(2):
        width = (node.outputs[0].shape or (1,))[-1]
        zeros = np.zeros(width if isinstance(width, int) else 1)
        set_input(node, 2, b.constant(zeros, dtype_of(node.inputs[0]), "bias"))


@converts("Pow")
def power(node: Node, b: Builder, old: int) -> Results | None:
    base, exponent = node.inputs
    if b.program.opset < 12 and base.dtype != exponent.dtype:
        if not is_float(base.dtype):
            return compute_in(b, node, np.dtype(np.float64))
        node.inputs[1] = as_type(b, exponent, dtype_of(base))
    return None


@converts("Mod")
def modulo(node: Node, b: Builder, old: int) -> None:
    if is_float(node.inputs[0].dtype) and not node.attrs.get("fmod") and b.program.opset < 28:
        raise Declined("floats need fmod=1 before opset 28")


@converts("Clip")
def crossed_limits(node: Node, b: Builder, old: int) -> None:
    low, high = node.operand(1, "min"), node.operand(2, "max")
    if b.has_attribute("Clip", "min") and None not in (low, high) and low > high:
        raise Declined("its min is above its max")


@converts("Pad")
def padding(node: Node, b: Builder, old: int) -> None:
    if node.attrs.get("mode") == "wrap" and b.program.opset < 19:
        raise Declined("its mode, wrap, came in opset 19")
    if node.input(3) and b.program.opset < 18:
        pads = np.zeros((2, rank_of(node.inputs[0])), np.int64)
        pads[:, setting(node, 3, "axes")] = np.reshape(setting(node, 1, "pads"), (2, -1))
        node.inputs[1] = b.constant(pads.ravel(), name="pads")
        set_input(node, 3, None)


@converts("AveragePool", "MaxPool")
def pool(node: Node, b: Builder, old: int) -> Results | None:
    used = ["ceil_mode"] if node.attrs.get("ceil_mode") else []
    if set(node.attrs.get("dilations", ())) - {1}:
        used.append("dilations")
    lost = not all(b.has_attribute(node.op, name) for name in used)
    return PlainPooling().rewrite(node, b) if lost else None


@converts("TopK")
def top_k(node: Node, b: Builder, old: int) -> Results | None:
    if b.has_attribute("TopK", "largest"):
        return None
    node.attrs.pop("sorted", None)
    if node.attrs.pop("largest", 1):
        return None
    if not is_float(node.inputs[0].dtype):
        raise Declined("before opset 11 it takes floats alone")
    b.assume(node.inputs[0], NOT_NAN)
    x, axis = b.op("Neg", node.inputs[0]), from_front(node.attrs.get("axis", -1), node.inputs[0])
    if b.has_attribute("TopK", "k"):
        top = b.node("TopK", x, outputs=2, axis=axis, k=setting(node, 1, "k")[0])
    else:
        top = b.node("TopK", x, node.inputs[1], outputs=2, axis=axis)
    return [b.op("Neg", top.outputs[0]), top.outputs[1]]


@converts("Dropout")
def dropout(node: Node, b: Builder, old: int) -> Results | None:
    if _crosses(b, old, 10) and is_used(node, 1, b.program):
        raise Declined("its mask is used, and changed type in opset 10")
    if is_random(node) or is_used(node, 1, b.program) or min(b.program.opset, old) >= 12:
        return None
    return node.inputs[0]


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(node: Node, b: Builder, old: int) -> None:
    if node.attrs.get("reduction") in ("max", "min") and b.program.opset < 18:
        raise Declined(f"its reduction, {node.attrs['reduction']}, came in opset 18")
    if node.op != "ScatterND":
        if node.attrs.get("reduction") == "none":
            del node.attrs["reduction"]
        node.op = "Scatter" if b.program.opset < 11 else "ScatterElements"


@converts("DequantizeLinear", "QuantizeLinear")
def quantisation(node: Node, b: Builder, old: int) -> None:
    if not b.has_attribute(node.op, "axis"):
        if node.inputs[1].size != 1:
            raise Declined("it has a scale for each channel, which came in opset 13")
        node.attrs.pop("axis", None)


@converts("GroupNormalization")
def group_norm(node: Node, b: Builder, old: int) -> None:
    if _crosses(b, old, 21):
        raise Declined("its scale changed meaning in opset 21")


@converts("GridSample")
def grid_sample(node: Node, b: Builder, old: int) -> None:
    if b.program.opset < 20 and node.inputs[0].rank != 4:
        raise Declined("before opset 20 it samples images alone")
    if mode := node.attrs.get("mode", "").removeprefix("bi"):
        node.attrs["mode"] = GRID_SAMPLE_MODES.get(mode, mode) if b.program.opset < 20 else mode


@converts("RoiAlign")
def roi_align(node: Node, b: Builder, old: int) -> None:
    name, older = "coordinate_transformation_mode", "output_half_pixel"
    if old < 16 <= b.program.opset:
        node.attrs[name] = older
    elif b.program.opset < 16 <= old and node.attrs.pop(name, None) != older:
        raise Declined("its half_pixel coordinates came in opset 16")


@converts("DFT")
def fourier_transform(node: Node, b: Builder, old: int) -> None:
    if _crosses(b, old, 20) and not node.input(2):
        node.attrs.setdefault("axis", 1 if old < 20 else -2)


@converts(*RECURRENT_LAYERS)
def recurrent(node: Node, b: Builder, old: int) -> Results | None:
    if not node.attrs.get("layout") or b.has_attribute(node.op, "layout"):
        return None
    batch_first = (0, 5, 6)  # the sequence and the initial states
    inputs = [
        b.transpose(tensor, [1, 0, 2]) if tensor.name and index in batch_first else tensor
        for index, tensor in enumerate(node.inputs)
    ]
    y, *states = variant(b, node, *inputs, layout=None)
    return [b.transpose(y, [2, 0, 1, 3]), *(b.transpose(state, [1, 0, 2]) for state in states)]


@converts("If")
def branches(node: Node, b: Builder, old: int) -> None:
    if b.program.opset < 11 <= old:
        for first, second in zip(*(body.outputs for body in node.bodies), strict=True):
            dims = zip(first.shape or (), second.shape or (), strict=False)
            sizes_differ = any(m != n for m, n in dims if isinstance(m, int) and isinstance(n, int))
            if sizes_differ or len({first.rank, second.rank} - {None}) > 1:
                help = "settle its condition with pin_inputs, fix_shapes and fold_constants"
                raise Declined("its branches give different shapes, which came in opset 11", help)


@converts("Scan")
def scan(node: Node, b: Builder, old: int) -> None:
    if old < 9:
        raise Declined("opset 8's Scan has a batch axis that later ones lack")
