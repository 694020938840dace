"""What a nest does for each entry: its formulas, and then its stores."""

from collections.abc import Callable, Sequence

from surgery.emit.c.model.formulas import expression
from surgery.emit.c.model.steps import COPY, Nest
from surgery.emit.c.model.views import View, merged
from surgery.emit.c.model.writing import Writer
from surgery.emit.c.tail import CELL_TYPES
from surgery.emit.shared.variables import noun_for


class Entries:
    """`arrange` gives each view the axes that the loops go over."""

    def __init__(self, nest: Nest, arrange: Callable[[View], View]) -> None:
        self._nest = nest
        self._arranged = {view: arrange(view) for view in (*nest.results, *nest.loads)}

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self._arranged.values())).shape

    def arranged(self, view: View) -> View:
        return self._arranged[view]

    def rearrange(self, change: Callable[[View], View]) -> None:
        self._arranged = {view: change(own) for view, own in self._arranged.items()}

    def merge(self, count: int, others: Sequence[View] = ()) -> list[View]:
        """Join what can be joined of the first axes, which `others` have too, and give those."""
        views = merged([*others, *self._arranged.values()], count)
        self._arranged = dict(zip(self._arranged, views[len(others) :], strict=True))
        return views[: len(others)]

    def lines(self, writer: Writer, index: Sequence[str], first: str = "") -> list[str]:
        """`first` is the head's result. All is read before anything is written."""
        nest, lines = self._nest, []
        known = {view: writer.entry(self._arranged[view], index) for view in nest.loads}

        def named(text: str, view: View, function: str) -> str:
            name = writer.scope.claim(noun_for(function))
            lines.append(f"const {CELL_TYPES[view.buffer.value.kind]} {name} = {text};")
            return name

        for view in nest.loads:  # compilers warn of a test that a narrow type settles
            if view.buffer.narrow_type:
                known[view] = named(known[view], view, "widen")
        if nest.first:
            known[nest.results[0]] = first
        for formula in nest.formulas:
            operands = [known[view] for view in formula.operands]
            is_copy = formula.function == COPY
            text = operands[0] if is_copy else expression(formula.function, operands)
            is_last_read = formula is nest.formulas[-1] and nest.stored == [formula.result]
            needs_no_name = is_last_read or (is_copy and "[" not in text)
            function = formula.function.removesuffix("_float").removesuffix("_int")
            known[formula.result] = text if needs_no_name else named(text, formula.result, function)
        stores = (f"{writer.entry(self._arranged[v], index)} = {known[v]};" for v in nest.stored)
        return [*lines, *stores]
