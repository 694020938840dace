"""The geometry that convolutions and pools share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surgery.core.graph import Array, Node
from surgery.core.program import Program
from surgery.rewrite.known import is_used, size_of, sizes_of
from surgery.rewrite.node_rewrite import Declined


@dataclass(frozen=True)
class Window:
    """A sliding window, with one entry for each spatial axis."""

    node: Node
    kernel: list[int]
    strides: list[int]
    dilations: list[int]

    @classmethod
    def of(cls, node: Node) -> "Window":
        kernel = node.attrs.get("kernel_shape") or sizes_of(node.inputs[1], 2)
        ones = [1] * len(kernel)
        return cls(node, kernel, *(node.attrs.get(key) or ones for key in ("strides", "dilations")))

    @property
    def reach(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    @property
    def output_padding(self) -> list[int]:
        return self.node.attrs.get("output_padding") or [0] * len(self.kernel)

    def taps(self, axis: int) -> Array:
        """The input entry that each tap (a row) of a convolution reads for each output entry.

        Where it reads padding, or nothing, the index lies outside the input.
        """
        size, stride = size_of(self.node.inputs[0], axis + 2), self.strides[axis]
        start, end = self.pads()[axis :: len(self.kernel)]
        offsets = np.arange(0, self.reach[axis], self.dilations[axis])[:, None]
        if self.node.op != "ConvTranspose":
            return np.arange(-start, size + end - self.reach[axis] + 1, stride) + offsets
        whole = (size - 1) * stride + self.reach[axis] + self.output_padding[axis]
        places = np.arange(start, whole - end) - offsets
        return np.where(places % stride, -1, places // stride)

    def pads(self) -> list[int]:
        """The padding at every start, then at every end, however the node spells it."""
        attrs, count = self.node.attrs, len(self.kernel)
        mode = attrs.get("auto_pad", "NOTSET")
        if not mode.startswith("SAME") and "output_shape" not in attrs:
            stated = attrs.get("pads") if mode == "NOTSET" else None
            return list(stated or [0] * 2 * count)
        totals = [self._total_padding(axis) for axis in range(count)]
        smaller, larger = [n // 2 for n in totals], [n - n // 2 for n in totals]
        return smaller + larger if mode == "SAME_UPPER" else larger + smaller

    def attrs_with(self, **changes: Any) -> dict[str, Any]:
        """The node's attributes for `Builder.op`, which leaves out those set to None."""
        return self.node.attrs | changes

    def _total_padding(self, axis: int) -> int:
        x, attrs = self.node.inputs[0], self.node.attrs
        stride, reach = self.strides[axis], self.reach[axis]
        if self.node.op != "ConvTranspose":
            leftover = size_of(x, axis + 2) % stride if stride > 1 else 0
            return max(reach - (leftover or stride), 0)
        excess = reach - stride + self.output_padding[axis]
        if "output_shape" not in attrs:
            return max(excess, 0)
        wanted = attrs["output_shape"][axis - len(self.kernel)]
        total = size_of(x, axis + 2) * stride + excess - wanted
        if total < 0:
            raise Declined("its output_shape is larger than its input can fill")
        return total


def refuse_indices(node: Node, program: Program) -> None:
    if is_used(node, 1, program):
        raise Declined("its indices output is used")
