"""A RoiAlign that Barracuda 3.0 gets right.

Barracuda takes no half pixel off a box, and does not widen one to a pixel. For a point before the
first row or column it gives 0, where ONNX has the edge's value for one pixel more. But the two
agree on the value at the centre of a box, if that lies on the map.
"""

import math
from typing import NamedTuple

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Node, Tensor
from surgery.core.values.conditions import FINITE, within
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import clip, indicator, scale, shift, subtract_from
from surgery.rewrite.known import dtype_of, sizes_of

HALF_PIXEL_SINCE = 16
AROUND_A_POINT = [-1, -1, 1, 1]
OVERSIZE = 8  # pixels by which a box may be larger than the map, if it sets its own sampling


class Points(NamedTuple):
    """Along one axis, with a row for each box."""

    places: Tensor
    weights: Tensor


@transform("regions_to_points")
class RegionsToPoints(NodeRewrite):
    """Work out the points that a RoiAlign samples, read each by a box of its own, and average.

    With a `sampling_ratio` of 0 every box reads as many points as one that covers the map, and the
    verdict is `conditional` on no box being more than 8 pixels larger than that.
    """

    ops = ("RoiAlign",)

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        x, _, images = node.inputs
        if node.attrs.get("mode", "avg") != "avg":
            raise Declined("it takes the largest of its points, and Barracuda only averages")
        b.assume(x, FINITE)  # a point outside the map is read at its edge, and multiplied by 0
        channels, *sizes = sizes_of(x, 1)
        cells = [node.attrs.get(name, 1) for name in ("output_height", "output_width")]
        ratio = node.attrs.get("sampling_ratio", 0)
        grid = [ratio or math.ceil((n + OVERSIZE) / m) for n, m in zip(sizes, cells, strict=True)]
        cell_of, sample_of = np.indices((*cells, *grid), dtype_of(x)).reshape(2, 2, -1)
        down, across = (_points(node, b, a, cells[a], cell_of[a], sample_of[a]) for a in (0, 1))
        centres = [b.op("Reshape", each.places, [-1, 1]) for each in (across, down)]
        boxes = b.op("Add", b.concat(centres * 2, 1), np.array(AROUND_A_POINT, dtype_of(x)))
        mode = "output_half_pixel" if b.program.opset >= HALF_PIXEL_SINCE else None
        sources = _repeated(b, images, cell_of.shape[1])
        read = b.op(
            node.op, x, boxes, sources, sampling_ratio=1, coordinate_transformation_mode=mode
        )
        weights = b.op("Reshape", b.op("Mul", down.weights, across.weights), [-1, 1, 1, 1])
        terms = b.op("Reshape", b.op("Mul", read, weights), [-1, math.prod(grid), channels])
        sums = b.reduce("ReduceSum", terms, [1], keepdims=True)
        by_cell = b.op("Reshape", sums, [-1, math.prod(cells), channels])
        return b.op("Reshape", b.transpose(by_cell, [0, 2, 1]), [-1, channels, *cells])


def _points(node: Node, b: Builder, axis: int, cells: int, cell: Array, sample: Array) -> Points:
    """`axis` is 0 for the height. A box lists its x before its y."""
    size, ratio = sizes_of(node.inputs[0], 2)[axis], node.attrs.get("sampling_ratio", 0)
    corners = scale(b, node.inputs[1], node.attrs.get("spatial_scale", 1.0))
    is_centred = takes_half_pixel(node, b.program.opset)
    corners = shift(b, corners, -0.5 if is_centred else 0)
    start, end = (b.slice(corners, 1, first - axis, first - axis + 1) for first in (1, 3))
    extent: Tensor = b.op("Sub", end, start)
    pitch = b.op("Div", extent if is_centred else b.op("Max", extent, 1), cells)
    if ratio:
        places = b.op("Add", b.op("Mul", pitch, cell + (sample + 0.5) / ratio), start)
        weights = scale(b, _is_near(b, places, size), 1 / ratio)
    else:
        count = b.op("Ceil", pitch)
        b.assume(count, within(-math.inf, int(sample.max()) + 1))
        share = b.op("Reciprocal", b.op("Max", count, 1))
        steps = b.op("Add", b.op("Mul", share, sample + 0.5), cell)
        places = b.op("Add", b.op("Mul", steps, pitch), start)
        used = b.op("Mul", clip(b, b.op("Sub", count, sample), 0, 1), share)
        weights = b.op("Mul", _is_near(b, places, size), used)
    return Points(clip(b, places, 0, size - 1), weights)


def _is_near(b: Builder, places: Tensor, size: int) -> Tensor:
    """1 up to a pixel outside the map, and 0 beyond."""
    outside = b.op("Add", indicator(b, "Less", places, -1), indicator(b, "Greater", places, size))
    return subtract_from(b, 1, outside)


def _repeated(b: Builder, vector: Tensor, times: int) -> Tensor:
    if vector.value is not None:
        return b.constant(np.repeat(vector.value, times))
    column = b.op("Reshape", vector, [-1, 1])
    return b.op("Reshape", b.op("Add", column, np.zeros(times, dtype_of(vector))), [-1])


def takes_half_pixel(node: Node, opset: int) -> bool:
    mode = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    return opset >= HALF_PIXEL_SINCE and mode == "half_pixel"
