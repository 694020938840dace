"""Nodes whose settings or weights are spelt in a way that the importer does not read."""

from collections.abc import Iterator

from surgery.checker.findings import Finding
from surgery.checker.remedies import fold
from surgery.checker.rules.barracuda.model.memory import (
    REDUCTIONS,
    reduced_axes,
    shape_of,
    softmax_axes,
)
from surgery.checker.rules.barracuda.model.reading import Reading
from surgery.checker.rules.barracuda.traps import on, trap
from surgery.core.graph import Node
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.slice_to_gather import SliceToGather

INT32_MAX = 2**31 - 1
# The inputs that an importer reads as it parses, and that nothing computed will do for.
PARSED_INPUTS = {
    "BatchNormalization": (1, 2, 3, 4),
    "Clip": (1, 2),
    "Conv": (1, 2),
    "ConvTranspose": (1, 2),
    "Gemm": (1,),
    "InstanceNormalization": (1, 2),
    "OneHot": (1, 2),
}
PARSED_BY_VERSION: dict[str, dict[str, tuple[int, ...]]] = {
    "1.0": {
        "Expand": (1,),
        "MatMul": (1,),
        "Reshape": (1,),
        "Resize": (1, 2, 3),
        "Slice": (1, 2, 3, 4),
    },
    "1.3": {"Slice": (1, 2, 3, 4)},
    "3.0": {"ReduceSum": (1,)},
}


@trap("barracuda-computed-operand", errors=[r"only constant tensors are supported for `\w+` input"])
def computed_operand(reading: Reading) -> Iterator[Finding]:
    """Weights or a setting come from another node, and the importer needs a constant.

    It either fails, or goes on with a default such as a bias of zeros. From 1.3 on, even an
    Identity or a Cast in front of the constant is too much.
    """
    wanted = PARSED_INPUTS | PARSED_BY_VERSION[reading.version]
    for node in reading.nodes(*wanted):
        for tensor in filter(None, map(node.input, wanted[node.op])):
            if tensor not in reading.parsed and not _is_plain_product(node, reading):
                message = f'needs "{tensor.name}" to be a constant, and it is computed'
                yield Finding(node, message, fold() if tensor in reading.fixed else None)
    for node in reading.nodes("Gather") if reading.legacy else ():
        if node.inputs[0] in reading.fixed:
            yield Finding(node, "looks up computed indices in a constant table")


@trap(
    "barracuda-axes-spelling",
    errors=[r"Couldn't find attribute axes", r"Unsupported default attribute `split`"],
)
def axes_spelling(reading: Reading) -> Iterator[Finding]:
    """A node leaves out its axes or sizes, or takes them as an input, as opset 13 and later do.

    Barracuda ignores the opset. It reads the attributes of the older ones, with its own defaults.
    """
    newest = reading.version == "3.0"
    for node in reading.graph.nodes:
        spelt = "axes" in node.attrs or (newest and node.input(1))
        if node.op == "Split" and "split" not in node.attrs and reading.target.accepts("Split"):
            yield Finding(node, "has no `split` attribute", on(Decompose, node))
        elif node.op in ("Squeeze", "Unsqueeze") and not spelt:
            yield Finding(
                node,
                "has no `axes` attribute",
                fold() if node.outputs[0] in reading.fixed else None,
            )
        elif node.op in REDUCTIONS and node.op.startswith("Reduce") and not spelt:
            if reading.legacy or reduced_axes(node) != [0]:
                yield Finding(node, "has no `axes` attribute, so Barracuda takes axis 0 or fails")
        elif node.op == "Flatten" and node.outputs[0] not in reading.fixed:
            if shape_of(node.outputs[0])[:1] != shape_of(node.inputs[0])[:1]:
                yield Finding(node, "flattens from another axis than 1, which Barracuda ignores")
        elif node.op == "OneHot" and node.attrs.get("axis", -1) not in (-1, node.inputs[0].rank):
            yield Finding(node, "sets an axis, which Barracuda ignores")


