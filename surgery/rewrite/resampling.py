"""Which input entries a Resize reads for each output entry, and with what weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.weights import Array
from surgery.rewrite.known import (
    from_front,
    rank_of,
    shape_of,
    size_of,
    value_of,
)
from surgery.rewrite.node_rewrite import Declined

FULL_RESIZE_SINCE = 11
# In float32, as runtimes compute them: the last bit decides which neighbour is nearest.
HALF = np.float32(0.5)
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - HALF),
    "round_prefer_ceil": lambda at: np.floor(at + HALF),
    "floor": np.floor,
    "ceil": np.ceil,
}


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
        given, sizes = (t if t and t.size != 0 else None for t in (node.input(2), node.input(3)))
        coordinates = node.attrs.get("coordinate_transformation_mode", "half_pixel")
        rounding = node.attrs.get("nearest_mode", "round_prefer_floor")
        return cls(node, mode, coordinates, rounding, given, sizes)

    @property
    def named_axes(self) -> list[int]:
        x = self.node.inputs[0]
        return [from_front(axis, x) for axis in self.node.attrs.get("axes", range(rank_of(x)))]

    def axes(self) -> dict[int, Scaling]:
        """The axes whose contents change."""
        if self.coordinates == "tf_crop_and_resize":
            raise Declined("it crops as well as resizes")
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
        at, last = self._source_coordinates(scaling), scaling.before - 1
        if self.mode == "nearest":
            rounding = self.rounding or ("ceil" if scaling.factor < 1 else "floor")
            nearest = ROUNDINGS[rounding](at).clip(0, last).astype(np.int64)[None]
            return nearest, np.ones(nearest.shape)
        attrs = self.node.attrs
        sharpness = min(float(scaling.factor), 1) if attrs.get("antialias") else 1
        reach = math.ceil((1 if self.mode == "linear" else 2) / sharpness)
        indices = np.floor(at).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        distances = np.abs(indices - at) * sharpness
        if self.mode == "linear":
            weights = np.maximum(1 - distances, 0)
        else:
            weights = _cubic(distances, attrs.get("cubic_coeff_a", -0.75))
        if attrs.get("exclude_outside"):
            weights *= (indices >= 0) & (indices <= last)
        return indices.clip(0, last), weights / weights.sum(axis=0)

    def _keeping_aspect_ratio(self) -> dict[int, Scaling]:
        assert self.sizes is not None
        lengths = {axis: size_of(self.node.inputs[0], axis) for axis in self.named_axes}
        ratios = value_of(self.sizes).astype(np.float32) / np.array([*lengths.values()], np.float32)
        fitting = self.node.attrs["keep_aspect_ratio_policy"] == "not_larger"
        factor = ratios.min() if fitting else ratios.max()
        return {axis: Scaling(n, int(n * factor + HALF), factor) for axis, n in lengths.items()}

    def _source_coordinates(self, scaling: Scaling) -> Array:
        before, after, factor = scaling
        at = np.arange(after, dtype=np.float32)
        centred = (at + HALF) / factor - HALF
        match self.coordinates:
            case "asymmetric":
                return at / factor
            case "align_corners":
                return at * (before - 1) / max(after - 1, 1)
            case "tf_half_pixel_for_nn":
                return (at + HALF) / factor
            case "pytorch_half_pixel" if after == 1:
                return at
            case "half_pixel_symmetric":
                return centred + before / 2 * (1 - after / (factor * before))
        return centred


def _cubic(distance: Array, a: float) -> Array:
    """Keys' convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
