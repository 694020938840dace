"""Finds the shortest start of a model on which another runtime fails."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from surgery.core.graph import Graph, Node

F = TypeVar("F")


@dataclass(frozen=True)
class Starts:
    """The first few of `nodes`, which are some or all of the graph's, each after those it reads."""

    graph: Graph
    nodes: Sequence[Node]

    def computed(self, count: int) -> list[str]:
        """What they compute and something needs."""
        tensors = (tensor for node in self.nodes[:count] for tensor in node.outputs)
        return [t.name for t in tensors if t.name and (t.consumers or t in self.graph.outputs)]

    def frontier(self, count: int) -> list[str]:
        """What the rest of the graph, or its caller, needs of them."""
        first = set(self.nodes[:count])
        rest = (node for node in self.graph.nodes if node not in first)
        needed = {t.name for node in rest for t in node.reads()}
        needed.update(tensor.name for tensor in self.graph.outputs)
        return [name for name in self.computed(count) if name in needed]


@dataclass
class Bisection(Generic[F]):
    """The first `works` nodes are known to work, and the first `fails` to end in `failure`."""

    works: int
    fails: int
    failure: F

    def narrow(
        self,
        attempt: Callable[[int], F | None],
        guesses: Iterable[int] = (),
        may_try: Callable[[int], bool] = lambda _: True,
    ) -> None:
        """`attempt` gives the failure of so many nodes, if any. `guesses` are tried first."""
        waiting = iter(guesses)
        while self.fails - self.works > 1:
            open_guesses = (count for count in waiting if self.works < count < self.fails)
            count = next(open_guesses, (self.works + self.fails) // 2)
            if not may_try(count):
                return
            if (failure := attempt(count)) is None:
                self.works = count
            else:
                self.fails, self.failure = count, failure
