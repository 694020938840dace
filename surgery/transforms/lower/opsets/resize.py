"""Upsample and the four generations of Resize."""

from itertools import product

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder
from surgery.rewrite.blocks import take
from surgery.rewrite.known import rank_of, value_of
from surgery.rewrite.resampling import FULL_RESIZE_SINCE, Resampling
from surgery.transforms.lower.fixed_indices import gather_resized

OPTIONAL_INPUTS_SINCE = 13
COORDINATE_OPSETS = {"tf_half_pixel_for_nn": range(11, 13), "half_pixel_symmetric": range(19, 99)}
TO_THE_NEAREST = ("round_prefer_floor", "round_prefer_ceil")
# For a whole factor, each of these repeats every entry that many times.
REPEATING = set(product(("half_pixel", "pytorch_half_pixel"), TO_THE_NEAREST))


def convert_resize(node: Node, b: Builder, old: int) -> Tensor:
    """The same op where the new opset can say the same, and Gathers otherwise."""
    resampling = Resampling.of(node, old)
    respell = _full if b.program.opset >= FULL_RESIZE_SINCE else _simple
    return respell(resampling, b) or gather_resized(node, b, old)


def _simple(resampling: Resampling, b: Builder) -> Tensor | None:
    """Opsets 9 and 10 have scales alone and asymmetric coordinates, and 9 can only enlarge."""
    node, op = resampling.node, "Upsample" if b.program.opset < 10 else "Resize"
    scales = _full_scales(resampling, b)
    if scales is None or resampling.mode == "cubic" or node.attrs.get("antialias"):
        return None
    factors = scales.value
    enlarges = factors is not None and bool(np.all(factors >= 1))
    if resampling.rounding is None or resampling.mode == "linear":
        same = resampling.coordinates == "asymmetric" and (enlarges or op == "Resize")
    else:
        style = (resampling.coordinates, resampling.rounding)
        whole = factors is not None and not np.any(factors % 1)
        same = enlarges and (style == ("asymmetric", "floor") or (whole and style in REPEATING))
    return b.op(op, node.inputs[0], scales, mode=resampling.mode) if same else None


def _full_scales(resampling: Resampling, b: Builder) -> Tensor | None:
    """A scale for every axis, if that gives the node's sizes exactly."""
    if resampling.scales and "axes" not in resampling.node.attrs:
        return resampling.scales
    factors = np.ones(rank_of(resampling.node.inputs[0]), np.float32)
    if resampling.scales:
        factors[resampling.named_axes] = value_of(resampling.scales)
        return b.constant(factors, name="scales")
    for axis, (before, after, factor) in resampling.axes().items():
        if not int(before * factor) == int(before * float(factor)) == after:
            return None
        factors[axis] = factor
    return b.constant(factors, name="scales")


def _full(resampling: Resampling, b: Builder) -> Tensor | None:
    node, opset = resampling.node, b.program.opset
    attrs = node.attrs | {"scales": None}
    if resampling.rounding is None:
        rounding = _old_rounding(resampling)
        if rounding is None:
            return None
        attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    if opset not in COORDINATE_OPSETS.get(resampling.coordinates, [opset]):
        return None
    scales, sizes = resampling.scales, resampling.sizes
    cropping = resampling.coordinates == "tf_crop_and_resize"
    if not b.has_attribute("Resize", "axes"):
        stretches = attrs.pop("keep_aspect_ratio_policy", "stretch") == "stretch"
        if attrs.pop("antialias", 0) or (sizes and not stretches) or (cropping and "axes" in attrs):
            return None
        if attrs.pop("axes", None):
            scales = scales and _full_scales(resampling, b)
            sizes = sizes and _full_sizes(resampling, sizes, b)
    nothing = np.zeros(0, np.float32) if opset < OPTIONAL_INPUTS_SINCE else None
    region = node.inputs[1] if cropping else nothing
    return b.op("Resize", node.inputs[0], region, scales or nothing, sizes, **attrs)


def _full_sizes(resampling: Resampling, sizes: Tensor, b: Builder) -> Tensor:
    x = resampling.node.inputs[0]
    sources = np.arange(rank_of(x))
    sources[resampling.named_axes] = len(sources) + np.arange(len(resampling.named_axes))
    full = take(b, b.concat([b.op("Shape", x), sizes], 0), 0, sources)
    return full if full.value is None else b.constant(full.value, name="sizes")


def _old_rounding(resampling: Resampling) -> str | None:
    """What an old Resize does, unless it enlarges one axis and shrinks another."""
    if resampling.mode != "nearest" or resampling.node.op == "Upsample":
        return "floor"
    assert resampling.scales is not None
    factors = value_of(resampling.scales)
    if np.all(factors >= 1):
        return "floor"
    return "ceil" if np.all(factors <= 1) else None
