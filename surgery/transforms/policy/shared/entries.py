"""Where each entry of a tensor comes from, in a policy that is sized for one agent."""

from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.ops import REARRANGEMENTS
from surgery.core.program import Program
from surgery.core.shapes.values import MOVING_KERNELS
from surgery.transforms.barracuda.layout.importers import sized_copy


def for_one_agent(program: Program) -> Program:
    return sized_copy(program, batch=1)


def moved_inputs(node: Node) -> list[Tensor]:
    """The inputs whose entries the node only moves. Empty if it does more, or sizes are unknown."""
    if _is_copy(node):
        return node.inputs[:1]
    if node.domain or node.op not in (*REARRANGEMENTS, "Concat"):
        return []
    moved = list(node.inputs) if node.op == "Concat" else node.inputs[:1]
    settings = [tensor for tensor in node.reads() if tensor not in moved]
    sized = all(tensor.size is not None for tensor in (*moved, *node.outputs))
    return moved if sized and all(tensor.value is not None for tensor in settings) else []


def move(node: Node, labels: Sequence[Array]) -> list[Array]:
    """The node's outputs, given an array of labels in place of each moved input."""
    if _is_copy(node):
        return list(labels)
    settings = [tensor.value for tensor in node.inputs[len(labels) :]]
    result = MOVING_KERNELS[node.op](node, *labels, *settings)
    return result if isinstance(result, list) else [np.asarray(result)]


def _is_copy(node: Node) -> bool:
    """`separate_buffers` copies a tensor by Max(x, x)."""
    return node.op == "Max" and len(set(node.inputs)) == 1 and node.inputs[0].size is not None


def numbered(tensor: Tensor, first: int = 0) -> Array:
    return np.arange(first, first + (tensor.size or 0)).reshape(tensor.static_shape or ())
