"""How much time and memory running a model for verification may take."""

import math
from collections.abc import Iterable

from surgery.core.analysis.summary import cost_of
from surgery.core.base.errors import NativeError
from surgery.core.base.limits import LARGEST_COMPUTED_BYTES, MOST_MADE_UP_VALUES
from surgery.core.program import Port, Program


def time_limit(program: Program) -> float:
    """Seconds for loading the model and one run, many times what a slow laptop needs."""
    cost = cost_of(program.graph.nodes, program.graph.all_tensors())
    return 20 + cost.nodes / 200 + cost.weight_bytes / 2e6 + cost.multiply_adds / 2e8


def refuse_huge_tensors(program: Program) -> None:
    for tensor in (tensor for node in program.graph.nodes for tensor in node.outputs):
        item_bytes = 0 if tensor.dtype is None else tensor.dtype.itemsize
        if (tensor.size or 0) * item_bytes > LARGEST_COMPUTED_BYTES:
            raise NativeError(f"{Port.of(tensor)} is past the limit of 8 GiB for one tensor")


def can_make_up(shapes: Iterable[tuple[int, ...]]) -> bool:
    return sum(map(math.prod, shapes)) <= MOST_MADE_UP_VALUES
