"""Ops whose sizes, windows or outputs are left to a default."""

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder, Results
from surgery.rewrite.blocks import length, variant
from surgery.rewrite.known import rank_of, shape_of, size_of
from surgery.rewrite.windows import Window, refuse_indices
from surgery.transforms.lower.decompositions.products import parse_equation
from surgery.transforms.lower.windows import pool_by_gathering


def all_lstm_outputs(node: Node, b: Builder) -> Results | None:
    if len(node.outputs) == 3 and all(tensor.name for tensor in node.outputs):
        return None
    return b.node("LSTM", *node.inputs, outputs=3, **node.attrs).outputs


def stated_permutation(node: Node, b: Builder) -> Results | None:
    x = node.inputs[0]
    return None if "perm" in node.attrs else b.transpose(x, range(rank_of(x))[::-1])


def full_shape(node: Node, b: Builder) -> Results | None:
    x, shape = node.inputs
    missing = rank_of(x) - size_of(shape, 0)
    if missing <= 0:
        return None
    return b.op("Expand", x, b.concat([b.constant([1] * missing, np.int64), shape], 0))


def no_sizes(node: Node, b: Builder) -> Results | None:
    return b.constant([], np.int64) if ends_before_start(node) else None


def ends_before_start(shape: Node) -> bool:
    axes = range(shape.inputs[0].rank or 0)[shape.attrs.get("start") : shape.attrs.get("end")]
    return axes.stop < axes.start


def broadcast_beforehand(node: Node, b: Builder) -> Results | None:
    operands, terms = list(node.inputs), parse_equation(node)[0]
    full = full_axes(node)
    for index, (x, term) in enumerate(zip(node.inputs, terms, strict=True)):
        short = [size == 1 and label in full for size, label in zip(shape_of(x), term, strict=True)]
        if any(short):
            sizes = [
                b.unsqueeze(length(b, *full[label]), [0]) if grows else b.constant([1], np.int64)
                for label, grows in zip(term, short, strict=True)
            ]
            operands[index] = b.op("Expand", x, b.concat(sizes, 0))
    if operands == list(node.inputs):
        return None
    for x in node.inputs:  # a sum of products may be NaN where a product with a sum is infinite
        b.assume(x, FINITE)
    return variant(b, node, *operands)


def full_axes(einsum: Node) -> dict[str, tuple[Tensor, int]]:
    """For each label, an operand's axis that has it and is not of size 1."""
    return {
        label: (x, axis)
        for x, term in zip(einsum.inputs, parse_equation(einsum)[0], strict=True)
        for axis, label in enumerate(term)
        if shape_of(x)[axis] != 1
    }


def crop_after(node: Node, b: Builder) -> Results | None:
    window = Window.of(node)
    pads, count = window.pads(), len(window.kernel)
    if not any(pads):
        return None
    (y,) = variant(b, node, *node.inputs, pads=None, auto_pad=None, output_shape=None)
    for axis, (start, end) in enumerate(zip(pads[:count], pads[count:], strict=True), start=2):
        if start or end:
            y = b.slice(y, axis, start, -end if end else np.iinfo(np.int32).max)
    return y


def volume_by_gathering(node: Node, b: Builder) -> Results | None:
    """`plain_pooling` comes first for a pool that rounds up or counts its padding."""
    window = Window.of(node)
    is_plain = not node.attrs.get("ceil_mode") and not node.attrs.get("count_include_pad")
    if len(window.kernel) < 3 or not is_plain:
        return None
    refuse_indices(node, b.program)
    b.assume(node.inputs[0], FINITE)  # onnxruntime starts from the lowest finite number
    return pool_by_gathering(b, window, node.inputs[0], window.pads())
