"""The rewrites that most models need, done without starting onnxsim."""

from collections.abc import Hashable

from surgery.core.graph import Array, Constant, Node, Tensor, redirect
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.randomness import is_random
from surgery.core.graph.traversal import remove_dead_nodes
from surgery.core.graph.weights import LARGE_BYTES
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes


def fuse_unsqueezes(program: Program) -> None:
    """Two Unsqueezes in a row, as `mask[:, None, None]` exports, become one."""

    def fuse(second: Node, builder: Builder) -> Tensor | None:
        first, rank = second.inputs[0].producer, second.outputs[0].rank
        if first is None or first.op != "Unsqueeze" or first.domain or rank is None:
            return None
        inner, outer = first.operand(1, "axes"), second.operand(1, "axes")
        if not isinstance(inner, list) or not isinstance(outer, list):
            return None
        added = {axis % rank for axis in outer}
        carried = [axis for axis in range(rank) if axis not in added]
        return builder.unsqueeze(first.inputs[0], sorted(added | {carried[a] for a in inner}))

    rewrite_nodes(program, ["Unsqueeze"], fuse)


def merge_duplicates(program: Program) -> None:
    """Nodes that compute the same thing from the same tensors become one."""
    for scope in program.graph.graphs():
        outputs = set(scope.outputs)
        first: dict[Hashable, Node] = {}
        for node in scope.nodes:
            if node.domain or node.bodies or is_random(node):
                continue
            key = (
                node.op,
                node.attribute_key(),
                tuple(map(_likeness, node.inputs)),
                tuple(bool(tensor.name) for tensor in node.outputs),
            )
            twin = first.setdefault(key, node)
            if twin is not node and outputs.isdisjoint(node.outputs):
                for old, new in zip(node.outputs, twin.outputs, strict=True):
                    redirect(old, new)
    remove_dead_nodes(program.graph, keep=program.graph.constants)


def _likeness(tensor: Tensor) -> Hashable:
    """Small constants are alike by value."""
    if not tensor.name:
        return None
    if not isinstance(tensor, Constant) or tensor.nbytes >= LARGE_BYTES:
        return tensor
    if is_policy_constant(tensor.name) or tensor.dtype == object:
        return tensor
    value: Array = tensor.value
    return value.dtype, value.shape, value.tobytes()
