"""Which input entries a Resize reads for each output entry, and with what weights.

The arithmetic is onnxruntime's, in float32, since the last bit decides which neighbour is nearest.
It takes its functions from `xp`: NumPy where the sizes are known, and the host lowering's
namesakes where they are known only at run time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.rewrite.known import from_front, rank_of, shape_of, size_of, value_of
from surgery.rewrite.node_rewrite import Declined

Numbers: TypeAlias = Any  # whatever `xp` works on

FULL_RESIZE_SINCE = 11
HALF = np.float32(0.5)
TIE_WIDTH = 1e-6  # a coordinate this near to halfway between two entries counts as halfway


class Scaling(NamedTuple):
    before: int
    after: int
    factor: np.float32


@dataclass(frozen=True)
class Resampling:
    node: Node
    mode: str
    coordinates: str
    rounding: str | None  # None before opset 11, which floors when growing and ceils when shrinking
    scales: Tensor | None
    sizes: Tensor | None

    @classmethod
    def of(cls, node: Node, opset: int) -> "Resampling":
        mode = node.attrs.get("mode", "nearest").removeprefix("bi")
        if opset < FULL_RESIZE_SINCE or node.op == "Upsample":
            stated = node.attrs.get("scales")
            scales = Constant("scales", np.array(stated, np.float32)) if stated else node.inputs[1]
            return cls(node, mode, "asymmetric", None, scales, None)
        given, sizes = _unless_empty(node.input(2)), _unless_empty(node.input(3))
        coordinates = node.attrs.get("coordinate_transformation_mode", "half_pixel")
        rounding = node.attrs.get("nearest_mode", "round_prefer_floor")
        return cls(node, mode, coordinates, rounding, given, sizes)

    @property
    def crops(self) -> bool:
        return self.coordinates == "tf_crop_and_resize"

    @property
    def named_axes(self) -> list[int]:
        x = self.node.inputs[0]
        return [from_front(axis, x) for axis in self.node.attrs.get("axes", range(rank_of(x)))]

    def axes(self) -> dict[int, Scaling]:
        """The axes whose contents change. onnxruntime copies an input whose shape stays."""
        if self.crops:
            raise Declined("it crops as well as resizes")
        return self.axes_with_crops()

    def axes_with_crops(self) -> dict[int, Scaling]:
        """As in onnxruntime, an axis with a scale of 1 is not cropped."""
        scalings = self._scalings()
        return scalings if any(before != after for before, after, _ in scalings.values()) else {}

    def crop_sources(self, axis: int, scaling: Scaling) -> Array:
        """Where each output entry lies among the input's. It may lie outside them."""
        start, end = value_of(self.node.inputs[1]).reshape(2, -1)[:, self.named_axes.index(axis)]
        start, end, last, count = np.array([start, end, scaling.before - 1, scaling.after], "f4")
        if count == 1:
            return np.array([HALF * (start + end) * last])
        return start * last + np.arange(count, dtype=np.float32) * (end - start) * last / (
            count - 1
        )

    def _scalings(self) -> dict[int, Scaling]:
        x, y = self.node.inputs[0], self.node.outputs[0]
        if self.scales:
            factors = zip(self.named_axes, value_of(self.scales), strict=True)
            changed = {axis: (size_of(x, axis), f) for axis, f in factors if f != 1}
            return {a: Scaling(n, int(np.float32(n) * f), f) for a, (n, f) in changed.items()}
        if self.node.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            return self._keeping_aspect_ratio()
        resized = [axis for axis in self.named_axes if shape_of(x)[axis] != shape_of(y)[axis]]
        lengths = {axis: (size_of(x, axis), size_of(y, axis)) for axis in resized}
        return {a: Scaling(n, m, np.float32(m) / np.float32(n)) for a, (n, m) in lengths.items()}

    def taps(self, scaling: Scaling) -> tuple[Array, Array]:
        """Indices and weights, each with a row per tap and a column per output entry."""
        before, after, factor = np.array(scaling, np.float32)
        # This one mode onnxruntime works out in float64, and rounds at the end.
        wide = np.float64 if self.coordinates == "half_pixel_symmetric" else np.float32
        at = self.sources(np, np.arange(after, dtype=wide), before, after, factor)
        return self.taps_at(at.astype(np.float32), scaling)

    def taps_at(self, at: Array, scaling: Scaling) -> tuple[Array, Array]:
        before, _, factor = np.array(scaling, np.float32)
        if self.mode == "nearest":
            nearest = self.nearest(np, at, factor).clip(0, before - 1).astype(np.int64)[None]
            return nearest, np.ones(nearest.shape)
        sharpness = min(factor, 1) if self.node.attrs.get("antialias") else 1
        indices, weights = np.stack(list(self.neighbours(np, at, sharpness)), axis=1)
        if self.node.attrs.get("exclude_outside"):
            weights[(indices < 0) | (indices >= before)] = 0
        return indices.clip(0, before - 1).astype(np.int64), weights / weights.sum(axis=0)

    def sources(
        self, xp: Any, positions: Numbers, before: Numbers, after: Numbers, factor: Numbers
    ) -> Numbers:
        """Where each of the output's `positions` lies among the input's entries."""
        centred = (positions + 0.5) / factor - 0.5
        match self.coordinates:
            case "align_corners":
                return positions * (before - 1) / xp.maximum(after - 1, 1)
            case "asymmetric":
                return positions / factor
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + before / 2 * (1 - after / (factor * before))
            case "pytorch_half_pixel":
                return xp.where(xp.less(1, after), centred, 0)
            case "tf_half_pixel_for_nn":  # the one formula that would shift an unscaled axis
                return xp.where(xp.equal(factor, 1), positions, (positions + 0.5) / factor)
        raise Declined(f"its coordinate mode is {self.coordinates}")

    def nearest(self, xp: Any, at: Numbers, factor: Numbers) -> Numbers:
        """The entry that each coordinate rounds to. It may lie outside the input."""
        below, above = xp.floor(at), xp.ceil(at)
        match self.rounding:
            case "floor":
                return below
            case "ceil":
                return above
            case "round_prefer_floor":
                return xp.where(xp.less(at - below, 0.5 + TIE_WIDTH), below, above)
            case "round_prefer_ceil":
                return xp.where(xp.less(at - below, 0.5 - TIE_WIDTH), below, above)
        return xp.where(xp.less(factor, 1), above, below)

    def neighbours(
        self, xp: Any, at: Numbers, sharpness: float = 1
    ) -> Iterator[tuple[Numbers, Numbers]]:
        """Each tap's entries, which may lie outside the input, and their weights."""
        below, cubic = xp.floor(at), self.mode == "cubic"
        reach = math.ceil((2 if cubic else 1) / sharpness)
        for offset in range(1 - reach, reach + 1):
            entries = below + offset
            distance = xp.abs(entries - at) * sharpness
            yield entries, self._cubic(xp, distance) if cubic else xp.maximum(1 - distance, 0)

    def _cubic(self, xp: Any, distance: Numbers) -> Numbers:
        """Keys' convolution kernel."""
        a = self.node.attrs.get("cubic_coeff_a", -0.75)
        near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
        far = (((distance - 5) * distance + 8) * distance - 4) * a
        return xp.where(xp.less(distance, 1), near, xp.where(xp.less(distance, 2), far, 0))

    def _keeping_aspect_ratio(self) -> dict[int, Scaling]:
        assert self.sizes is not None
        lengths = {axis: size_of(self.node.inputs[0], axis) for axis in self.named_axes}
        ratios = value_of(self.sizes).astype(np.float32) / np.array([*lengths.values()], np.float32)
        fitting = self.node.attrs["keep_aspect_ratio_policy"] == "not_larger"
        factor = ratios.min() if fitting else ratios.max()
        return {axis: Scaling(n, int(n * factor + HALF), factor) for axis, n in lengths.items()}


def _unless_empty(tensor: Tensor | None) -> Tensor | None:
    return tensor if tensor and tensor.size != 0 else None
