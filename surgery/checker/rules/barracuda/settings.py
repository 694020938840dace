"""Nodes whose settings or weights are spelt in a way that the importer does not read."""

import math
from collections.abc import Iterator
from functools import partial

from surgery.checker import Finding
from surgery.checker.remedies import fold
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import REDUCERS, Reading, reduced_axes, shape_of
from surgery.core.graph import Node, Tensor
from surgery.transforms.barracuda.layout.canvas import ONNX_AXIS
from surgery.transforms.barracuda.operands import AxesFromFront
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.fixed_indices import SliceToGather
from surgery.transforms.lower.flatten_softmax import softmax_axes

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
SMALL_BATCHES = range(1, 9)
FLOAT32_SLACK = 64  # an int32 this close to the largest rounds past it as a float32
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
    },
    "1.3": {},
    "2.0": {},
    "3.0": dict.fromkeys(REDUCERS, (1,)),
}


@barracuda_rule(
    "barracuda-computed-operand", errors=[r"only constant tensors are supported for `\w+` input"]
)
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
                fix = fold() if tensor in reading.fixed else _without_settings(node)
                yield Finding(node, message, fix)
    for node in reading.nodes("Slice", "Squeeze", "Unsqueeze", folded=True):
        unread = _unread_bound if node.op == "Slice" else _unread_axes
        if setting := unread(node, reading):
            message = f'needs "{setting.name}" to be a constant, and it is computed'
            yield Finding(node, message, fold() if setting in reading.fixed else None)
    for node in reading.nodes("Gather"):
        if reading.legacy and node.inputs[0] in reading.fixed:
            yield Finding(node, "looks up computed indices in a constant table")


@barracuda_rule(
    "barracuda-axes-spelling",
    errors=[r"Couldn't find attribute axes", r"Unsupported default attribute `split`"],
)
def axes_spelling(reading: Reading) -> Iterator[Finding]:
    """A node leaves out its axes or sizes, or takes them as an input, as opset 13 and later do.

    Barracuda ignores the opset. It reads the attributes of the older ones, with its own defaults.
    """
    layers = set(reading.nodes())
    for node in reading.graph.nodes:
        spelt = "axes" in node.attrs or (reading.newest and node.operand(1, "axes", []) != [])
        if node.op == "Split" and "split" not in node.attrs and reading.target.accepts("Split"):
            yield Finding(node, "has no `split` attribute", Decompose(nodes=(node.name,)))
        elif node.op in ("Squeeze", "Unsqueeze") and not spelt:
            fix = fold() if node.outputs[0] in reading.fixed else None
            yield Finding(node, "has no `axes` attribute", fix)
        elif node.op in REDUCERS and node.op.startswith("Reduce") and not spelt:
            is_no_op = node.attrs.get("noop_with_empty_axes") and not node.operand(1, "axes")
            if reading.legacy or is_no_op or node.input(1) or reduced_axes(node) != [0]:
                yield Finding(node, "has no `axes` attribute, so Barracuda takes axis 0 or fails")
        elif node.op == "Flatten" and node.outputs[0] not in reading.fixed:
            if shape_of(node.outputs[0])[:1] != shape_of(node.inputs[0])[:1]:
                yield Finding(node, "flattens from another axis than 1, which Barracuda ignores")
        elif _miscounts_from_end(node, reading) and not reading.legacy and node in layers:
            message = "counts an axis from the end, which Barracuda gets wrong"
            yield Finding(node, message, AxesFromFront((node.name,)))
        elif node.op == "OneHot" and node.attrs.get("axis", -1) not in (-1, node.inputs[0].rank):
            yield Finding(node, "sets an axis, which Barracuda ignores")


@barracuda_rule("barracuda-reduce-axes")
def reduce_axes(reading: Reading) -> Iterator[Finding]:
    """With `keepdims=0`, Barracuda reduces axis by axis, and miscounts those that have gone."""
    for node in reading.nodes(*REDUCERS):
        rank, axes = node.inputs[0].rank or 0, reduced_axes(node)
        if node.attrs.get("select_last_index"):
            yield Finding(node, "sets select_last_index, which Barracuda ignores")
        if node.attrs.get("keepdims", 1) or not rank:
            continue
        left, gone = list(range(rank)), set()
        for index, axis in enumerate(axes):
            axis = axis - 1 if index else axis  # it allows for one axis gone, however many have
            gone.add(left.pop(axis) if -len(left) <= axis < len(left) else None)
        if rank > 4 or gone != {axis % rank for axis in axes}:
            yield Finding(node, f"drops the axes {axes}, and Barracuda drops others or fails")


