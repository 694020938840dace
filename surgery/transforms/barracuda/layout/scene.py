"""What is known of the original's tensors while the new graph is built."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.program import Program
from surgery.transforms.barracuda.layout import views
from surgery.transforms.barracuda.layout.batch import Batch
from surgery.transforms.barracuda.layout.canvas import ONNX_AXIS, TO_NCHW, Canvas
from surgery.transforms.barracuda.layout.importers import BarracudaVersion, sized_copy
from surgery.transforms.barracuda.layout.integers import Integers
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
        self.namesakes: dict[Tensor, Tensor] = {}  # new tensors that equal one of the original's
        self.batch = Batch(program, self.original)
        self.integers = Integers(self.original)
        self._inputs: dict[str, Sheet] = {}  # the first that has each free size
        self._first_input: Sheet | None = None
        self._zeros: dict[Sheet, Tensor] = {}

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        self.batch.axes(tensor)  # refuses a size that is unknown, or right for this batch alone
        assert tensor.static_shape is not None
        return tensor.static_shape

    def value(self, tensor: Tensor) -> Lowered:
        if tensor.size == 0:
            raise Unfit(f'needs "{tensor.name}", and Barracuda has no empty tensors')
        if tensor in self.values:
            return self.values[tensor]
        self.batch.require_steady(tensor)
        assert tensor.value is not None
        return tensor.value

    def may_hold_nan(self, tensor: Tensor) -> bool:
        return self.original.bounds_of(tensor).may_be_nan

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
        axes = self.batch.axes(tensor)
        if not axes:
            return self.view_of(value)
        like, *others = self.inputs_behind(tensor)
        if others:
            raise Unfit("repeats a constant for several free sizes")
        batch_first = np.moveaxis(value, axes[0], 0)
        sheet = self.spread(batch_first.reshape(SAMPLES, 1, 1, -1), like=like)
        return View(sheet, np.moveaxis(sheet.places().reshape(batch_first.shape), 0, axes[0]))

    def view_of(self, value: Array) -> View:
        sheet = self.spread(value.reshape(1, 1, 1, -1), like=None)
        return View(sheet, sheet.places().reshape(value.shape))

    def computed(self, view: View) -> View:
        """The same values, in a tensor that no importer takes for a constant."""
        if view.sheet.tensor.value is None:
            return view
        if self._first_input is None:
            raise Unfit("has to be computed, and the model has no input")
        b, source = self.canvas.b, self._first_input
        first = source.places().reshape(source.samples, 1, 1, -1)[..., :1]
        number = self.canvas.as_map(self.canvas.arrange(source, first))
        number = b.slice(number, 0, 0, 1) if source.batched else number
        zero = b.cast(b.op("Less", number, number), np.float32)
        tensor = b.op("Add", zero, self.canvas.as_map(view.sheet))
        return View(view.sheet.with_tensor(tensor), view.places)

    def spread(self, array: Array, *, like: Sheet | None) -> Sheet:
        """A sheet of constant values, given as [N, H, W, C], with the batch of another sheet."""
        batched = like is not None and like.batched
        array = views.one_sample(array) if batched else array
        tensor: Tensor = self.canvas.constant(array.transpose(TO_NCHW))
        if like and batched:
            tensor = self.canvas.b.op("Add", self.zero_per_sample(like), tensor)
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
        return View(sheet, sheet.places().transpose(TO_NCHW).reshape(shape))

    def admit_input(self, sized: Tensor, values: Tensor) -> None:
        sizes = self.batch.origins[sized]
        view = self.values[sized] = self.admit(values, self.shape(sized), batched=bool(sizes))
        self._inputs = dict.fromkeys(sizes, view.sheet) | self._inputs
        self._first_input = self._first_input or view.sheet

    def inputs_behind(self, tensor: Tensor) -> list[Sheet]:
        """An input for each free size that the tensor follows."""
        sizes = self.batch.origins[tensor]
        if not sizes or not sizes <= self._inputs.keys():
            raise Unfit("takes its size from something other than an input's batch")
        return [self._inputs[size] for size in sorted(sizes)]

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

    def zero_per_sample(self, like: Sheet) -> Tensor:
        """Zeros of the shape [N, 1, 1, 1]. Where there is one free size, they are made once."""
        source = next(iter(self._inputs.values())) if len(self.batch.sizes) == 1 else like
        b = self.canvas.b
        if source not in self._zeros:
            first = source.places().reshape(SAMPLES, 1, 1, -1)[..., :1]
            column = self.canvas.as_map(self.canvas.arrange(source, first))
            self._zeros[source] = b.cast(b.op("Less", column, column), np.float32)
        return self._zeros[source]


def _as_nchw(shape: Sequence[int]) -> tuple[int, ...]:
    """A shape of rank 2 to 4, with 1 for the height and the width that it lacks."""
    return (*shape[:2], *[1] * (4 - len(shape)), *shape[2:])
