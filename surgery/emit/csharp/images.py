"""The inputs that a Unity texture can fill."""

from dataclasses import dataclass

import numpy as np

from surgery.core.graph import Tensor, is_float
from surgery.core.graph.conventions import stated_white
from surgery.core.program import Program

CHANNEL_COUNTS = (1, 3, 4)
BYTE_WHITE = 255


@dataclass(frozen=True)
class Image:
    tensor: Tensor
    channels_first: bool
    channels: int
    height: int | None  # None is the texture's own
    width: int | None
    white: int

    @property
    def is_likely(self) -> bool:
        """One channel may as well be a spectrogram."""
        return self.channels > 1 or stated_white(self.tensor) is not None

    def describe(self) -> str:
        colours = {1: "one channel", 3: "RGB", 4: "RGBA"}[self.channels]
        resized = f", resized to {self.width} x {self.height}" if self.width and self.height else ""
        return f"{colours} from 0 to {self.white}, top row first{resized}"


def images_of(program: Program) -> list[Image]:
    fed = (tensor for tensor in program.inputs if tensor in program.graph.inputs)
    return [image for tensor in fed if (image := _as_image(tensor, program))]


def _as_image(tensor: Tensor, program: Program) -> Image | None:
    if not tensor.shape or len(tensor.shape) != 4:
        return None
    if not is_float(tensor.dtype) and tensor.dtype != np.uint8:
        return None
    batch, *sizes = (dim if isinstance(dim, int) else None for dim in tensor.shape)
    channels_first, channels_last = (sizes[axis] in CHANNEL_COUNTS for axis in (0, -1))
    if batch not in (1, None) or channels_first == channels_last:
        return None
    channels = sizes.pop(0 if channels_first else -1)
    assert channels
    height, width = sizes
    return Image(tensor, channels_first, channels, height, width, _white(tensor, program))


def _white(tensor: Tensor, program: Program) -> int:
    if tensor.dtype == np.uint8:
        return BYTE_WHITE
    if stated := stated_white(tensor):
        return stated
    bounds = program.ranges.get(tensor.name)
    return BYTE_WHITE if bounds and (bounds.low, bounds.high) == (0, BYTE_WHITE) else 1
