"""Order and reachability. All iterative, as graphs are deeper than Python's stack."""

from collections.abc import Collection, Iterable

from surgery.core.base.errors import BrokenGraph
from surgery.core.graph.nodes import Constant, Graph, Node, Tensor


def sort_nodes(graph: Graph) -> None:
    """Put producers before consumers at every depth, moving as little as possible."""
    for scope in graph.graphs():
        scope.nodes = _in_order(scope.nodes)


def _in_order(nodes: list[Node]) -> list[Node]:
    waiting = set(nodes)
    entered: set[Node] = set()
    ordered: list[Node] = []
    stack = nodes[::-1]
    while stack:
        node = stack[-1]
        if node not in waiting:
            stack.pop()
            continue
        missing = [p for tensor in node.reads() for p in tensor.inputs if p in waiting]
        if not missing:
            waiting.remove(node)
            ordered.append(node)
        elif node in entered:
            raise BrokenGraph(
                f"the graph has a cycle through {node}",
                "export the model again; in ONNX only a Loop or Scan node can feed back",
            )
        else:
            entered.add(node)
            stack += reversed(missing)
    return ordered


def upstream(
    tensors: Iterable[Tensor], stop: Collection[Tensor] = ()
) -> tuple[set[Node], set[Tensor]]:
    """The nodes and tensors that `tensors` are computed from, not looking behind `stop`."""
    nodes: set[Node] = set()
    reached: set[Tensor] = set()
    stack = list(tensors)
    while stack:
        tensor = stack.pop()
        if tensor in reached:
            continue
        reached.add(tensor)
        node = tensor.producer
        if node is not None and node not in nodes and tensor not in stop:
            nodes.add(node)
            stack += node.reads()
    return nodes, reached


def downstream(graph: Graph, sources: Iterable[Node]) -> set[Node]:
    """`sources`, and every node of the sorted graph that depends on one of them."""
    found = set(sources)
    for node in graph.nodes:
        if any(tensor.producer in found for tensor in node.reads()):
            found.add(node)
    return found


def remove_dead_nodes(graph: Graph, keep: Collection[Constant] = ()) -> None:
    """Delete the nodes and constants that no output needs, at every depth.

    Inputs and a node's unused outputs stay, because their positions carry meaning.
    """
    for node in graph.nodes:
        for body in node.bodies:
            remove_dead_nodes(body)
    live, needed = upstream(graph.outputs)
    for node in graph.nodes:
        if node not in live:
            node.disconnect()
    graph.nodes = [node for node in graph.nodes if node in live]
    graph.constants = [c for c in graph.constants if c in needed or c in keep]
