"""Makes each If take the branch that a feed names, whatever its condition says."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array, Graph, Node, Variable
from surgery.core.graph.randomness import COPY_MARK
from surgery.core.graph.traversal import sort_nodes
from surgery.core.program import Program
from surgery.core.shapes.control_flow import chosen_branch
from surgery.rewrite import Builder

UNFORCED = np.array(0, np.float32)
PULLS = {"then_branch": np.array(2, np.float32), "else_branch": np.array(-2, np.float32)}


class IfBranch(NamedTuple):
    node: Node
    attribute: str
    outer: tuple["IfBranch", ...]  # those that it lies in

    @property
    def is_then(self) -> bool:
        return self.attribute == "then_branch"

    @property
    def feeds(self) -> dict[str, Array]:
        return {branch_key(each.node): PULLS[each.attribute] for each in (*self.outer, self)}

    def __str__(self) -> str:
        return f"the {self.attribute} of {self.node}"


def branch_key(node: Node) -> str:
    """Steps keep a node's name, and mark its copies, so two models share an If's key."""
    return f"branch of {node.name.partition(COPY_MARK)[0]}"


def open_branches(graph: Graph, outer: tuple[IfBranch, ...] = ()) -> Iterator[IfBranch]:
    """The branches, at any depth, that the inputs choose between."""
    for node in graph.nodes:
        if node.op != "If" or node.domain:
            for body in node.bodies:
                yield from open_branches(body, outer)
        elif chosen := chosen_branch(node):
            yield from open_branches(chosen, outer)
        else:
            for attribute in PULLS:
                yield (branch := IfBranch(node, attribute, outer))
                yield from open_branches(node.attrs[attribute], (*outer, branch))


def make_forcible(program: Program) -> None:
    keys = dict.fromkeys(map(branch_key, program.nodes("If")))
    pulls = {key: Variable(key, UNFORCED.dtype, ()) for key in keys}
    program.graph.inputs += pulls.values()
    for graph in list(program.graph.graphs()):
        for node in [node for node in graph.nodes if node.op == "If" and not node.domain]:
            b = Builder(program, node.name, graph)
            pulled = b.op("Add", b.cast(node.inputs[0], np.float32), pulls[branch_key(node)])
            node.inputs[0] = b.op("Greater", pulled, 0.5)
    sort_nodes(program.graph)
