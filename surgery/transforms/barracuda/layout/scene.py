"""What is known of the original's tensors while the new graph is built."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.program import Program
from surgery.transforms.barracuda.layout import views
from surgery.transforms.barracuda.layout.canvas import ONNX_AXIS, TO_NCHW, Canvas
from surgery.transforms.barracuda.layout.importers import BarracudaVersion, sized_copy
from surgery.transforms.barracuda.layout.views import SAMPLES, Lowered, Sheet, Unfit, View

Lowering: TypeAlias = Callable[[Node, "Scene"], Lowered | list[Lowered]]

LOWERINGS: dict[str, Lowering] = {}


def lowers(*ops: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register


class Scene:
    """`original` is a copy with a free batch set to `SAMPLES`. Lowerings read its nodes."""

    def __init__(self, program: Program, version: BarracudaVersion) -> None:
        self.original = sized_copy(program, SAMPLES)
        self.canvas = Canvas(program, version)
        self.values: dict[Tensor, Lowered] = {}
        free = any(tensor.static_shape is None for tensor in program.graph.inputs)
        larger = sized_copy(program, SAMPLES + 1) if free else self.original
        self._larger = {tensor.name: tensor for tensor in larger.graph.all_tensors()}
        self._batched_input: Sheet | None = None

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        if tensor.static_shape is None or self._larger[tensor.name].static_shape is None:
            raise Unfit(f'has a tensor whose size is not known, "{tensor.name}"')
        return tensor.static_shape

    def batch_axes(self, tensor: Tensor) -> list[int]:
        sizes = zip(self.shape(tensor), self._larger[tensor.name].shape or (), strict=False)
        return [axis for axis, (small, large) in enumerate(sizes) if small != large]

    def value(self, tensor: Tensor) -> Lowered:
        if tensor in self.values:
            return self.values[tensor]
        value, other = tensor.value, self._larger[tensor.name]
        assert value is not None
        computed = tensor.producer and other.shape == tensor.shape
        if computed and not np.array_equal(value, np.asarray(other.value), equal_nan=True):
            raise Unfit("computes with the size of a free batch")
        return value

    def fixed(self, tensor: Tensor) -> Array:
        value = self.value(tensor)
        if isinstance(value, View):
            raise Unfit(f'needs "{tensor.name}" to be a constant')
        return value

    def view(self, tensor: Tensor) -> View:
        """The tensor as a view, even if it is a constant."""
        value = self.value(tensor)
        if isinstance(value, View):
            return value
        axes = self.batch_axes(tensor)
        if not axes:
            sheet = self.spread(value.reshape(1, 1, 1, -1), batched=False)
            return View(sheet, sheet.places().reshape(value.shape))
        batch_first = np.moveaxis(value, axes[0], 0)
        sheet = self.spread(batch_first.reshape(SAMPLES, 1, 1, -1), batched=True)
        return View(sheet, np.moveaxis(sheet.places().reshape(batch_first.shape), 0, axes[0]))

    def spread(self, array: Array, *, batched: bool) -> Sheet:
        """A sheet of constant values, given as [N, H, W, C], that follows a free batch."""
        array = views.one_sample(array) if batched else array
        tensor: Tensor = self.canvas.constant(array.transpose(TO_NCHW))
        if batched:
            tensor = self.canvas.b.op("Add", self._zero_per_sample, tensor)
        return Sheet(tensor, array.shape, batched)

    def admit(self, tensor: Tensor, shape: Sequence[int], *, batched: bool) -> View:
        """View a new tensor of rank 4 or less, which Barracuda holds with axis 1 last."""
        samples = SAMPLES if batched else 1
        if len(shape) < 2:
            rows, channels, height, width = samples, math.prod(shape) // samples, 1, 1
            tensor = self.canvas.reshape(tensor, (channels,))
        else:
            rows, channels, height, width = _as_nchw(shape)
        if len(shape) == 3:
            tensor = self.canvas.reshape(tensor, (channels, height, width))
        sheet = Sheet(tensor, (rows // samples, height, width, channels), batched)
        if batched and self._batched_input is None:
            self._batched_input = sheet
        return View(sheet, sheet.places().transpose(TO_NCHW).reshape(shape))

    def present(self, view: View) -> Tensor:
        """The reverse of `admit`: a tensor with the view's own shape."""
        canvas, shape = self.canvas, view.places.shape
        if len(shape) > 4:
            raise Unfit(f"needs a tensor of rank {len(shape)}, and 4 is the most that is safe")
        if len(shape) < 2:
            row = canvas.arrange(view.sheet, view.places.reshape(view.sheet.samples, 1, 1, -1))
            flat = canvas.reshape(row.tensor, ())
            return flat if shape else canvas.b.squeeze(flat, [0])
        places = view.places.reshape(_as_nchw(shape)).transpose(ONNX_AXIS)
        return canvas.reshape(canvas.arrange(view.sheet, places).tensor, shape[1:])

    @cached_property
    def _zero_per_sample(self) -> Tensor:
        source, b = self._batched_input, self.canvas.b
        assert source
        first = source.places().reshape(SAMPLES, 1, 1, -1)[..., :1]
        column = self.canvas.as_map(self.canvas.arrange(source, first))
        return b.cast(b.op("Less", column, column), np.float32)


def _as_nchw(shape: Sequence[int]) -> tuple[int, ...]:
    """A shape of rank 2 to 4, with 1 for the height and the width that it lacks."""
    return (*shape[:2], *[1] * (4 - len(shape)), *shape[2:])
