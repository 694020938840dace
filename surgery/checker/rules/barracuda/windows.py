"""Convolutions and pools."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix
from surgery.checker.remedies import first_of, fold
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of
from surgery.core.graph import Array, Node, Shape
from surgery.core.graph.ops import CONVOLUTIONS, POOLS
from surgery.rewrite.windows import Window
from surgery.transforms.barracuda.windows import CropAfterwards, PadBeforehand, SquareWindows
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

    It also mishandles most windows over a single axis, and a ConvTranspose whose padding differs
    between the ends or the axes.
    """
    for node, window in _windows(reading):
        if node.op == "ConvTranspose" and len(set(window.strides)) == 1 and _is_lopsided(window):
            message = "has uneven pads or output_padding, and Barracuda needs them alike"
            yield Finding(node, message, CropAfterwards((node.name,)))
        elif len(window.kernel) == 1:
            if not _is_right_in_1d(node, window, reading):
                message = "slides along one axis, which Barracuda confuses with another"
                yield Finding(node, message, LiftTo2d((node.name,)))
        elif len(set(window.strides)) > 1 or (node.op in POOLS and len(set(window.kernel)) > 1):
            message = "has strides or a kernel that Barracuda reads with height and width swapped"
            yield Finding(node, message, SquareWindows((node.name,)))


@barracuda_rule("barracuda-window-rank")
def window_rank(reading: Reading) -> Iterator[Finding]:
    """A window slides along three axes. Barracuda has only a plain Conv for that, from 1.3 on."""
    for node, window in _all_windows(reading):
        if len(window.kernel) > 2 and not _is_right_in_3d(node, window, reading):
            yield Finding(node, "slides along more axes than Barracuda can follow")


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
            by_taps = Fix(SquareWindows((node.name,))) if node.op != "Conv" else None
            fix = first_of(Fix(DilateKernels((node.name,))), by_taps)
            yield Finding(node, "has dilations that Barracuda gets wrong", fix)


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


@barracuda_rule("barracuda-cpu-worker")
def cpu_worker(reading: Reading) -> Iterator[Finding]:
    """Barracuda's reference worker gets this node right, and its fast CPU workers do not.

    `CSharpBurst`, the default, pads the left of a pool or a depthwise Conv by as much as its top.
    It and `CSharp` mishandle a Conv with a column of its kernel that stays far out in the padding.
    On 1.3, `CSharp` also garbles an output that is an Identity of a constant, which is only a
    warning.
    """
    for node, window in _windows(reading):
        if node.op != "ConvTranspose" and _pads_wrongly(node, window):
            message = "pads in a way that the fast CPU workers get wrong"
            step = PadBeforehand if len(window.kernel) == 2 else LiftTo2d
            yield Finding(node, message, step((node.name,)))
    for node in reading.nodes("Identity", folded=True):
        is_output = node.outputs[0] in reading.graph.outputs
        if is_output and node.inputs[0] in reading.fixed and reading.version == "1.3":
            message = "passes a constant out, which the CSharp worker garbles"
            yield Finding(node, message, fold(), severity="warning")


def _pads_differ_by_axis(window: Window, reading: Reading) -> bool:
    """Whether the height needs other padding than it would if it were as long as the width."""
    stride = window.strides[0]
    totals = {
        max(window.reach[0] - (size % stride or stride), 0) if isinstance(size, int) else size
        for size in _declared_sizes(window, reading)
    }
    return stride > 1 and len(totals) > 1


def _pads_wrongly(node: Node, window: Window) -> bool:
    """A window over one axis slides along the width."""
    starts = window.pads()[: len(window.kernel)]
    top, left = [0, *starts][-2:]
    if node.op in POOLS or node.attrs.get("group", 1) > 1:
        return top != left
    width, stride = shape_of(node.inputs[0])[-1], window.strides[-1]
    firsts = window.taps(len(window.kernel) - 1)[0]
    columns = firsts + np.arange(window.reach[-1])[:, None]  # the importer fills in dilations
    return left + window.pads()[-1] > 0 and any(_misses_row(c, stride, width) for c in columns)


def _misses_row(places: Array, stride: int, width: int) -> bool:
    """A column of the kernel copies a run of pixels. An empty run has to touch the row."""
    reached = places[places >= 0]
    return bool(reached[0] > width if reached.size else places.size and places[-1] + stride != 0)


def _windows(reading: Reading) -> Iterator[tuple[Node, Window]]:
    """Those over one or two axes."""
    return ((node, window) for node, window in _all_windows(reading) if len(window.kernel) <= 2)


def _all_windows(reading: Reading) -> Iterator[tuple[Node, Window]]:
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


def _is_lopsided(window: Window) -> bool:
    pads, count = window.pads(), len(window.kernel)
    return pads[:count] != pads[count:] or len(set(window.output_padding)) > 1


def _is_right_in_3d(node: Node, window: Window, reading: Reading) -> bool:
    is_plain = node.attrs.get("group", 1) == 1 and len(set(window.strides)) == 1
    if "SAME" in node.attrs.get("auto_pad", "") and max(window.strides) > 1:
        return False
    return node.op == "Conv" and len(window.kernel) == 3 and is_plain and not reading.legacy


def _is_right_in_1d(node: Node, window: Window, reading: Reading) -> bool:
    """Lists of one stride or dilation are only made up to two for some ops, in later versions."""
    listed = {"strides", "output_padding"} & node.attrs.keys()
    if node.op == "Conv":
        return not reading.legacy or not (listed or "dilations" in node.attrs)
    if node.op == "ConvTranspose":
        return reading.newest or not listed
    return node.op == "MaxPool" and not reading.legacy and window.strides == [1]
