"""A barrier against an importer's faulty optimisations."""

from surgery.core.contract.steps import transform
from surgery.core.program import Program
from surgery.rewrite.builder import Builder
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
        for graph in list(program.graph.graphs()):
            for node in [node for node in graph.nodes if node in named]:
                for index, x in enumerate(node.inputs):
                    if x.producer and x.value is None:
                        node.inputs[index] = Builder(program, node.name, graph).op("Max", x, x)