@trap("barracuda-reduce-axes")
def reduce_axes(reading: Reading) -> Iterator[Finding]:
    """With `keepdims=0`, Barracuda reduces axis by axis, and miscounts those that have gone."""
    for node in reading.nodes(*REDUCTIONS):
        rank, axes = node.inputs[0].rank or 0, reduced_axes(node)
        if node.attrs.get("select_last_index"):
            yield Finding(node, "sets select_last_index, which Barracuda ignores")
        if node.attrs.get("keepdims", 1) or not rank:
            continue
        left, gone = list(range(rank)), set()
        for index, axis in enumerate(axes):
            axis -= index > 0
            gone.add(left.pop(axis) if -len(left) <= axis < len(left) else None)
        if rank > 4 or gone != {axis % rank for axis in axes}:
            yield Finding(node, f"drops the axes {axes}, and Barracuda drops others or fails")


@trap("barracuda-softmax-axis")
def softmax_axis(reading: Reading) -> Iterator[Finding]:
    """Barracuda's Softmax runs along one axis, 1 by default, whatever the opset means."""
    for node in reading.nodes("LogSoftmax", "Softmax"):
        shape, axis = shape_of(node.inputs[0]), node.attrs.get("axis", 1)
        if len(shape) < 2:
            if shape and axis == 1:
                yield Finding(node, "has no axis, and Barracuda takes axis 1")
            continue
        meant = [a for a in softmax_axes(node, reading.sized.opset) if shape[a] > 1]
        flattens = node.op == "LogSoftmax" and reading.version == "1.3"
        taken = [
            a for a in (range(1, len(shape)) if flattens else [axis % len(shape)]) if shape[a] > 1
        ]
        if meant != taken:
            yield Finding(node, f"runs along the axes {meant}, and Barracuda takes {taken}")


@trap("barracuda-slice-range")
def slice_range(reading: Reading) -> Iterator[Finding]:
    """Barracuda works out another range for a Slice than ONNX does.

    It cannot step backwards, rounds the length where the step does not divide it, wraps bounds that
    are out of range, and on 1.0 overflows on an end of INT64_MAX.
    """
    for node in reading.nodes("Slice", folded=True):
        starts, ends, shape = (
            node.operand(1, "starts"),
            node.operand(2, "ends"),
            shape_of(node.inputs[0]),
        )
        axes = node.operand(3, "axes", list(range(len(starts or ()))))
        steps = node.operand(4, "steps", [1] * len(starts or ()))
        if node.outputs[0] in reading.parsed:
            continue
        if None in (starts, ends, axes, steps):
            yield Finding(node, "has bounds that depend on the data")
            continue
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
            size = shape[axis] if shape else 0
            if size and _taken(size, start, end, step, node, reading) != list(
                range(size)[start:end:step]
            ):
                message = f"takes {start}:{end}:{step} of {size}, and Barracuda takes another range"
                yield Finding(node, message, on(SliceToGather, node) if step != 1 else None)
                break


@trap("barracuda-gather-indices")
def gather_indices(reading: Reading) -> Iterator[Finding]:
    """Barracuda's Gather takes a flat list of indices, none of them negative."""
    for node in reading.nodes("Gather", folded=True):
        indices = node.inputs[1]
        if indices.value is not None and (indices.value < 0).any():
            yield Finding(node, "has a negative index")
        elif (indices.rank or 0) > 1 and (indices in reading.fixed or reading.version != "3.0"):
            yield Finding(node, f"has indices of rank {indices.rank}")


def _taken(size: int, start: int, end: int, step: int, node: Node, reading: Reading) -> list[int]:
    if reading.legacy and end > INT32_MAX - 64:  # beyond what survives as a float32
        end = (
            -1
            if "ends" in node.attrs and end > INT32_MAX
            else end
            if "ends" in node.attrs
            else -INT32_MAX - 1
        )
    first, last = (
        size if bound >= size else max(bound, -INT32_MAX - 1) % size for bound in (start, end)
    )
    if reading.version == "3.0":
        last = size if first == last == 0 else last
        span = (
            last - min(first, size - 1) if step > 0 else min(first, size - 1) - last + (end < -size)
        )
        count = int(span / abs(step) + 0.5)
    else:
        count = 1 if step >= size else int((size if start == end else last - first) / step)
        count += size if count < 0 else 0
    return [first + index * step for index in range(count)]


def _is_plain_product(node: Node, reading: Reading) -> bool:
    """3.0 makes a MatMul of a Gemm whose weights are computed, and loses the bias."""
    return node.op == "Gemm" and reading.version == "3.0" and len(node.inputs) == 2