@barracuda_rule("barracuda-softmax-axis")
def softmax_axis(reading: Reading) -> Iterator[Finding]:
    """Barracuda's Softmax runs along one axis, 1 by default, whatever the opset means.

    Before 3.0, any other axis stands for all from there on, but for the batch.
    """
    for node in reading.nodes("LogSoftmax", "Softmax"):
        shape, axis = shape_of(node.inputs[0]), node.attrs.get("axis", 1)
        if len(shape) < 2:
            if shape and axis == 1:
                yield Finding(node, "has no axis, and Barracuda takes axis 1")
            elif math.prod(shape) > 1 and not reading.newest:
                yield Finding(node, "runs along a vector, which Barracuda takes for a batch")
            continue
        in_barracuda = _softmax_axes(node, axis % len(shape), reading)
        in_onnx = softmax_axes(node, reading.sized.opset)
        meant = [a for a, size in enumerate(shape) if size > 1 and a in in_onnx]
        taken = [a for a in in_barracuda if shape[a] > 1]
        if meant != taken:
            yield Finding(node, f"runs along the axes {meant}, and Barracuda takes {taken}")


@barracuda_rule("barracuda-slice-range")
def slice_range(reading: Reading) -> Iterator[Finding]:
    """Barracuda works out another range for a Slice than ONNX does.

    It cannot step backwards, rounds the length where the step does not divide it, wraps bounds that
    are out of range, and on 1.0 overflows on an end of INT64_MAX. Before 3.0, the import fails if a
    Slice or a Split starts past a size that was inferred wrongly.
    """
    for node in reading.nodes("Slice", "Split") if not reading.newest else ():
        starts_late = node.op == "Split" or max(node.operand(1, "starts") or [0]) > 0
        if starts_late and node.inputs[0] in reading.misjudged:
            yield Finding(node, "may start past the size that the importer has inferred")
    for node in reading.nodes("Slice", folded=True):
        starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
        axes = node.operand(3, "axes", list(range(len(starts or ()))))
        steps = node.operand(4, "steps", [1] * len(starts or ()))
        is_parsed = node.outputs[0] in reading.parsed
        if None in (starts, ends, axes, steps):
            if not is_parsed:
                yield Finding(node, "has bounds that depend on the data")
            continue
        take = _taken_at_import if is_parsed else partial(_taken, reading=reading)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
            last = _legacy_end(end, node) if reading.legacy else end
            sizes = _sizes_to_try(node.inputs[0], axis, reading)
            meant = {size: range(size)[start:end:step] or None for size in sizes}
            wrong = (n for n in sizes if take(n, start, last, step) != meant[n])
            if size := next(wrong, None):
                message = f"takes {start}:{end}:{step} of {size}, and Barracuda takes another range"
                by_gather = SliceToGather((node.name,)) if step != 1 else None
                yield Finding(node, message, fold() if is_parsed else by_gather)
                break


@barracuda_rule("barracuda-gather-indices")
def gather_indices(reading: Reading) -> Iterator[Finding]:
    """Barracuda's Gather takes a flat list of indices, none of them negative."""
    for node in reading.nodes("Gather", folded=True):
        indices = node.inputs[1]
        if indices.value is not None and (indices.value < 0).any():
            yield Finding(node, "has a negative index")
        elif (indices.rank or 0) > 1 and not _is_embedding(node, reading):
            yield Finding(node, f"has indices of rank {indices.rank}")


@barracuda_rule(
    "barracuda-pad-axes", errors=[r"Only spatial \(H and W\) padding is currently supported"]
)
def pad_form(reading: Reading) -> Iterator[Finding]:
    """Barracuda pads height and width. Only 3.0 pads channels too.

    Pads may be an input from 2.0 on, and the value to pad with on 3.0.
    """
    for node in reading.nodes("Pad"):
        pads = node.operand(1, "pads")
        mode = node.attrs.get("mode", "constant")
        skips_value = len(node.inputs) > 2 and not node.input(2)
        computes_value = node.input(2) and node.inputs[2] not in reading.fixed
        if pads is None or node.input(3) or computes_value or (skips_value and reading.newest):
            yield Finding(node, "has inputs that the importer cannot read")
        elif len(node.inputs) > 1 and reading.version < "2.0" and any(pads):
            yield Finding(node, "takes its pads as an input, which the importer ignores")
        elif node.operand(2, "value") not in (0, [0]) and node.input(2) and not reading.newest:
            yield Finding(node, "takes its value as an input, which the importer ignores")
        elif len(pads) != 8 and not reading.legacy:
            yield Finding(node, "pads a tensor whose rank is not 4")
        elif any(pads):
            rank, crops_early = len(pads) // 2, min(pads) < 0 and reading.legacy
            padded = {index % rank for index, width in enumerate(pads) if width}
            if node.outputs[0] in reading.sides.nhwc and reading.newest:
                padded = {ONNX_AXIS[axis] for axis in padded if axis < 4}
            allowed = {1, 2, 3} if reading.newest and mode == "constant" else {2, 3}
            if rank not in (3, 4) or not padded <= allowed or mode == "wrap" or crops_early:
                yield Finding(node, "pads in a way that Barracuda cannot")


