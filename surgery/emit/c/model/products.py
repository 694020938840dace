"""Matrix products and convolutions, as one thing: a sum over a window for each place and channel.

A matrix product is a convolution whose window has one tap, with its rows for places. `tiling`
writes the layer's loops, and `tiles` the function that sums a few places and channels in registers.
"""

from dataclasses import dataclass

import numpy as np

from surgery.emit.c.model import planes
from surgery.emit.c.model.entries import Entries
from surgery.emit.c.model.steps import Convolution, MatrixProduct, Nest
from surgery.emit.c.model.tiles import tile_shape
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.lowering.windows import Slide

# With fewer, copying each tile of the input would cost more than a quarter of an instruction a
# multiply-add, or save next to nothing.
FEWEST_CHANNELS_IN_PLACE, FEWEST_PLACES_IN_PLACE = 16, 16


@dataclass(frozen=True)
class Product:
    """After the same outer axes, the views have the axes that their comments give."""

    x: View  # row, column, input
    weights: View  # tap down, tap across, input, channel
    entries: Entries  # row, column, channel
    down: Slide
    across: Slide

    @property
    def outer(self) -> tuple[int, ...]:
        return self.x.shape[:-3]

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    @property
    def channels(self) -> int:
        return self.weights.shape[-1]

    @property
    def inner_columns(self) -> range:
        """The places in a row whose window reads no padding at its sides."""
        entries = self.across.entries()
        inside = np.flatnonzero((entries[:, 0] >= 0) & (entries[:, -1] < self.x.shape[-2]))
        return range(inside[0], inside[-1] + 1) if inside.size else range(0)

    @property
    def pads_rows(self) -> bool:
        return bool(self.down.before) or self.down.reach > self.x.shape[-3]

    @property
    def pads_columns(self) -> bool:
        return len(self.inner_columns) < self.across.places


def overwritable(nest: Nest) -> Buffer | None:
    """With one tap, a tile's result can go where its input was, once that has been copied."""
    if not isinstance(nest.head, Convolution | MatrixProduct) or planes.takes(nest):
        return None
    product = product_of(nest)
    x, result = product.x, product.entries.arranged(nest.results[0])
    places = product.across.places
    if product.outer or product.down != Slide() or product.across != Slide(places=x.shape[1]):
        return None
    if product.channels < FEWEST_CHANNELS_IN_PLACE or places < FEWEST_PLACES_IN_PLACE:
        return None
    by_channel = x.strides == result.strides == (0, 1, places)
    by_place = x.strides[2] == result.strides[2] == 1 and product.channels <= product.depth
    return x.buffer if by_channel or by_place else None


def staging_size(nest: Nest) -> int:
    if not nest.is_in_place or planes.takes(nest):
        return 0
    product = product_of(nest)
    return product.depth * tile_shape(product.channels, product.across.places)[1]


def product_of(nest: Nest) -> Product:
    assert nest.first
    if isinstance(nest.head, MatrixProduct):
        return _with_one_tap(*_of_matrices(nest, nest.head, nest.first.shape))
    assert isinstance(nest.head, Convolution)
    head, (images, inputs, height, width) = nest.head, nest.head.x.shape
    channels, depth, *taps = head.weights.shape
    groups, down, across = inputs // depth, head.down, head.across
    x = head.x.split((images, groups, depth, height, width)).transposed((0, 1, 3, 4, 2))
    weights = head.weights.split((groups, channels // groups, depth, *taps))
    weights = weights.transposed((0, 3, 4, 2, 1))
    weights = weights.broadcast((images, *weights.shape))
    shape = images, groups, channels // groups, down.places, across.places
    entries = Entries(nest, lambda view: view.split(shape).transposed((0, 1, 3, 4, 2)))
    product = Product(x, weights, entries, down, across)
    if taps == [1, 1] and not product.pads_rows and not product.pads_columns:
        x = x.sliced(2, 0, down.places, down.stride).sliced(3, 0, across.places, across.stride)
        return _with_one_tap(x, weights.broadcast((*x.shape, shape[2])), entries)
    if len(product.inner_columns) < 2 and down.places > across.places:  # tiles lie along a row
        entries.rearrange(lambda view: view.swapped(2, 3))
        return Product(x.swapped(2, 3), weights.swapped(2, 3), entries, across, down)
    return product


def _of_matrices(
    nest: Nest, head: MatrixProduct, shape: tuple[int, ...]
) -> tuple[View, View, Entries]:
    x, weights = head.left, head.right
    entries = Entries(nest, lambda view: view.split(shape))
    is_constant = [view.buffer.value.data is not None for view in (x, weights)]
    # The channels of a tile are the many, and a constant can be stored in their order.
    if is_constant[0] > is_constant[1] or (shape[-1] == 1 and not is_constant[1]):
        x, weights = weights.swapped(-1, -2), x.swapped(-1, -2)
        entries.rearrange(lambda view: view.swapped(-1, -2))
    *places, channels = entries.shape
    weights = weights.split((*weights.shape[:-2], 1, *weights.shape[-2:]))
    depth = x.shape[-1]
    return x.broadcast((*places, depth)), weights.broadcast((*places, depth, channels)), entries


def _with_one_tap(x: View, weights: View, entries: Entries) -> Product:
    """All but the inputs and the channels are places, and as many as can be become one row."""
    x, weights = entries.merge(len(x.shape) - 1, [x, weights])
    *outer, depth = x.shape
    columns = outer.pop() if outer and not weights.strides[-3] else 1
    channels = weights.shape[-1]
    entries.rearrange(lambda view: view.split((*outer, 1, columns, channels)))
    weights = weights.with_axes([*weights.axes[: len(outer)], (1, 0), (1, 0), *weights.axes[-2:]])
    return Product(
        x.split((*outer, 1, columns, depth)), weights, entries, Slide(), Slide(places=columns)
    )
