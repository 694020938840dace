"""Resize, Upsample and RoiAlign."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of
from surgery.core.graph import Node, is_float
from surgery.core.graph.ops import RESIZES
from surgery.rewrite import Declined
from surgery.rewrite.known import value_of
from surgery.rewrite.resampling import Resampling, Scaling
from surgery.transforms.barracuda.regions import AROUND_A_POINT, RegionsToPoints, takes_half_pixel
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.optimise.fold_constants import FoldConstants

# A free size may meet any factor, and ways to sample that agree on this one agree on all.
ODD_SCALING = Scaling(7, 10, np.float32(10 / 7))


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


@barracuda_rule("barracuda-region-sampling")
def region_sampling(reading: Reading) -> Iterator[Finding]:
    """Barracuda's RoiAlign has no `half_pixel` or `max` mode, and samples some boxes otherwise.

    It gives zeros just outside the map, and does not widen a box that is under a pixel wide.
    """
    for node in reading.nodes("RoiAlign"):
        if not _reads_points(node, reading):
            folding = [FoldConstants()] if node.inputs[1] in reading.fixed else []
            message = "samples other points than Barracuda will"
            yield Finding(node, message, Fix(RegionsToPoints((node.name,)), *folding))


def _reads_points(node: Node, reading: Reading) -> bool:
    """Whether a RoiAlign reads only the centres of boxes, and those lie on the map."""
    counts = [node.attrs.get(name, 1) for name in ("output_height", "output_width")]
    is_plain = node.attrs.get("mode", "avg") == "avg" and node.attrs.get("spatial_scale", 1) == 1
    if not is_plain or counts != [1, 1] or node.attrs.get("sampling_ratio") != 1:
        return False
    if takes_half_pixel(node, reading.sized.opset):
        return False
    boxes, (height, width) = node.inputs[1], shape_of(node.inputs[0])[2:] or (0, 0)
    if boxes.value is not None:
        starts, ends = boxes.value[:, :2], boxes.value[:, 2:]
        centres = (starts + ends) / 2
        return bool(np.all((ends - starts >= 1) & (centres >= 0) & (centres < [width, height])))
    sums = boxes.producer.inputs if boxes.producer and boxes.producer.op == "Add" else []
    if len(sums) != 2 or sums[1].value is None or sums[1].value.ravel().tolist() != AROUND_A_POINT:
        return False
    return reading.sized.bounds_of(sums[0]).within(0, max(height, width) - 1)


def _resizes_alike(node: Node, reading: Reading) -> bool:
    before, after = shape_of(node.inputs[0]), shape_of(node.outputs[0])
    by_sizes = len(node.inputs) == 4
    ranks = (3, 4) if reading.legacy and not by_sizes else (4,)
    if len(before) not in ranks or before[:2] != after[:2] or "axes" in node.attrs:
        return False
    if by_sizes and not node.input(3):
        return False
    try:
        resampling = Resampling.of(node, reading.sized.opset)
        if resampling.mode != "nearest" and not is_float(node.inputs[0].dtype):
            return False
        if resampling.scales and np.any(value_of(resampling.scales) % 1):
            return False
        scalings = list(resampling.axes().values())
        declared = reading.declared[node.inputs[0].name].shape or ()
        if by_sizes and any(isinstance(size, str) for size in declared[2:]):
            scalings.append(ODD_SCALING)
        return all(_samples_alike(resampling, scaling) for scaling in scalings)
    except Declined:
        return False


def _samples_alike(resampling: Resampling, scaling: Scaling) -> bool:
    (indices, weights), (size, count, _) = resampling.taps(scaling), scaling
    matrix = np.zeros((count, size))
    np.add.at(matrix, (np.broadcast_to(np.arange(count), indices.shape), indices), weights)
    return np.allclose(matrix, _barracuda_taps(size, count, resampling.mode), atol=1e-4)


def _barracuda_taps(size: int, count: int, mode: str) -> np.typing.NDArray[np.float64]:
    """How much of each input pixel goes into each output pixel."""
    scale, places = np.float32(count) / np.float32(size), np.arange(count, dtype=np.float32)
    centres = np.floor(places / scale) if mode != "linear" else (places + 0.5) / scale - 0.5
    return np.maximum(1 - abs(centres.clip(0, size - 1)[:, None] - np.arange(size)), 0)
