"""What one call of a model costs, and how much its steps add to that."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from surgery.core.analysis.summary import multiply_adds
from surgery.core.graph import Constant, Node
from surgery.core.graph.ops import LOOPS
from surgery.core.program import Program
from surgery.core.shapes.control_flow import chosen_branch
from surgery.transforms.recurrent.analysis.lengths import length_of

WORTH_SAYING = 2  # times the original
LEAST_WORTH_SAYING = 1000  # multiply-adds or bytes


class Burden(NamedTuple):
    """Of a model with its tail. Free sizes count as 1, and so does a free number of turns."""

    multiply_adds: int
    weight_bytes: int

    @classmethod
    def of(cls, program: Program) -> "Burden":
        tensors = (tensor for half in program.halves for tensor in half.graph.all_tensors())
        return cls(
            sum(_work(half.graph.nodes, half) for half in program.halves),
            sum(tensor.nbytes for tensor in tensors if isinstance(tensor, Constant)),
        )

    def growth_to(self, later: "Burden") -> float:
        """The larger of the two factors. What is tiny on both sides has not grown much."""
        pairs = zip(self, later, strict=True)
        return max((new + LEAST_WORTH_SAYING) / (old + LEAST_WORTH_SAYING) for old, new in pairs)


class Rise(NamedTuple):
    """What one step did to the burden."""

    step: str
    before: Burden
    after: Burden


def growth_notes(before: Burden, after: Burden, rises: Sequence[Rise]) -> Iterator[str]:
    """A line each for the work and the weights, if they have more than doubled."""
    for index, noun in enumerate(("multiply-adds", "bytes of weights")):
        old, new = before[index], after[index]
        if rises and new > max(old * WORTH_SAYING, LEAST_WORTH_SAYING):
            cause = max(rises, key=lambda rise: rise.after[index] - rise.before[index]).step
            amount = f"{new / old:,.1f} times the original's" if old else f"{new:,}"
            lack = "" if old else ", where the original has none"
            yield f"the result has {amount} {noun}{lack}, mostly through {cause}"


def _work(nodes: Iterable[Node], program: Program) -> int:
    return sum(_inner_work(n, program) if n.bodies else multiply_adds(n) for n in nodes)


def _inner_work(node: Node, program: Program) -> int:
    branch = chosen_branch(node) if node.op == "If" else None
    once = max(_work(body.nodes, program) for body in ([branch] if branch else node.bodies))
    turns = length_of(node, program) if once and node.op in LOOPS else 1
    return once * turns if isinstance(turns, int) else once
