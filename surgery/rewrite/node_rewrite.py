"""Steps that replace one node at a time, and that rules can ask beforehand."""

import copy
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.names import Names
from surgery.core.program import Program
from surgery.rewrite.builder import Builder, rewrite_nodes

Results: TypeAlias = Tensor | Sequence[Tensor | None]

LEAVE_IT = "leave the node as it is, or cut the model before it"


class Declined(SurgeryError):
    """A rewrite cannot be made exactly. The message says why, without naming the node."""

    def __init__(self, message: str, help: str = LEAVE_IT, where: str = "") -> None:
        super().__init__(message, help, where)


@dataclass(frozen=True)
class NodeRewrite:
    """Rewrites the named nodes or refuses. With no names, it leaves the tail, which is the host's.

    Options:
        nodes: The nodes to rewrite. By default, all that need it and can have it.
    """

    nodes: tuple[str, ...] = ()

    ops: ClassVar[Collection[str]]

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        """Stand-ins for the node's outputs, or None if it needs none. It never edits the node."""
        raise NotImplementedError

    def can_rewrite(self, program: Program, node: Node) -> bool:
        if node.domain or node.op not in self.ops:
            return False
        try:
            with trial_builder(program) as builder:
                return self.rewrite(node, builder) is not None
        except Declined:
            return False

    def apply(self, program: Program) -> None:
        named = find_nodes(program, self.nodes)
        for node in named:
            if node.op not in self.ops:
                raise SurgeryError(
                    f"{node} is not of a kind that this step rewrites",
                    f"name nodes of these ops: {', '.join(sorted(self.ops))}",
                )

        def offer(node: Node, builder: Builder) -> Results | None:
            if named and node not in named:
                return None
            try:
                with undone_if_declined(builder):
                    return self.rewrite(node, builder)
            except Declined as reason:
                if named:
                    raise reason.at(node) from None
                program.notes.append(f"{node} was left as it is: {reason.message}")
                return None

        rewrite_nodes(program, self.ops, offer)
        if tail := program.tail:
            if named:
                rewrite_nodes(tail, self.ops, offer)
            elif left := [node for node in tail.nodes() if self.can_rewrite(tail, node)]:
                program.notes.append(f"{listing(left)} stayed in the tail; name it under `nodes`")


def find_nodes(program: Program, names: Sequence[str]) -> dict[Node, str]:
    """The nodes with these names, at any depth of the model, or else of its tail."""
    by_name = {node.name: node for half in reversed(program.halves) for node in half.nodes()}
    for name in names:
        if name not in by_name:
            raise SurgeryError(f'the model has no node "{name}"', suggest(name, by_name, "nodes"))
    return {by_name[name]: name for name in names}


@contextmanager
def trial_builder(program: Program) -> Iterator[Builder]:
    """A builder whose nodes leave no trace in the program, not even in its pools of names."""
    stage = copy.copy(program)
    stage.tensor_names, stage.node_names, stage.conditions = Names(), Names(), []
    builder = Builder(stage, "trial", Graph())
    try:
        yield builder
    finally:
        _discard_from(builder, 0)


@contextmanager
def undone_if_declined(builder: Builder) -> Iterator[None]:
    start, declared = len(builder.graph.nodes), len(builder.program.conditions)
    try:
        yield
    except Declined:
        _discard_from(builder, start)
        del builder.program.conditions[declared:]
        raise


def _discard_from(builder: Builder, start: int) -> None:
    for node in builder.graph.nodes[start:]:
        builder.program.inference.conflicts.pop(node, None)
        node.disconnect()
    del builder.graph.nodes[start:]
