"""A node's surroundings, as Sentis's optimiser sees them."""

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.ops import ARITHMETIC


def is_fixed(tensor: Tensor) -> bool:
    return isinstance(tensor, Constant) or tensor.value is not None


def reader_ops(node: Node) -> list[str]:
    return [reader.op for reader in node.outputs[0].consumers]


def source(tensor: Tensor) -> Node | None:
    """Identities are gone by the time that nodes are fused."""
    node = tensor.producer
    while node and node.op in ("Dropout", "Identity"):
        node = node.inputs[0].producer
    return node


def fusable_source(node: Node) -> Node | None:
    """What makes the node's one computed operand, if nothing else reads that."""
    computed = [tensor for tensor in node.inputs if tensor.name and not is_fixed(tensor)]
    first = source(computed[0]) if len(computed) == 1 else None
    return first if first and len(first.outputs[0].consumers) == 1 else None


def fixed_operand(node: Node) -> Tensor | None:
    return next((tensor for tensor in node.inputs if is_fixed(tensor)), None)


def is_scalar_arithmetic(node: Node) -> bool:
    """Arithmetic with one number is a kind of layer of its own, which fuses in other ways."""
    number = fixed_operand(node) if node.op in ARITHMETIC else None
    rank = min((tensor.rank or 0 for tensor in node.inputs if tensor is not number), default=0)
    return number is not None and number.size == 1 and (number.rank or 0) <= rank
