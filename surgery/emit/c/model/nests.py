"""The loops of a nest."""

from surgery.emit.c.model import planes, tiling
from surgery.emit.c.model.copies import copy_lines
from surgery.emit.c.model.entries import Entries
from surgery.emit.c.model.formulas import expression
from surgery.emit.c.model.steps import COPY, Nest, Reduction
from surgery.emit.c.model.views import View
from surgery.emit.c.model.writing import Writer, axis_names, counters, literal, loop, loops


def nest_lines(nest: Nest, writer: Writer) -> list[str]:
    if isinstance(nest.head, Reduction):
        return _reduction(nest, nest.head, writer)
    if planes.takes(nest):
        return planes.lines(nest, writer)
    return tiling.lines(nest, writer) if nest.head else _elementwise(nest, writer)


def _elementwise(nest: Nest, writer: Writer) -> list[str]:
    entries = Entries(nest, lambda view: view)
    entries.merge(len(entries.shape))
    formula = nest.formulas[0]
    if len(nest.formulas) == 1 and formula.function == COPY:
        source, result = (entries.arranged(view) for view in (*formula.operands, formula.result))
        return copy_lines(result, source, writer)
    index = counters(axis_names(len(entries.shape)), entries.shape)
    return loops(index, entries.shape, entries.lines(writer, index))


def _reduction(nest: Nest, head: Reduction, writer: Writer) -> list[str]:
    assert nest.first
    shape, axis = nest.first.shape, head.axis % len(head.x.shape)
    order = [*(each for each in range(len(shape)) if each != axis), axis]

    def arrange(view: View) -> View:
        return view.split(shape).transposed(order)

    entries = Entries(nest, arrange)
    (x,) = entries.merge(len(shape) - 1, [head.x.transposed(order)])
    index = counters(axis_names(len(x.shape) - 1), x.shape)
    total, function = writer.scope.claim(["reduced"]), f"{head.function.name}_float"
    term = writer.entry(x, [*index, "k"])
    body = [
        f"float {total} = {literal(head.initial)};",
        *loop("k", x.shape[-1], [f"{total} = {expression(function, [total, term])};"]),
        *entries.lines(writer, index, total),
    ]
    return loops(index, x.shape, body)
