"""Convolutions, pools, padding and resizing."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import first_of
from surgery.core.graph import Node
from surgery.core.graph.ops import CONVOLUTIONS, RESIZES
from surgery.core.program import Program
from surgery.rewrite import Declined
from surgery.rewrite.resampling import FULL_RESIZE_SINCE, Resampling
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.lower.windows import DilateKernels, ExplicitPads, PlainPooling
from surgery.transforms.tflite.gathers import PadByGathering

LINEAR_COORDINATES = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")


@rule("window-form")
def window_form(program: Program, target: Target, *, most_axes: int = 3) -> Iterator[Finding]:
    """A convolution or a pool has padding, dilation or a rank that does not convert."""
    for node in program.nodes(*CONVOLUTIONS, "AveragePool", "MaxPool"):
        named, dilated = (node.name,), max(node.attrs.get("dilations", [1])) > 1
        if node.attrs.get("auto_pad") == "SAME_LOWER":
            yield Finding(node, "pads as SAME_LOWER", ExplicitPads(named))
        elif dilated and node.op.endswith("Pool"):
            yield Finding(node, "is dilated", PlainPooling(named))
        elif dilated and node.op == "ConvTranspose":
            yield Finding(node, "is dilated", DilateKernels(named))
        elif node.op in CONVOLUTIONS and (node.inputs[0].rank or 0) - 2 > most_axes:
            help = "export the model with 2-D convolutions, or use --target litert"
            yield Finding(node, f"slides along more than {most_axes} axes", help=help)


@rule("pad-form")
def pad_form(program: Program, target: Target) -> Iterator[Finding]:
    """A Pad wraps, crops or names its axes, and onnx2tf refuses that or gets it wrong."""
    for node in program.nodes("Pad"):
        fix = PadByGathering((node.name,))
        if node.attrs.get("mode") == "wrap":
            yield Finding(node, "wraps around", fix)
        elif min(node.operand(1, "pads") or [0]) < 0:
            yield Finding(node, "has negative pads", fix)
        elif node.input(3):
            yield Finding(node, "has an `axes` input", fix)


@rule("old-resize")
def old_resize(program: Program, target: Target) -> Iterator[Finding]:
    """A linear Resize from before opset 11 does not state its coordinates, so converters guess."""
    for node in program.nodes(*RESIZES):
        if program.opset < FULL_RESIZE_SINCE and "linear" in node.attrs.get("mode", ""):
            raise_opset = Fix(SetOpset(13), phase=Phase.DECOMPOSE)
            fix = first_of(raise_opset, Fix(ResizeToGathers((node.name,))))
            yield Finding(node, "leaves its coordinates to be guessed", fix)


@rule("resize-form", errors=[r"ONNX_RESIZE"])
def resize_form(program: Program, target: Target) -> Iterator[Finding]:
    """A Resize samples other points than TFLite's two resizing ops can."""
    for node in program.nodes(*RESIZES):
        try:
            if not _has_tflite_twin(node, Resampling.of(node, program.opset)):
                message = "samples in a way that converts wrongly, or not at all"
                yield Finding(node, message, ResizeToGathers((node.name,)))
        except Declined as reason:
            if node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
                yield Finding(node, f"cannot be converted: {reason.message}", help=reason.help)


def _has_tflite_twin(node: Node, resampling: Resampling) -> bool:
    """TFLite's ops know only the two sizes, so the scale has to be their ratio."""
    axes = resampling.axes()
    plain = not node.attrs.get("antialias") and "axes" not in node.attrs
    if not plain or node.inputs[0].rank != 4 or not axes.keys() <= {2, 3}:
        return False
    if any(s.before * s.factor != s.after or s.after == 1 for s in axes.values()):
        return False
    if resampling.mode == "linear":
        return resampling.coordinates in LINEAR_COORDINATES
    repeats = all(scaling.factor.is_integer() for scaling in axes.values())
    floors = resampling.coordinates == "asymmetric" and resampling.rounding in (None, "floor")
    centres = (resampling.coordinates, resampling.rounding) == ("half_pixel", "round_prefer_floor")
    return resampling.mode == "nearest" and repeats and (floors or centres)
