"""Decisions: the nodes at which a rounding error can flip a result, as at a threshold or a tie.

Only what is computed from the inputs' values or from a draw may be off by rounding. Arithmetic on
constants, on sizes or on the results of earlier decisions has to come out right, so a node that
reads nothing else is no decision. Nor is a test for an exact value, such as the 0 of padding.
"""

from collections.abc import Callable, Collection

import numpy as np

from surgery.core.graph import Graph, Node, Tensor, Variable, is_float, upstream
from surgery.core.graph.ops import COMPARISONS, PICKS, RESHAPES, SIZE_READERS
from surgery.core.graph.randomness import copy_name, holds_random
from surgery.core.graph.traversal import sort_nodes
from surgery.core.program import Program

DECIDING_OPS = (COMPARISONS - {"Equal"}) | {
    *("Ceil", "Floor", "Round", "Sign"),
    *("ArgMax", "ArgMin", "Hardmax", "Multinomial", "NonMaxSuppression", "TopK"),
}
LONGEST_SHAPE = 8


class Decisions:
    """Those of a graph at any depth, and the tensors that they decide on."""

    def __init__(self, graph: Graph) -> None:
        self.operands: list[Tensor] = []
        self.results: set[Tensor] = set()
        self._inexact: set[Tensor] = {
            tensor for tensor in graph.inputs if is_float(tensor.dtype) or not _may_be_sizes(tensor)
        }
        for node in graph.walk():
            self._visit(node)
        self._askable = [t for t in graph.own_tensors() if self._is_rounded(t)]

    def cut(self, is_available: Callable[[str], bool]) -> list[str]:
        """The operands, or in place of one that cannot be asked for, the nearest before it."""
        stops = {t for t in self._askable if is_available(t.name)}
        _, reached = upstream(filter(self._is_rounded, self.operands), stop=stops)
        return sorted(tensor.name for tensor in reached & stops)

    def _visit(self, node: Node) -> None:
        reads = node.inputs[:1] if node.op == "CastLike" else node.reads()
        if node.op in SIZE_READERS or (self._inexact.isdisjoint(reads) and not holds_random(node)):
            return
        self._inexact.update(node.outputs)
        if operands := _decided_on(node):
            # The values that TopK gives change no more than its input does.
            results = node.outputs[1:] if node.op == "TopK" else node.outputs
            self._inexact.difference_update(results)
            self.results.update(results)
            self.operands += [t for t in operands if t in self._inexact and t.producer]

    def _is_rounded(self, tensor: Tensor) -> bool:
        return tensor in self._inexact and tensor.producer is not None and is_float(tensor.dtype)


def _decided_on(node: Node) -> list[Tensor]:
    if node.op in COMPARISONS:
        # As in Equal(x, MaxPool(x)), which decides where x peaks.
        for side, other in (node.inputs, node.inputs[::-1]):
            if _is_picked_from(other, source := _before_rearranging(side)):
                return [source]
    if node.op in DECIDING_OPS or _truncates(node):
        return list(node.inputs)
    return []


def _before_rearranging(tensor: Tensor) -> Tensor:
    while tensor.producer and tensor.producer.op in RESHAPES | {"Transpose"}:
        tensor = tensor.producer.inputs[0]
    return tensor


def _is_picked_from(tensor: Tensor, source: Tensor) -> bool:
    while tensor is not source and tensor.producer and tensor.producer.op in PICKS | {"TopK"}:
        tensor = tensor.producer.inputs[0]
    return tensor is source


def _truncates(node: Node) -> bool:
    """A Cast to integers of anything but sizes, which exporters compute in floats."""
    if node.op != "Cast" or not is_float(node.inputs[0].dtype) or _may_be_sizes(node.inputs[0]):
        return False
    return np.issubdtype(node.outputs[0].dtype, np.integer)


def _may_be_sizes(tensor: Tensor) -> bool:
    if tensor.rank == 1:
        return tensor.size is not None and tensor.size <= LONGEST_SHAPE
    return tensor.rank in (None, 0)


def decide_on_inputs(program: Program, cut: Collection[str]) -> dict[str, str]:
    """Make the decisions, and nothing else, follow new inputs that stand for the tensors in `cut`.

    The nodes between the cut and the decisions are doubled. Gives the name of the double of each
    tensor in the cut, which is its new input, and of each operand outside subgraphs.
    """
    graph, decisions = program.graph, Decisions(program.graph)

    def double_of(tensor: Tensor) -> Variable:
        return Variable(tensor.name and program.tensor_names.fresh(tensor.name), tensor.dtype)

    doubles = {tensor: double_of(tensor) for tensor in graph.own_tensors() if tensor.name in cut}
    graph.inputs += doubles.values()
    compared = {*doubles, *decisions.operands}
    for scope in list(graph.graphs()):
        for node in list(scope.nodes):
            if node.bodies or doubles.keys().isdisjoint(node.inputs):
                continue
            outputs = [double_of(tensor) for tensor in node.outputs]
            for index, tensor in enumerate(list(node.outputs)):
                if tensor in decisions.results:
                    node.outputs[index], outputs[index] = outputs[index], tensor
                elif tensor.name:
                    doubles.setdefault(tensor, outputs[index])
            inputs = [doubles.get(tensor, tensor) for tensor in node.inputs]
            name = copy_name(node, 0)
            scope.nodes.append(Node(node.op, name, dict(node.attrs), inputs, outputs, node.domain))
    sort_nodes(graph)
    askable = compared.intersection(doubles, graph.own_tensors())
    return {tensor.name: doubles[tensor].name for tensor in askable}
