"""Resize, Upsample and GridSample."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.remedies import GIVE_SIZES
from surgery.checker.removal import rewrite
from surgery.checker.rules.sentis.neighbours import vanishing_sizes
from surgery.core.graph import Array, Node
from surgery.core.graph.ops import RESIZES
from surgery.core.program import Program
from surgery.rewrite import Declined
from surgery.rewrite.resampling import HALF, Resampling, Scaling
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.sentis.sample_linearly import SampleLinearly

KNOWN_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ZERO, ONE = np.float32(0), np.float32(1)


@rule("sentis-resize", errors=["is not supported for Resize"])
def resize(program: Program, target: Target) -> Iterator[Finding]:
    """A Resize reads other pixels in Sentis than it should.

    Sentis has no cubic mode, antialiasing or aspect-ratio policy, knows four coordinate modes,
    ignores `axes` beside scales, and rounds differently halfway between two pixels. It throws
    on an empty tensor, such as the masks of no detections.
    """
    vanishing = vanishing_sizes(program)
    for node in program.nodes(*RESIZES):
        wanted = Resampling.of(node, program.opset)
        try:
            fault = _unknown_setting(wanted) or _difference(wanted)
        except Declined:
            fault = _setting_that_may_matter(wanted)
            if not fault and wanted.mode == "nearest" and not _is_whole_multiple(wanted):
                message = "may pick other neighbours at some sizes, and its sizes are not fixed"
                yield Finding(node, message, severity="warning", help=GIVE_SIZES)
        if fault:
            yield Finding(node, fault, rewrite(ResizeToGathers, node, program, target))
        elif vanishing.intersection(node.inputs[0].shape or ()):
            able = ResizeToGathers().can_rewrite(program, node)
            fix = Fix(ResizeToGathers((node.name,))) if able else None
            yield Finding(node, "throws if its input turns out empty", fix, severity="warning")


def _unknown_setting(wanted: Resampling) -> str:
    x, y = wanted.node.inputs[0], wanted.node.outputs[0]
    setting = wanted.scales or wanted.sizes
    may_be_idle = x.shape == y.shape or (setting and setting.value is None and y.size is None)
    if x.rank == 1 or (x.rank == 2 and may_be_idle):
        return "has no spatial axis"
    if 0 in (*(x.shape or ()), *(y.shape or ())):
        return "takes or gives an empty tensor"
    if wanted.mode == "cubic":
        return "is cubic, and is done as nearest"
    if wanted.scales and wanted.named_axes != list(range(wanted.node.inputs[0].rank or 0)):
        return "has `axes`, which are ignored beside scales"
    return ""


def _setting_that_may_matter(wanted: Resampling) -> str:
    attrs = wanted.node.attrs
    if wanted.coordinates not in KNOWN_COORDINATES:
        return f"uses {wanted.coordinates} coordinates, and gets half_pixel ones"
    if not _stretches(wanted.node) and wanted.sizes:
        return "keeps its aspect ratio, which is ignored"
    return "is antialiased, which is ignored" if attrs.get("antialias") else ""


def _is_whole_multiple(wanted: Resampling) -> bool:
    scales = wanted.scales and wanted.scales.value
    return scales is not None and not np.any(np.mod(scales, 1))


def _difference(wanted: Resampling) -> str:
    """Compares, axis by axis, where each output entry comes from."""
    node, axes = wanted.node, wanted.axes()
    sizes = wanted.sizes and wanted.sizes.value
    stated = {} if sizes is None else dict(zip(wanted.named_axes, sizes.tolist(), strict=True))
    repeats = _repeats_pixels(wanted, axes)
    for axis, scaling in axes.items():
        if stated.get(axis, scaling.after) != scaling.after:
            return _setting_that_may_matter(wanted)
        if int(np.float32(scaling.before) * scaling.factor) != scaling.after and _stretches(node):
            return f"gives {scaling.after - 1} entries on axis {axis}, and not {scaling.after}"
        indices, weights = wanted.taps(scaling)
        # A ramp shows where an entry comes from, and stripes show how sharply.
        probe = np.arange(scaling.before, dtype=np.float64)
        at = _sources(wanted, scaling, repeats)
        for values in (probe, probe % 2):
            found = np.interp(at, probe, values)
            if not np.allclose(found, (values[indices] * weights).sum(axis=0), rtol=0, atol=1e-3):
                return _setting_that_may_matter(wanted) or f"picks other neighbours on axis {axis}"
    return ""


def _stretches(node: Node) -> bool:
    return node.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"


def _repeats_pixels(wanted: Resampling, axes: dict[int, Scaling]) -> bool:
    """Whether Sentis takes its short cut for enlarging an image by whole numbers."""
    rounding = wanted.rounding or "floor"
    suits = rounding == "floor" if wanted.coordinates == "asymmetric" else "round" in rounding
    whole = all(axis > 1 and scaling.factor % 1 == 0 for axis, scaling in axes.items())
    return wanted.mode == "nearest" and wanted.node.inputs[0].rank == 4 and suits and whole


def _sources(wanted: Resampling, scaling: Scaling, repeats: bool) -> Array:
    """The input coordinate of each output entry, in the importer's float32 arithmetic."""
    before, after, factor = scaling
    entries = np.arange(after, dtype=np.float32)
    if repeats:
        return entries // factor
    step, start = ONE / factor, HALF / factor - HALF
    coordinates = wanted.coordinates
    if coordinates == "align_corners":
        step, start = np.float32(before - 1) / np.float32(max(after - 1, 1)), ZERO
    elif coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and after == 1):
        start = ZERO
    if wanted.mode != "nearest":
        return entries * step + start
    rounding = wanted.rounding or "floor"
    start += {"round_prefer_ceil": HALF, "round_prefer_floor": -HALF}.get(rounding, 0)
    upwards = rounding in ("ceil", "round_prefer_floor")
    return (np.ceil if upwards else np.floor)(entries * step + start)


@rule("sentis-bicubic-sampling")
def bicubic_sampling(program: Program, target: Target) -> Iterator[Finding]:
    """A bicubic GridSample imports without a word, and gives wrong values."""
    for node in program.nodes("GridSample"):
        if "cubic" in node.attrs.get("mode", ""):
            fix = Fix(SampleLinearly(), safety="inexact", effect="sampling becomes bilinear")
            yield Finding(node, "is bicubic", fix)
