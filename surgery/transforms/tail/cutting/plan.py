"""Decides which nodes leave the model for the host, and what crosses between the two."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from surgery.core.graph import Node, Tensor, Variable, downstream, ops, upstream
from surgery.core.program import Program
from surgery.transforms.tail.cutting.dynamic import DataFlow

# These compute nothing of the boxes or the scores, so they go to whichever side suits the cut.
LIGHT_OPS = ops.REARRANGEMENTS | ops.COMPARISONS | ops.LOGIC | {"Cast"}
TRAINED_OPS = ops.CONVOLUTIONS | ops.INTEGER_CONVOLUTIONS | ops.RECURRENT_LAYERS | {"DeformConv"}
TRAINED_IF_LARGE = ops.PRODUCTS | ops.INTEGER_PRODUCTS | {"Einsum"}
LARGEST_PLAIN_MATRIX = 64  # exporters turn centres into corners with a 4 x 4 product
NOMINAL_FREE_SIZE = 16


@dataclass(frozen=True)
class TailPlan:
    """What `split_tail` would do. Nodes are the top graph's, in its order."""

    starts: list[Node]  # the reasons for the tail
    nodes: list[Node]  # all that would move
    crossing: list[Tensor]  # what the model would hand over
    inputs: list[Variable]  # what the host would hand over, as only the tail reads it
    layers: list[Node]  # convolutions and other trained layers that would go along, at any depth


def dynamic_nodes(program: Program) -> list[Node]:
    """The top graph's nodes whose sizes or branches depend on data, inside subgraphs too."""
    flow = DataFlow(program.graph, program.graph.inputs)
    return [node for node in program.graph.nodes if flow.deciders(node)]


def trained_layers(program: Program) -> list[Node]:
    """The top graph's nodes that are, or hold, a convolution or another layer with weights."""
    nodes = program.graph.nodes
    cut = _Cut(program, set(nodes))
    return [node for node in nodes if any(map(cut.is_layer, _with_inner(node)))]


def plan_tail(
    program: Program, starts: Collection[Node] | None = None, keep: Collection[Node] = ()
) -> TailPlan:
    """Plan to move `starts`, by default the dynamic nodes, and all that follows them.

    A node of a subgraph takes the node that holds it. A threshold or a reshape in front of the
    tail goes too if less then crosses, unless it is in `keep`. The program is not changed.
    """
    graph = program.graph
    wanted = set(dynamic_nodes(program) if starts is None else starts)
    live, _ = upstream(graph.outputs)
    first = [n for n in graph.nodes if n in live and not wanted.isdisjoint(_with_inner(n))]
    cut = _Cut(program, live)
    moved = cut.narrowed(cut.crossable(downstream(graph, first) & live), keep)
    nodes = [node for node in graph.nodes if node in moved]
    read = dict.fromkeys(tensor for node in nodes for tensor in cut.reads[node])
    inputs = [t for t in program.inputs if t in read and cut.only_for(moved, t)]
    crossing = [t for t in read if t.producer not in moved and t not in inputs]
    layers = [inner for node in nodes for inner in _with_inner(node) if cut.is_layer(inner)]
    return TailPlan(first, nodes, crossing, inputs, layers)


class _Cut:
    """Weighs the places where a graph could be cut."""

    def __init__(self, program: Program, live: set[Node]) -> None:
        graph = self._graph = program.graph
        self._nodes = [node for node in graph.nodes if node in live]
        self.reads = {
            node: [t for t in node.reads() if isinstance(t, Variable) and t.value is None]
            for node in self._nodes
        }
        self._readers: dict[Tensor, set[Node]] = {}
        for node, tensors in self.reads.items():
            for tensor in tensors:
                self._readers.setdefault(tensor, set()).add(node)
        self._settings = [t for t in program.inputs if t.size == 1 and (t.rank or 0) < 2]
        self._signals = DataFlow(graph, set(graph.inputs) - set(self._settings)).data
        self._handed_over = {t for t in graph.outputs if t.name in program.internal_outputs}
        self._shown = set(graph.outputs) - self._handed_over

    def only_for(self, moved: set[Node], tensor: Tensor) -> bool:
        return tensor not in self._shown and self._readers.get(tensor, set()) <= moved

    def is_layer(self, node: Node) -> bool:
        fixed = (tensor for tensor in node.inputs if tensor not in self._signals)
        weighted = any((tensor.size or 0) > LARGEST_PLAIN_MATRIX for tensor in fixed)
        return node.op in TRAINED_OPS or (node.op in TRAINED_IF_LARGE and weighted)

    def crossable(self, moved: set[Node]) -> set[Node]:
        """What makes a sequence or an empty tensor goes with what reads it, as neither crosses."""
        while makers := {t.producer for t in self._crossing(moved) if t.producer and _is_stuck(t)}:
            moved = downstream(self._graph, moved | makers) & set(self._nodes)
        return moved

    def narrowed(self, moved: set[Node], keep: Collection[Node]) -> set[Node]:
        """Add light nodes for as long as that makes the cut cheaper. A tie stays in the model."""
        groups = sorted(self._movable_groups(moved, keep), key=len)
        cost, improved = self._cost(moved), bool(moved)
        while improved:
            improved = False
            for group in groups:
                new_cost = cost if group <= moved else self._cost(moved | group)
                if new_cost < cost:
                    moved, cost, improved = moved | group, new_cost, True
        return moved

    def _movable_groups(self, moved: set[Node], keep: Collection[Node]) -> list[set[Node]]:
        """Each light node with what follows it, and each tensor's light readers with theirs."""
        following: dict[Node, set[Node]] = {}
        for node in reversed(self._nodes):
            if node in moved or node in keep or not self._is_light(node):
                continue
            readers = {n for t in node.outputs for n in self._readers.get(t, ())} - moved
            if readers <= following.keys() and self._shown.isdisjoint(node.outputs):
                following[node] = {node}.union(*(following[reader] for reader in readers))
        by_tensor: dict[Tensor, set[Node]] = {}
        for node, group in following.items():
            for tensor in self.reads[node]:
                by_tensor.setdefault(tensor, set()).update(group)
        return [*following.values(), *by_tensor.values()]

    def _is_light(self, node: Node) -> bool:
        if node.domain or node.bodies or any(t.value is not None for t in node.outputs):
            return False
        return node.op in LIGHT_OPS or self._signals.isdisjoint((*node.inputs, *node.outputs))

    def _crossing(self, moved: set[Node]) -> set[Tensor]:
        read = {tensor for node in moved for tensor in self.reads[node]} | self._handed_over
        return {tensor for tensor in read if tensor.producer not in moved}

    def _cost(self, moved: set[Node]) -> tuple[int, float]:
        """First the run-time thresholds left in the model, then the values that cross."""
        left = len([tensor for tensor in self._settings if not self.only_for(moved, tensor)])
        extra = self._crossing(moved) - self._shown - set(self._settings)
        return left, sum(map(_value_count, extra))


def _is_stuck(tensor: Tensor) -> bool:
    return bool(tensor.other_type) or 0 in (tensor.shape or ())


def _value_count(tensor: Tensor) -> float:
    if tensor.shape is None or _is_stuck(tensor):
        return math.inf
    return math.prod(NOMINAL_FREE_SIZE if isinstance(dim, str) else dim for dim in tensor.shape)


def _with_inner(node: Node) -> Iterable[Node]:
    return (node, *(inner for body in node.bodies for inner in body.walk()))
