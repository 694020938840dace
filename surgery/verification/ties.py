"""Tells a fault from a rounding error that flipped a threshold or a tie.

Both models are cut in front of their first decisions. If the cut tensors agree within tolerance,
and the original gives the result's answers once it is fed the result's cut tensors, then the two
compute the same thing.
"""

from collections.abc import Callable, Sequence

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.randomness import holds_random
from surgery.core.graph.traversal import downstream, upstream
from surgery.core.graph.weights import is_float
from surgery.core.program import Program
from surgery.verification.comparison import compare
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerance

DECIDING_OPS = frozenset(
    {"ArgMax", "ArgMin", "Ceil", "Floor", "Greater", "GreaterOrEqual", "Hardmax", "Less"}
    | {"LessOrEqual", "Multinomial", "NonMaxSuppression", "Round", "Sign", "TopK"}
)


def answers_on_equal_decisions(
    original: Program,
    oracle: Oracle,
    result: Executor,
    feeds: Trace,
    wanted: Sequence[str],
    tolerance: Callable[[str], Tolerance],
) -> Trace | None:
    """The original's answers from the result's cut tensors, or None if those do not agree."""
    cut = sorted(tensor.name for tensor in _cut(original, result))
    if not cut:
        return None
    try:
        expected, actual = oracle(feeds, cut), result(feeds, cut)
        for want, have in zip(expected, actual, strict=True):
            if any(n not in want or compare(want[n], have[n], tolerance(n)).problem for n in cut):
                return None
        return oracle([call | inner for call, inner in zip(feeds, actual, strict=True)], wanted)
    except NativeError:
        return None


def _cut(original: Program, result: Executor) -> set[Tensor]:
    """The last real-valued tensors before any decision that both models have."""
    graph = original.graph
    fed = _fed_with_values(graph)
    after = downstream(graph, filter(_decides, fed))
    shared = {
        tensor
        for node in fed - after
        for tensor in node.outputs
        if is_float(tensor.dtype) and result.has_tensor(tensor.name)
    }
    crossing = [t for node in after for t in node.reads() if t.producer not in after]
    return upstream([t for t in crossing if is_float(t.dtype)], stop=shared)[1] & shared


def _fed_with_values(graph: Graph) -> set[Node]:
    """The nodes that depend on the inputs' values or on a draw, and not on sizes alone."""
    fed: set[Node] = set()
    for node in graph.nodes:
        reads = any(t.producer in fed or t in graph.inputs for t in node.reads())
        if (reads and node.op not in ("Shape", "Size")) or holds_random(node):
            fed.add(node)
    return fed


def _decides(node: Node) -> bool:
    inexact = any(is_float(t.dtype) and t.producer and t.value is None for t in node.inputs)
    return inexact and (node.op in DECIDING_OPS or _truncates(node))


def _truncates(node: Node) -> bool:
    """A Cast to integers of anything but shape arithmetic, which exporters do in floats."""
    return (
        node.op == "Cast" and not is_float(node.outputs[0].dtype) and (node.inputs[0].rank or 0) > 1
    )
