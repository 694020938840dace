"""How much time and memory running a model for verification may take."""

import math
from collections.abc import Iterable, Sequence

from surgery.core.analysis.summary import cost_of
from surgery.core.base.errors import NativeError
from surgery.core.base.limits import LARGEST_COMPUTED_BYTES, MOST_MADE_UP_VALUES
from surgery.core.graph import Tensor
from surgery.core.program import Port, Program

# In multiply-adds, of which a core does some ten thousand million a second.
EDGE_WORK = 2e9
WORK_OF_A_CALL, WORK_OF_A_NODE, WORK_OF_A_FEED, WORK_OF_A_VALUE = 5e6, 2e4, 200, 10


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


class EdgeBudget:
    """How many runs on edges a model gets. It counts work and not time, so that verdicts repeat."""

    def __init__(self, program: Program, least_runs: int, share: float = 1) -> None:
        nodes = [node for half in program.halves for node in half.nodes()]
        computed = sum(_static_count(tensor) for node in nodes for tensor in node.outputs)
        self._fixed_work = WORK_OF_A_CALL + WORK_OF_A_NODE * (
            len(nodes) + 10 * len(program.outputs)
        )
        self._work = cost_of(program.graph.nodes, ()).multiply_adds + WORK_OF_A_VALUE * computed
        self._static_counts = [_static_count(tensor) for tensor in program.inputs]
        self._left, self._free_runs = EDGE_WORK * share, least_runs

    def admits(self, shapes: Sequence[tuple[int, ...]], calls: int) -> bool:
        """Charge for a case with inputs of these shapes, if it can be afforded."""
        counts = [math.prod(shape) for shape in shapes]
        growths = (
            count / static for count, static in zip(counts, self._static_counts, strict=True)
        )
        work = (
            self._fixed_work + self._work * max(growths, default=1) + WORK_OF_A_FEED * sum(counts)
        )
        if not can_make_up(shapes) or (work * calls > self._left and self._free_runs <= 0):
            return False
        self._left, self._free_runs = self._left - work * calls, self._free_runs - 1
        return True


def _static_count(tensor: Tensor) -> int:
    return max(math.prod(dim for dim in tensor.shape or () if isinstance(dim, int)), 1)
