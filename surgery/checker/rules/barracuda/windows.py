"""Convolutions, pools and resizing."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding
from surgery.checker.remedies import fold
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of
from surgery.core.graph import Node, Shape
from surgery.core.graph.ops import CONVOLUTIONS, POOLS, RESIZES
from surgery.rewrite import Declined
from surgery.rewrite.resampling import Resampling
from surgery.rewrite.windows import Window
from surgery.transforms.barracuda.windows import PadBeforehand, SquareWindows
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.windows import (
    DilateKernels,
    ExplicitPads,
    LiftTo2d,
    PlainPooling,
    SplitGroups,
)


@barracuda_rule("barracuda-uneven-window")
def uneven_window(reading: Reading) -> Iterator[Finding]:
    """Strides, or a pool's kernel, differ between height and width, and Barracuda swaps the two.

    It also mishandles most windows over a single axis.
    """
    for node, window in _windows(reading):
        if len(window.kernel) == 1:
            if not _is_right_in_1d(node, window, reading):
                message = "slides along one axis, which Barracuda confuses with another"
                yield Finding(node, message, LiftTo2d((node.name,)))
        elif len(set(window.strides)) > 1 or (node.op in POOLS and len(set(window.kernel)) > 1):
            message = "has strides or a kernel that Barracuda reads with height and width swapped"
            yield Finding(node, message, SquareWindows((node.name,)))


@barracuda_rule("barracuda-grouped-conv")
def grouped_conv(reading: Reading) -> Iterator[Finding]:
    """Barracuda runs any grouped Conv as a depthwise one, and ignores ConvTranspose's groups."""
    for node in reading.nodes(*CONVOLUTIONS):
        groups = node.attrs.get("group", 1)
        if groups > 1 and (node.op != "Conv" or shape_of(node.inputs[1])[:2] != (groups, 1)):
            yield Finding(
                node, f"has {groups} groups, and is not depthwise", SplitGroups((node.name,))
            )


@barracuda_rule(
    "barracuda-window-attribute",
    errors=[r"Unsupported attribute (ceil_mode|count_include_pad|dilations)"],
)
def window_attribute(reading: Reading) -> Iterator[Finding]:
    """A pool or a convolution has a setting that the importer drops, with a warning at most."""
    for node, window in _windows(reading):
        dilated = window.reach != window.kernel
        if node.op in POOLS:
            overhangs = node.attrs.get("ceil_mode") and _may_overhang(window, reading)
            if dilated or overhangs or (node.attrs.get("count_include_pad") and any(window.pads())):
                message = "sets ceil_mode, count_include_pad or dilations, which Barracuda ignores"
                yield Finding(node, message, PlainPooling((node.name,)))
            if any(t.consumers or t in reading.graph.outputs for t in node.outputs[1:]):
                yield Finding(node, "has an indices output, which Barracuda lacks")
        elif dilated and (node.op != "Conv" or (reading.legacy and len(set(window.dilations)) > 1)):
            yield Finding(
                node, "has dilations that Barracuda gets wrong", DilateKernels((node.name,))
            )


@barracuda_rule("barracuda-implied-pads", errors=[r"Unsupported attribute output_shape"])
def implied_pads(reading: Reading) -> Iterator[Finding]:
    """The padding is left to be worked out, and Barracuda does that wrongly.

    From 1.3 on, `auto_pad` uses the width for both axes.
    """
    for node, window in _windows(reading):
        same = "SAME" in node.attrs.get("auto_pad", "")
        if node.op == "ConvTranspose":
            wrong = same or "output_shape" in node.attrs
        else:
            wrong = same and not reading.legacy and _pads_differ_by_axis(window, reading)
        if wrong:
            yield Finding(node, "leaves its padding to be worked out", ExplicitPads((node.name,)))


@barracuda_rule(
    "barracuda-resize-sampling",
    errors=[
        r"Only (inverse of|integer) scale values",
        r"Unsupported attribute (coordinate_transformation_mode|nearest_mode)",
    ],
)
def resize_form(reading: Reading) -> Iterator[Finding]:
    """A Resize samples other points than Barracuda's, which has no settings for that.

    Barracuda takes the nearest pixel by rounding down, interpolates as `half_pixel` does, rounds
    scales to whole numbers, and pools where they are below 1.
    """
    for node in reading.nodes(*RESIZES):
        if not _resizes_alike(node, reading):
            message = "samples other points than Barracuda will"
            yield Finding(node, message, ResizeToGathers((node.name,)))


