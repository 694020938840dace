"""Unique names, and finding a tensor by the name that a person typed."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.graph.nodes import Graph, Tensor

T = TypeVar("T", bound=Tensor)


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        """`wish` if it is free, or else `wish` with a number after it."""
        name = wish
        while name in self._taken:
            self._suffixes[wish] += 1
            name = f"{wish}_{self._suffixes[wish]}"
        self._taken.add(name)
        return name


def make_names_unique(graph: Graph) -> tuple[Names, Names]:
    """Name each tensor and node uniquely across all subgraphs; return the two name pools.

    The first holder of a name keeps it. A node without one is named after its first output.
    """
    tensors, nodes = graph.all_tensors(), list(graph.walk())
    tensor_names = Names(tensor.name for tensor in tensors)
    node_names = Names(node.name for node in nodes)
    seen: set[str] = set()
    for tensor in tensors:
        if tensor.name in seen:
            tensor.name = tensor_names.fresh(tensor.name)
        seen.add(tensor.name)
    seen = {""}
    for node in nodes:
        if node.name in seen:
            output = next((tensor.name for tensor in node.outputs if tensor.name), node.op)
            node.name = node_names.fresh(node.name or output)
        seen.add(node.name)
    return tensor_names, node_names


def bare(name: str) -> str:
    """A name without TensorFlow's output number."""
    return name.removesuffix(":0")


def match_name(name: str, known: Iterable[str]) -> str | None:
    """`action` finds `action:0`, and the other way round, unless it exists itself."""
    names = set(known)
    return next((option for option in (name, f"{name}:0", bare(name)) if option in names), None)


def find(name: str, tensors: Iterable[T], kind: str) -> T:
    by_name = {tensor.name: tensor for tensor in tensors}
    found = match_name(name, by_name)
    if found is None:
        raise SurgeryError(f'the model has no {kind} "{name}"', suggest(name, by_name, f"{kind}s"))
    return by_name[found]
