"""Loops that only move entries."""

from surgery.emit.c.model.views import View, merged
from surgery.emit.c.model.writing import (
    Writer,
    axis_names,
    counters,
    linear,
    loops,
)

SHORTEST_RUN = 5  # that is copied by a call


def copy_lines(result: View, source: View, writer: Writer, start: str = "") -> list[str]:
    """`start` is where the source begins, if it is not its view's own address."""
    result, source = merged([result, source])
    index = counters(axis_names(len(result.shape)), result.shape)
    is_long_run = bool(index) and result.shape[-1] >= SHORTEST_RUN and result.strides[-1] == 1
    outer = index[:-1]
    offset = linear(zip(index, source.strides, strict=True))
    read = f"{start}[{offset}]" if start else writer.entry(source, index)
    if is_long_run and result.buffer.value.kind == "float" and source.strides[-1] in (0, 1):
        row = linear([(start, 1), *zip(outer, source.strides, strict=False)]) if start else ""
        call = "copy_floats" if source.strides[-1] else "fill_floats"
        given = (row or writer.address(source, outer)) if source.strides[-1] else read
        line = f"{call}({writer.address(result, outer)}, {given}, {result.shape[-1]});"
        return loops(outer, result.shape, [line])
    return loops(index, result.shape, [f"{writer.entry(result, index)} = {read};"])
