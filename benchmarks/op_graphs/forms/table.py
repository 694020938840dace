"""What a form is. Its function takes the maker, the op and a tensor, and gives output names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.op_graphs.values import unchanged

RANKS = (1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5, 6)
ANY_RANK = (0, *RANKS)
MATRICES = tuple(rank for rank in RANKS if rank >= 2)
IMAGES = (3, 3, 4, 4, 4, 4, 4, 5)


@dataclass(frozen=True)
class Form:
    add: Callable
    ranks: Sequence[int]  # of the tensor that it takes; repeats make one likelier
    domain: Callable = unchanged  # for that tensor, if it is a graph input
    operand: int | None = 0  # the input whose types it may have; None means float32


FORMS: dict[str, Form] = {}


def form(ops: str, ranks: Sequence[int] = ANY_RANK, **options):
    def register(add):
        FORMS.update(dict.fromkeys(ops.split(), Form(add, ranks, **options)))
        return add

    return register
