"""What lies before and behind each node, worked out once a check and not once a finding."""

from functools import cached_property

from surgery.checker.rule import once_per_check
from surgery.core.graph import Node, Tensor, downstream, upstream
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.program import Program
from surgery.transforms.tail.cutting.plan import dynamic_nodes, trained_layers


class Reach:
    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_property
    def behind_dynamic(self) -> set[Node]:
        return downstream(self._program.graph, dynamic_nodes(self._program))

    @cached_property
    def before_layers(self) -> set[Node]:
        """The trained layers, and every node that one of them depends on."""
        return upstream(t for node in trained_layers(self._program) for t in node.outputs)[0]

    @cached_property
    def fed(self) -> set[Tensor]:
        """The tensors that depend on the inputs' values, and not only on their sizes."""
        found: set[Tensor] = set(self._program.graph.inputs)
        for node in self._program.nodes():
            if node.op not in SIZE_READERS and not found.isdisjoint(node.reads()):
                found.update(node.outputs)
        return found


reach_of = once_per_check(Reach)
