"""Image preparation moves into the model, so that the host passes raw pixels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Change, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Dim, DType, Tensor, Variable, is_float
from surgery.core.graph.conventions import image_layout, state_white
from surgery.core.program import Port, Program
from surgery.rewrite import Builder, adapt_input
from surgery.transforms.interface.change_layout import Layout

MANY_LEVELS = 16  # halfway from 1 to 255, as a ratio
RED_BLUE_SWAPS: dict[Dim, tuple[int, ...]] = {3: (2, 1, 0), 4: (2, 1, 0, 3)}  # by channel count


@transform("prepare_image")
class PrepareImage:
    """Prepare an image inside the model, which then takes raw pixels.

    The old input becomes `(pixels * scale - mean) / std`.

    Options:
        input: The image. By default, the only input of rank 4.
        scale: 1/255 by default, for pixels of 0..255. A Unity texture has 0..1: give 1, or else
            the generated C# scales it up first.
        mean: One number, or one per channel in the order that the model was trained on.
        std: The standard deviation, likewise.
        swap_red_blue: The host passes RGB to a model that was trained on BGR, or the reverse.
        layout: The host's layout. By default, the model's.
        model_layout: The model's own layout, where its shape does not tell.
        dtype: The host's element type. By default, the model's.
    """

    input: str | None = None
    scale: float = 1 / 255
    mean: float | tuple[float, ...] = 0.0
    std: float | tuple[float, ...] = 1.0
    swap_red_blue: bool = False
    layout: Layout | None = None
    model_layout: Layout | None = None
    dtype: Literal["uint8", "float32"] | None = None

    def __post_init__(self) -> None:
        if not self.scale or not np.all(self.std):
            raise SurgeryError("scale or std is 0", "give the values that training used")

    def apply(self, program: Program) -> Change:
        image = self._find_image(program)
        assert image.shape is not None
        layout = self.model_layout or _layout_of(image)
        channels, host = image.shape[layout.index("C")], self.layout or layout
        if self.swap_red_blue and channels not in RED_BLUE_SWAPS:
            message = f"{Port.of(image)} has no red and blue to swap"
            raise SurgeryError(message, "leave swap_red_blue out")
        mean, std = (self._per_channel(name, image, layout) for name in ("mean", "std"))
        preparation = _Preparation(
            gain=self.scale / std,
            offset=-mean / std,
            order=RED_BLUE_SWAPS[channels] if self.swap_red_blue else (),
            host=host,
            layout=layout,
            raw_type=np.dtype(self.dtype or image.dtype),
            model_type=np.dtype(image.dtype),
        )
        shape = tuple(image.shape[layout.index(axis)] for axis in host)
        change = Converted({image.name: (preparation.undo, preparation.compute)})
        state_white(image, self._white(mean, std))
        adapt_input(program, image, preparation.raw_type, shape, preparation.build)
        return change

    def _white(self, mean: Array, std: Array) -> int:
        """Of the host's pixels. A mean or std of many levels is for scaled pixels of 0..255."""
        scaled_white = 255 if max(np.abs(mean).max(), np.abs(std).max()) > MANY_LEVELS else 1
        is_bytes = self.dtype == "uint8" or scaled_white / abs(self.scale) > MANY_LEVELS
        return 255 if is_bytes else 1

    def _find_image(self, program: Program) -> Variable:
        images = [t for t in program.inputs if t.rank == 4 and is_float(t.dtype)]
        chosen = [program.find_input(self.input)] if self.input else images
        if len(chosen) != 1 or chosen[0] not in images:
            raise SurgeryError(
                "one float input of rank 4 is needed",
                f"name it with `input`; the inputs are {listing(map(Port.of, program.inputs))}",
            )
        return chosen[0]

    def _per_channel(self, option: str, image: Variable, layout: Layout) -> Array:
        values = np.array(getattr(self, option), np.float64).ravel()
        channels = (image.shape or ())[layout.index("C")]
        if values.size not in (1, channels):
            message = f"{option} has {values.size} values, and the image is {Port.of(image)}"
            raise SurgeryError(message, "give one value, or one per channel")
        return values.reshape([-1 if axis == "C" else 1 for axis in layout])


def _layout_of(image: Variable) -> Layout:
    if not (layout := image_layout(image.shape or ())):
        message = f"{Port.of(image)} could have its channels first or last"
        raise SurgeryError(message, "set model_layout to NCHW or NHWC")
    return layout


@dataclass(frozen=True)
class _Preparation:
    """As nodes for the model, and in NumPy for the original that it is compared with."""

    gain: Array
    offset: Array
    order: tuple[int, ...]  # of the channels; its own inverse
    host: Layout
    layout: Layout
    raw_type: DType
    model_type: DType

    def build(self, builder: Builder, pixels: Tensor) -> Tensor:
        x = builder.cast(pixels, self.model_type)
        x = builder.transpose(x, [self.host.index(axis) for axis in self.layout])
        if self.order:
            x = builder.op("Gather", x, self.order, axis=self.layout.index("C"))
        if (self.gain != 1).any():
            x = builder.op("Mul", x, self.gain.astype(self.model_type))
        return builder.op("Add", x, self.offset.astype(self.model_type)) if self.offset.any() else x

    def compute(self, pixels: Array) -> Array:
        x = self._swapped(pixels.transpose([self.host.index(axis) for axis in self.layout]))
        return np.ascontiguousarray(x * self.gain + self.offset, self.model_type)

    def undo(self, prepared: Array) -> Array:
        x = self._swapped((prepared - self.offset) / self.gain)
        if self.raw_type == np.uint8:
            x = x.round().clip(0, 255)
        x = x.transpose([self.layout.index(axis) for axis in self.host])
        return np.ascontiguousarray(x, self.raw_type)

    def _swapped(self, x: Array) -> Array:
        return x.take(self.order, self.layout.index("C")) if self.order else x
