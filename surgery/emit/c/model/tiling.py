"""The loops of a product, over tiles of a few places and channels."""

from dataclasses import replace

import numpy as np

from surgery.emit.c.model.products import Product, product_of
from surgery.emit.c.model.steps import Nest
from surgery.emit.c.model.tiles import Tile, tile_shape
from surgery.emit.c.model.views import View
from surgery.emit.c.model.weights import as_levels, contents
from surgery.emit.c.model.writing import (
    Writer,
    axis_names,
    counters,
    linear,
    loop,
    loops,
)
from surgery.emit.lowering.windows import Slide
from surgery.emit.shared.printing import indent


def lines(nest: Nest, writer: Writer) -> list[str]:
    return _Loops(nest, product_of(nest), writer).lines()


class _Loops:
    def __init__(self, nest: Nest, product: Product, writer: Writer) -> None:
        self._nest, self._product, self._writer = nest, product, writer
        inner = product.inner_columns
        width, self._places = tile_shape(product.channels, len(inner))
        whole = product.channels - product.channels % width
        parts = (
            range(0, whole, width),
            range(whole, product.channels, product.channels - whole or 1),
        )
        self._blocks = [part for part in parts if part]
        self._has_singles = self._places > 1 and (
            product.pads_columns or len(inner) % self._places > 0
        )
        self._outer = counters(axis_names(len(product.outer)), product.outer)
        self._row, self._column = counters(["row", "column"], product.entries.shape[-3:])
        if self._places == product.across.places:
            self._column = "0"
        self._count = "count" if self._has_singles else self._places
        self._store_weights()

    def lines(self) -> list[str]:
        product = self._product
        tile = [*self._sides(), *self._input()]
        for block in self._blocks:
            tile += self._channels(block)
        if self._has_singles:
            inner = product.inner_columns
            fits = f"column + {self._places} <= {inner.stop}"
            fits = f"column >= {inner.start} && {fits}" if inner.start else fits
            more = f"column < {product.across.places}"
            opening = f"for (int32_t column = 0, count; {more}; column += count) {{"
            row = [opening, *indent([f"count = {fits} ? {self._places} : 1;", *tile]), "}"]
        elif self._column == "0":
            row = tile
        else:
            row = loop("column", product.across.places, tile, step=self._places)
        if product.pads_rows:
            row = [
                _taps_inside("top", "bottom", self._row, product.down, product.x.shape[-3]),
                *row,
            ]
        return loops([*self._outer, self._row], [*product.outer, product.down.places], row)

    def _store_weights(self) -> None:
        """A constant is stored block by block, in the order in which the tiles read it."""
        product, writer = self._product, self._writer
        view = product.weights
        outer = view.axes[:-4]
        known = contents(view.with_axes([*((n if s else 1, s) for n, s in outer), *view.axes[-4:]]))
        self._table = self._scales = ""
        if known is None:
            return
        levels = as_levels(*known, summed=(-4, -3, -2))
        data = levels[0] if levels else known[0]
        by_outer = data.reshape(-1, int(np.prod(data.shape[-4:-1])), product.channels)
        pieces = (by_outer[..., at : at + block.step] for block in self._blocks for at in block)
        packed = np.concatenate([piece.reshape(len(by_outer), -1) for piece in pieces], axis=1)
        self._table = writer.table(packed, "weights")
        self._outer_strides = View.whole(view.buffer, (*data.shape[:-4], 1)).strides[:-1]
        if levels:
            self._scales = writer.table(levels[1], "scales")

    def _sides(self) -> list[str]:
        product = self._product
        if not product.pads_columns:
            return []
        return [_taps_inside("left", "right", self._column, product.across, product.x.shape[-2])]

    def _input(self) -> list[str]:
        """They point `x` at the first tap that is no padding."""
        product, writer = self._product, self._writer
        sides = (
            (self._row, product.down, "top" if product.pads_rows else "0"),
            (self._column, product.across, "left" if product.pads_columns else "0"),
        )
        corner = [
            linear([(place, slide.stride), (skipped, slide.dilation)], -slide.before)
            for place, slide, skipped in sides
        ]
        start = f"const float *const x = {writer.address(product.x, [*self._outer, *corner])};"
        if not self._nest.staging:
            return [start]
        to = linear([("k", self._places), ("place", 1)])
        source = linear(zip(("place", "k"), product.x.strides[-2:], strict=True))
        copy = f"{writer.name(self._nest.staging)}[{to}] = x[{source}];"
        return [start, *loop("place", self._count, loop("k", product.depth, [copy]))]

    def _channels(self, block: range) -> list[str]:
        product, width = self._product, block.step
        channel = "channel" if len(block) > 1 else str(block.start)
        body = [f"float sums[{self._places * width}];"]
        if self._has_singles:
            body.append(f"if (count == 1) {self._sum(width, 1, channel)}")
            body.append(f"else {self._sum(width, self._places, channel)}")
        else:
            body.append(self._sum(width, self._places, channel))
        place, own = counters(["place", "c"], [self._places, width])
        index = [
            *self._outer,
            self._row,
            linear([(self._column, 1), (place, 1)]),
            linear([(channel, 1), (own, 1)]),
        ]
        first = f"sums[{linear([(place, width), (own, 1)])}]"
        entry = product.entries.lines(self._writer, index, "sum" if self._scales else first)
        if self._scales:
            scale = f"{self._scales}[{self._channel_offset(index[-1], 1)}]"
            entry.insert(0, f"const float sum = {first} * {scale};")
        entry = loops([own], [width], entry)
        body += entry if place == "0" else loop(place, self._count, entry)
        if len(block) > 1:
            return loop("channel", block.stop, body, block.start, width)
        return ["{", *indent(body), "}"] if len(self._blocks) > 1 else body

    def _channel_offset(self, channel: str, size: int) -> str:
        """In a table that has `size` entries for each channel."""
        strides = (stride * self._product.channels * size for stride in self._outer_strides)
        return linear([*zip(self._outer, strides, strict=True), (channel, size)])

    def _sum(self, width: int, places: int, channel: str) -> str:
        product, writer, staging = self._product, self._writer, self._nest.staging
        down, across = product.down, product.across
        row, column, depth = product.x.strides[-3:]
        taps = down.taps, across.taps, product.depth
        tile = Tile(
            width,
            places,
            taps,
            x_strides=(row * down.dilation, column * across.dilation, depth),
            apart=column * across.stride if places > 1 else 0,
            weight_strides=product.weights.strides[-4:],
            clips=(product.pads_rows, product.pads_columns and places == 1),
        )
        if self._table:
            offset = self._channel_offset(channel, int(np.prod(taps)))
            weights = linear([(self._table, 1), (offset, 1)])
            strides = View.whole(product.weights.buffer, (*taps, width)).strides
            tile = replace(tile, weight_strides=strides, is_int8=bool(self._scales))
        else:
            weights = writer.address(product.weights, [*self._outer, "0", "0", "0", channel])
        if staging:
            tile = replace(tile, x_strides=(0, 0, self._places), apart=int(places > 1))
        arguments = ["sums", writer.name(staging) if staging else "x", weights, *tile.limits]
        return f"{tile.define(writer)}({', '.join(arguments)});"


def _taps_inside(first: str, end: str, place: str, slide: Slide, size: int) -> str:
    """Declares the first tap that reads no padding, and the end of those."""

    def taps_before(entry: int) -> str:
        distance = linear([(str(entry + slide.before), 1), (place, -slide.stride)])
        return f"taps_within({distance}, {slide.dilation}, {slide.taps})"

    return f"const int32_t {first} = {taps_before(0)}, {end} = {taps_before(size)};"
