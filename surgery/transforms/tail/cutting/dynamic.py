"""Finds the nodes whose sizes or branches depend on the inputs' values."""

from collections.abc import Iterable

from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.graph.randomness import is_random

# The inputs whose values settle the size of an op's result, or the path that it takes.
DECIDING_INPUTS = {
    "CenterCropPad": (1,),
    "Compress": (1,),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "If": (0,),
    "Loop": (0, 1),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "NonZero": (0,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "SplitToSequence": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Unique": (0,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}


class DataFlow:
    """Follows the inputs' values through a graph. A free batch is a shape, and so not data."""

    def __init__(self, graph: Graph, sources: Iterable[Tensor]) -> None:
        self.data = set(sources)
        self._follow(graph)

    def deciders(self, node: Node) -> list[Tensor]:
        """The data that settles a size or a branch in this node or in its subgraphs."""
        indices = () if node.domain else DECIDING_INPUTS.get(node.op, ())
        operands = [node.input(index) for index in indices]
        if node.op == "Loop" and not node.domain:
            operands.append(node.attrs["body"].outputs[0])
        inner = [t for body in node.bodies for n in body.nodes for t in self.deciders(n)]
        return [tensor for tensor in operands if tensor and tensor in self.data] + inner

    def _follow(self, graph: Graph) -> None:
        for node in graph.nodes:
            for body in node.bodies:
                self._follow_body(node, body)
            if node.op in SIZE_READERS:
                continue
            if is_random(node) or not self.data.isdisjoint(node.reads()):
                self.data.update(output for output in node.outputs if output.value is None)

    def _follow_body(self, node: Node, body: Graph) -> None:
        """Repeats until whatever one iteration hands to the next has been seen."""
        first = 1 if node.op == "Loop" else 0  # a Loop's counter comes from nowhere
        fed = body.inputs[first:]
        carried = fed[: len(fed) - node.attrs.get("num_scan_inputs", 0)]
        links = list(zip(node.inputs[first:], fed, strict=False))
        links += zip(body.outputs, carried, strict=False)
        while True:
            self._follow(body)
            reached = {inner for source, inner in links if source in self.data} - self.data
            if not reached:
                return
            self.data |= reached
