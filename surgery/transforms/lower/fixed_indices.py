"""Resizing, strided slicing and scattering, as Gathers and Slices with fixed indices.

ScatterND is how PyTorch exports assignments such as `y[..., :2] = v`.
"""

import math
from collections.abc import Sequence

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Node, Tensor, is_float
from surgery.core.graph.ops import RESIZES
from surgery.core.shapes.values import slice_bounds
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder, Declined, NodeRewrite, known
from surgery.rewrite.blocks import along, chain, reshape_to, take, take_or_fill
from surgery.rewrite.resampling import Resampling

REDUCTION_TO_OP = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}


@transform("resize_to_gathers")
class ResizeToGathers(NodeRewrite):
    """Replace Resize or Upsample by Gathers with fixed indices and weights, axis by axis.

    The resized axes need fixed sizes.
    """

    ops = RESIZES

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        return gather_resized(node, b, b.program.opset)


def gather_resized(node: Node, b: Builder, opset: int) -> Tensor:
    x, resampling = node.inputs[0], Resampling.of(node, opset)
    if resampling.mode != "nearest" and not is_float(x.dtype):
        raise Declined("it interpolates integers")
    inside, fill = {}, node.attrs.get("extrapolation_value", 0)
    if resampling.crops and node.attrs.get("antialias"):
        raise Declined("it crops and antialiases")
    for axis, scaling in resampling.axes_with_crops().items():
        if resampling.crops:
            at = resampling.crop_sources(axis, scaling)
            inside[axis] = (at >= 0) & (at <= scaling.before - 1)
            indices, weights = resampling.taps_at(at.clip(0, scaling.before - 1), scaling)
        else:
            indices, weights = resampling.taps(scaling)
        if resampling.mode != "nearest":
            b.assume(node.inputs[0], FINITE)  # runtimes differ in which taps of weight 0 they read
        parts = []
        for index, weight in zip(indices, weights.astype(known.dtype_of(x)), strict=True):
            if weight.any():
                part = take(b, x, axis, index)
                if np.any(weight != 1):
                    part = b.op("Mul", part, along(weight, axis, known.rank_of(x)))
                parts.append(part)
        x = chain(b, "Add", parts) if parts else take(b, x, axis, [])
    for axis, kept in inside.items():
        x = take_or_fill(b, x, axis, np.where(kept, np.arange(len(kept)), -1), fill)
    return x


@transform("slice_to_gather")
class SliceToGather(NodeRewrite):
    """Replace a Slice whose step is not 1 by Gathers with fixed indices."""

    ops = ("Slice",)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        steps = known.setting(node, 4, "steps", [])
        if set(steps) <= {1}:
            return None
        x = node.inputs[0]
        starts, ends = known.setting(node, 1, "starts"), known.setting(node, 2, "ends")
        given_axes = known.setting(node, 3, "axes", range(len(starts)))
        axes = [known.from_front(axis, x) for axis in given_axes]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            if step == 1 and isinstance(known.shape_of(x)[axis], str):
                x = b.slice(x, axis, start, end)
            else:
                x = take(b, x, axis, slice_bounds(start, end, step, known.size_of(x, axis)))
        return x


@transform("scatter_to_slices")
class ScatterToSlices(NodeRewrite):
    """Replace ScatterND with fixed indices by Slice and Concat.

    Indices that do not form a block become a Gather.

    Options:
        nodes: The nodes to rewrite. By default, all whose indices are fixed.
    """

    ops = ("ScatterND",)

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        x, updates = node.inputs[0], node.inputs[2]
        indices = known.derived_value(node.inputs[1], b.program)
        depth = indices.shape[-1]
        sizes, rest = known.sizes_of(x, 0, depth), known.shape_of(x)[depth:]
        points = indices.reshape(-1, depth) % sizes
        if not len(points):
            return x
        flat = np.ravel_multi_index(tuple(points.T), sizes)
        combiner = REDUCTION_TO_OP.get(node.attrs.get("reduction", "none"))
        if combiner and len(np.unique(flat)) < len(flat):
            raise Declined("it accumulates several updates into one entry")
        picks = [np.unique(column) for column in points.T]
        block = [len(pick) for pick in picks]
        if math.prod(block) == len(flat) and np.all(np.diff(flat) > 0):
            return _overwrite(b, x, reshape_to(b, updates, (*block, *rest)), picks, combiner)
        rows = reshape_to(b, x, (math.prod(sizes), *rest))
        new = reshape_to(b, updates, (len(flat), *rest))
        return reshape_to(b, _overwrite(b, rows, new, [flat], combiner), known.shape_of(x))


def _overwrite(
    b: Builder, x: Tensor, new: Tensor, picks: Sequence[Array], combiner: str | None, axis: int = 0
) -> Tensor:
    """`x` with `new` at every combination of `picks`, which holds the indices for each axis."""
    if axis == len(picks):
        return b.op(combiner, x, new) if combiner else new
    pick, size = picks[axis], known.size_of(x, axis)
    middle = _overwrite(b, take(b, x, axis, pick), new, picks, combiner, axis + 1)
    if np.all(np.diff(pick) == 1):
        pieces = [take(b, x, axis, range(pick[0]))] if pick[0] > 0 else []
        pieces.append(middle)
        if pick[-1] + 1 < size:
            pieces.append(take(b, x, axis, range(pick[-1] + 1, size)))
        return b.concat(pieces, axis)
    sources = np.arange(size)
    sources[pick] = size + np.arange(len(pick))
    return take(b, b.concat([x, middle], axis), axis, sources)