def _unread_bound(node: Node, reading: Reading) -> Tensor | None:
    """From 2.0 on, a Slice with all five inputs may have computed starts or ends."""
    bounds = [tensor for tensor in node.inputs[1:] if tensor.name]
    computed = [tensor for tensor in bounds if tensor not in reading.parsed]
    if reading.legacy:  # which has no scalars, so that an Unsqueeze of one gives a matrix
        computed += [t for t in bounds if t.producer and t.producer.op == "Unsqueeze"]
    is_spared = reading.version >= "2.0" and len(bounds) == 4
    if is_spared and not reading.parsed.issuperset(bounds[:2]):
        return None
    return next(iter(computed), None)


def _unread_axes(node: Node, reading: Reading) -> Tensor | None:
    """Only 3.0 reads axes from an input at all."""
    axes = node.input(1)
    return axes if reading.newest and axes not in reading.parsed else None


def _miscounts_from_end(node: Node, reading: Reading) -> bool:
    """A Gather by one number is followed by a Squeeze, and a lone -1 happens to work for that."""
    if node.op == "Concat":  # a constant of one element is taken for a scalar
        first = node.inputs[0]
        return node.attrs["axis"] < 0 and first in reading.fixed and first.shape == (1,)
    if node.op == "Gather":
        return node.inputs[1].rank == 0 and node.attrs.get("axis", 0) < -1
    axes = node.operand(1, "axes") if node.op in ("Squeeze", "Unsqueeze") else None
    return min(axes or [0]) < 0 and axes != [-1]


def _softmax_axes(node: Node, axis: int, reading: Reading) -> range:
    rank = node.inputs[0].rank or 0
    if reading.newest or (node.op == "Softmax" and axis == 1):
        return range(axis, axis + 1)
    return range(max(axis, 1) if node.op == "Softmax" else 1, rank)


def _sizes_to_try(x: Tensor, axis: int, reading: Reading) -> list[int]:
    shape, declared = shape_of(x), reading.declared[x.name].shape
    if not shape or not shape[axis]:
        return []
    is_free_batch = declared and axis % len(shape) == 0 and isinstance(declared[0], str)
    return [shape[axis], *(SMALL_BATCHES if is_free_batch else ())]


def _is_embedding(node: Node, reading: Reading) -> bool:
    table, indices = node.inputs
    picks_rows = table.rank == indices.rank == 2 and node.attrs.get("axis", 0) == 0
    return picks_rows and reading.newest and indices not in reading.fixed


def _legacy_end(end: int, node: Node) -> int:
    """What 1.0 makes of a Slice's end, which may overflow."""
    if "ends" in node.attrs:
        return -1 if end > INT32_MAX else end
    return INT32_MIN if end > INT32_MAX - FLOAT32_SLACK else end


def _taken(size: int, start: int, end: int, step: int, reading: Reading) -> range:
    """The indices that Barracuda's Slice takes from an axis."""
    if (reading.legacy and end == INT32_MIN) or (step < 0 and not reading.newest):
        return range(0)
    first, last = (size if at >= size else max(at, INT32_MIN) % size for at in (start, end))
    if reading.newest:
        last = size if first == last == 0 else last
        if step < 0 and end < -size:
            last -= 1
        span = last - min(first, size - 1)
        count = int(span / step + 0.5)
    else:
        span = size if start == end else last - first
        rounded = math.ceil if reading.version == "2.0" else math.trunc
        count = 1 if step >= size else rounded(span / step)
        count += size if count < 0 else 0
    return range(first, first + count * step, step)


def _taken_at_import(size: int, start: int, end: int, step: int) -> range:
    """The same for a constant on 1.0, which clamps nothing but an end that is too large."""
    first, last = (at + size if at < 0 else at for at in (start, end))
    return range(first, min(last, size), step)


def _is_plain_product(node: Node, reading: Reading) -> bool:
    """3.0 makes a MatMul of a Gemm whose weights are computed, and loses the bias."""
    is_turned = node.attrs.get("transA") or node.attrs.get("transB")
    return node.op == "Gemm" and reading.newest and len(node.inputs) == 2 and not is_turned


def _without_settings(node: Node) -> Decompose | None:
    has_plain_form = node.op in ("BatchNormalization", "Clip", "InstanceNormalization", "OneHot")
    return Decompose(nodes=(node.name,)) if has_plain_form else None
