"""One output becomes several, by columns."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor, Variable
from surgery.core.program import Port, Program
from surgery.rewrite import Builder
from surgery.transforms.interface.rename import require_free
from surgery.transforms.interface.select_outputs import drop_outputs


@transform("split_output")
class SplitOutput:
    """Split an output by columns, so that pixel boxes can leave apart from 0..1 scores.

    One quantisation scale, or float16, cannot serve both ranges. Where the model ends by joining
    those very columns, the join goes, and no tensor holds both.

    Options:
        name: The output.
        into: Each new output with its number of columns, in order. One may have -1, for the rest.
        axis: The axis that holds the columns.
    """

    name: str
    into: Mapping[str, int]
    axis: int = -1

    def apply(self, program: Program) -> Change:
        whole = program.find_output(self.name)
        ranges = self._ranges(whole)
        for name in ranges:
            require_free(program, name)
        half, axis = program.half_with(whole), self.axis % (whole.rank or 1)
        parts = [Variable(name) for name in ranges]
        for part, columns in zip(parts, ranges.values(), strict=True):
            builder = Builder(half, part.name)
            builder.define(part, _columns(builder, whole, axis, columns))
        place = half.graph.outputs.index(whole)
        half.graph.outputs[place:place] = parts
        takes = {
            name: Formula((whole.name,), partial(np.take, indices=columns, axis=axis))
            for name, columns in ranges.items()
        }
        return Chain([Derived(takes), drop_outputs(program, [whole], keep_inputs=True)])

    def _ranges(self, whole: Tensor) -> dict[str, range]:
        shape = whole.shape or ()
        total = shape[self.axis] if -len(shape) <= self.axis < len(shape) else None
        if not isinstance(total, int):
            raise SurgeryError(
                f"{Port.of(whole)} has no fixed size on axis {self.axis}",
                "choose another axis, or run fix_shapes and fold_constants first",
            )
        rest = total - sum(width for width in self.into.values() if width != -1)
        widths = [rest if width == -1 else width for width in self.into.values()]
        if sum(widths) != total or min(widths, default=0) < 1:
            raise SurgeryError(
                f"{Port.of(whole)} has {total} columns on axis {self.axis}",
                f"give widths of 1 or more that add up to {total}, or choose another axis",
            )
        return dict(zip(self.into, spans(widths), strict=True))


def spans(widths: Iterable[int]) -> list[range]:
    """The columns of parts that lie side by side."""
    return [range(*pair) for pair in pairwise(accumulate(widths, initial=0))]


def _columns(builder: Builder, tensor: Tensor, axis: int, columns: range) -> Tensor:
    """Taken from what a Concat joins, if the tensor comes from one."""
    assert tensor.shape
    if len(columns) == tensor.shape[axis]:
        return tensor
    node = tensor.producer
    if node and node.op == "Concat" and node.attrs["axis"] % len(tensor.shape) == axis:
        widths = [part.shape[axis] if part.shape else None for part in node.inputs]
        known = [width for width in widths if isinstance(width, int)]
        if known == widths:
            edges = pairwise(accumulate(known, initial=0))
            shares = [range(max(columns.start - a, 0), min(columns.stop, b) - a) for a, b in edges]
            pairs = zip(node.inputs, shares, strict=True)
            return builder.concat([_columns(builder, t, axis, r) for t, r in pairs if r], axis)
    return builder.slice(tensor, axis, columns.start, columns.stop)
