"""Windows that stay within one channel: depthwise convolutions and pools.

A padded window reads a copy of its channel with a border, so its loop has no tests, and its result
can take the place of its input.
"""

import math

import numpy as np

from surgery.emit.c.model.copies import copy_lines
from surgery.emit.c.model.entries import Entries
from surgery.emit.c.model.formulas import WITH_A_LIMIT
from surgery.emit.c.model.steps import Convolution, Nest, Pooling
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.c.model.weights import as_levels, contents
from surgery.emit.c.model.writing import (
    Writer,
    counters,
    linear,
    literal,
    loop,
    loops,
)

MOST_SPELT_TAPS = 25  # whose weights still fit in a Cortex-M4's 32 registers


def takes(nest: Nest) -> bool:
    head = nest.head
    if isinstance(head, Convolution):
        channels, depth = head.weights.shape[:2]
        return depth == 1 and channels == head.x.shape[1]
    return isinstance(head, Pooling)


def staging_size(nest: Nest) -> int:
    if not takes(nest):
        return 0
    head = _head(nest)
    sides = list(zip((head.down, head.across), head.x.shape[2:], strict=True))
    is_padded = any(slide.before or slide.reach > size for slide, size in sides)
    return head.down.reach * head.across.reach if is_padded else 0


def overwritable(nest: Nest) -> Buffer | None:
    if not staging_size(nest):
        return None
    head = _head(nest)
    shrinks = head.down.places * head.across.places <= math.prod(head.x.shape[2:])
    return head.x.buffer if shrinks else None


def lines(nest: Nest, writer: Writer) -> list[str]:
    assert nest.first
    head, shape = _head(nest), nest.first.shape
    down, across = head.down, head.across
    entries = Entries(nest, lambda view: view.split(shape))
    plane, place = counters(["image", "channel"], shape), counters(["row", "column"], shape[2:])
    source, opening, staging = head.x, [], []
    if nest.staging:
        padded = View.whole(nest.staging, (down.reach, across.reach))
        border = literal(head.initial if isinstance(head, Pooling) else 0.0)
        opening = [f"fill_floats({writer.address(padded)}, {border}, {padded.size});"]
        staging = _staging_lines(head, padded, plane, writer)
        source = padded.broadcast((*shape[:2], *padded.shape))
    corners = source.sliced(2, 0, down.places, down.stride)
    corners = corners.sliced(3, 0, across.places, across.stride)
    steps = source.strides[2] * down.dilation, source.strides[3] * across.dilation
    setup, weights = _weights(nest, plane[1], writer)
    body = [
        f"const float *const at = {writer.address(corners, [*plane, *place])};",
        *_window_lines(head, steps, weights),
        *entries.lines(writer, [*plane, *place], "window"),
    ]
    each_plane = [*staging, *setup, *loops(place, shape[2:], body)]
    return [*opening, *loops(plane, shape, each_plane)]


def _head(nest: Nest) -> Convolution | Pooling:
    assert isinstance(nest.head, Convolution | Pooling)
    return nest.head


def _staging_lines(
    head: Convolution | Pooling, padded: View, plane: list[str], writer: Writer
) -> list[str]:
    image = head.x.with_axes(head.x.axes[2:])
    for axis, slide in enumerate((head.down, head.across)):
        count = min(image.shape[axis], slide.reach - slide.before)
        if count <= 0:
            return []
        image, padded = image.sliced(axis, 0, count), padded.sliced(axis, slide.before, count)
    start = f"const float *const plane = {writer.address(head.x, plane)};"
    return [start, *copy_lines(padded, image, writer, "plane")]


def _weights(nest: Nest, channel: str, writer: Writer) -> tuple[list[str], str]:
    """Lines that fetch one channel's weights, and the spelling of one, with {} for its number."""
    if not isinstance(nest.head, Convolution):
        return [], ""
    view = nest.head.weights
    taps, known = math.prod(view.shape[2:]), contents(view)
    start = linear([(channel, taps)])
    if known is None:
        spelling = writer.entry(
            view, [channel, "0", f"{{0}} / {view.shape[3]}", f"{{0}} % {view.shape[3]}"]
        )
    elif levels := as_levels(*known, summed=(1, 2, 3)):
        table, steps = writer.table(levels[0], "weights"), levels[1]
        spelling = f"{table}[{start} + {{0}}] * {writer.table(steps, 'scales')}[{channel}]"
    else:
        spelling = f"{writer.table(known[0], 'weights')}[{start} + {{0}}]"
    if taps > MOST_SPELT_TAPS:
        return [], f"({spelling})"
    return [f"const float w{tap} = {spelling.format(tap)};" for tap in range(taps)], "w{0}"


def _window_lines(head: Convolution | Pooling, steps: tuple[int, int], weights: str) -> list[str]:
    """They leave the result in `window`."""

    def accumulate(term: str, tap: str) -> str:
        if isinstance(head, Convolution):
            return f"window += {term} * {weights.format(tap)};"
        if head.function.name == "add":
            return f"window += {term};"
        template = WITH_A_LIMIT["maximum_float"].replace("a", "window")
        return f"window = {template.replace('b', term)};"

    shape = head.down.taps, head.across.taps
    first = literal(head.initial if isinstance(head, Pooling) else 0.0)
    if math.prod(shape) > MOST_SPELT_TAPS:
        term = f"at[{linear(zip('jk', steps, strict=True))}]"
        tap = f"({linear([('j', shape[1]), ('k', 1)])})"
        return [
            f"float window = {first};",
            *loop("j", shape[0], loop("k", shape[1], [accumulate(term, tap)])),
        ]
    terms = [f"at[{np.dot(tap, steps)}]" for tap in np.ndindex(shape)]
    opening = f"{terms[0]} * {weights.format(0)}" if weights else terms[0]
    rest = (accumulate(term, str(tap)) for tap, term in enumerate(terms) if tap)
    return [f"float window = {opening};", *rest]
