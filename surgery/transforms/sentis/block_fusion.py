"""A barrier against an importer's faulty optimisations."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.rewrite.node_rewrite import find_nodes


@transform("block_fusion")
class BlockFusion:
    """Keep an importer from fusing nodes with those in front of them, by putting Max(x, x) between.

    Options:
        nodes: The nodes to put the barrier in front of.
    """

    nodes: tuple[str, ...]

    def apply(self, program: Program) -> None:
        named = find_nodes(program, self.nodes)
        for half in program.halves:
            for graph in list(half.graph.graphs()):
                for node in [node for node in graph.nodes if node in named]:
                    _separate(node, Builder(half, node.name, graph))


def _separate(node: Node, b: Builder) -> None:
    for index, x in enumerate(node.inputs):
        if x.producer and x.value is None:
            node.inputs[index] = b.op("Max", x, x)