@barracuda_rule("barracuda-cpu-worker", severity="warning")
def cpu_worker(reading: Reading) -> Iterator[Finding]:
    """Barracuda's reference worker gets this node right, and its fast CPU workers do not.

    `CSharpBurst` pads the left of a pool or a depthwise Conv by as much as its top. It and `CSharp`
    mishandle a strided Conv on a very narrow map. On 1.3, `CSharp` also garbles an output that is
    an Identity of a constant.
    """
    for node, window in _windows(reading):
        if node.op != "ConvTranspose" and len(window.kernel) == 2 and _pads_wrongly(node, window):
            message = "pads in a way that the fast CPU workers get wrong"
            yield Finding(node, message, PadBeforehand((node.name,)))
    for node in reading.nodes("Identity", folded=True):
        is_output = node.outputs[0] in reading.graph.outputs
        if is_output and node.inputs[0] in reading.fixed and reading.version == "1.3":
            yield Finding(node, "passes a constant out, which the CSharp worker garbles", fold())


def _pads_differ_by_axis(window: Window, reading: Reading) -> bool:
    """Whether the height needs other padding than it would if it were as long as the width."""
    stride = window.strides[0]
    totals = {
        max(window.reach[0] - (size % stride or stride), 0) if isinstance(size, int) else size
        for size in _declared_sizes(window, reading)
    }
    return stride > 1 and len(totals) > 1


def _pads_wrongly(node: Node, window: Window) -> bool:
    top, left, *_ = window.pads()
    if node.op in POOLS or node.attrs.get("group", 1) > 1:
        return top != left
    stride, width = window.strides[1], shape_of(node.outputs[0])[-1]
    return stride > 1 and left > (width - 1) * stride  # the kernel's first column is all padding


def _resizes_alike(node: Node, reading: Reading) -> bool:
    before, after = shape_of(node.inputs[0]), shape_of(node.outputs[0])
    by_sizes = len(node.inputs) == 4
    if len(before) not in (3, 4) or before[:2] != after[:2] or "axes" in node.attrs:
        return False
    if by_sizes and (not node.input(3) or len(before) != 4):
        return False
    try:
        resampling = Resampling.of(node, reading.sized.opset)
        taps = {axis: resampling.taps(scaling) for axis, scaling in resampling.axes().items()}
    except Declined:
        return False
    for axis, (indices, weights) in taps.items():
        size, count = before[axis], after[axis]
        if count % size and not by_sizes:
            return False
        matrix = np.zeros((count, size))
        np.add.at(matrix, (np.broadcast_to(np.arange(count), indices.shape), indices), weights)
        if not np.allclose(matrix, _barracuda_taps(size, count, resampling.mode), atol=1e-4):
            return False
    return True


def _barracuda_taps(size: int, count: int, mode: str) -> np.typing.NDArray[np.float64]:
    """How much of each input pixel goes into each output pixel."""
    scale, places = np.float32(count) / np.float32(size), np.arange(count, dtype=np.float32)
    centres = np.floor(places / scale) if mode != "linear" else (places + 0.5) / scale - 0.5
    return np.maximum(1 - abs(centres.clip(0, size - 1)[:, None] - np.arange(size)), 0)


def _windows(reading: Reading) -> Iterator[tuple[Node, Window]]:
    for node in reading.nodes(*CONVOLUTIONS, "AveragePool", "MaxPool"):
        weights_known = node.op in POOLS or node.inputs[1].static_shape is not None
        if weights_known and node.inputs[0].static_shape is not None:
            yield node, Window.of(node)


def _declared_sizes(window: Window, reading: Reading) -> Shape:
    return (reading.declared[window.node.inputs[0].name].shape or ())[2:]


def _may_overhang(window: Window, reading: Reading) -> bool:
    """Whether rounding up gives the pool more windows than rounding down."""
    if any(isinstance(size, str) for size in _declared_sizes(window, reading)):
        return max(window.strides) > 1
    sizes, pads = shape_of(window.node.inputs[0])[2:], window.pads()
    spans = (size + pads[axis] + pads[axis + len(sizes)] for axis, size in enumerate(sizes))
    axes = zip(spans, window.reach, window.strides, strict=True)
    rounded_down = tuple((span - reach) // stride + 1 for span, reach, stride in axes)
    return rounded_down != shape_of(window.node.outputs[0])[2:]


def _is_right_in_1d(node: Node, window: Window, reading: Reading) -> bool:
    """Lists of one stride or dilation are only made up to two for some ops, in later versions."""
    listed = {"strides", "output_padding"} & node.attrs.keys()
    if node.op == "Conv":
        return not reading.legacy or not (listed or "dilations" in node.attrs)
    if node.op == "ConvTranspose":
        return reading.newest or not listed
    return node.op == "MaxPool" and not reading.legacy and window.strides == [1]
