"""A loop's constant initial state as one row, so that a free batch need not be measured."""

from collections.abc import Sequence

from surgery.core.graph import Graph, Tensor
from surgery.core.graph.ops import ELEMENTWISE
from surgery.core.graph.randomness import is_random
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.axes import shared_axes
from surgery.transforms.recurrent.analysis.recurrences import Axis
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import REPEATING_OPS


def as_single_rows(body: Graph, arguments: Sequence[Tensor], b: Builder) -> Sequence[Tensor]:
    """The first iteration's arguments. They stay unless the body broadcasts every such row."""
    rows: dict[Tensor, Tensor] = {}
    batches: set[Axis] = set()
    for inner, outer in zip(body.inputs, arguments, strict=True):
        free = [axis for axis, dim in enumerate(outer.shape or ()) if isinstance(dim, str)]
        value = repeated_value(outer) if len(free) == 1 else None
        if value is not None:
            rows[outer] = b.constant(value, name="initial")
            batches.add(Axis(inner, free[0]))
    if not _is_broadcast(body, batches, b.program.opset):
        return arguments
    return [rows.get(tensor, tensor) for tensor in arguments]


def _is_broadcast(body: Graph, batches: set[Axis], opset: int) -> bool:
    """Whether each row meets a whole batch elementwise before its size can matter."""
    single = {axis.tensor: axis for axis in batches}
    for node in body.nodes:
        read = {single[tensor] for tensor in node.reads() if tensor in single}
        if not read:
            continue
        group = next((group for group in shared_axes(node, opset) if read.issubset(group)), None)
        if group is None or node.op in REPEATING_OPS or is_random(node):
            return False
        others = [axis for axis in group if axis.tensor in node.inputs and axis not in read]
        if all(axis.size == 1 for axis in others):
            single |= {axis.tensor: axis for axis in group if axis.tensor in node.outputs}
        elif node.op not in ELEMENTWISE:
            return False
    return single.keys().isdisjoint(body.outputs)
