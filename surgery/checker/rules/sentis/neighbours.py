"""A node's surroundings, as Sentis's optimiser sees them."""

from surgery.checker.rule import once_per_check
from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, CASTS, COMPARISONS, DRAWS, PICKS
from surgery.transforms.sentis.empties import sizes_that_may_vanish

COPIES = ("Dropout", "Identity")
KEEP_DIGITS = PICKS | CASTS | {"Concat", "Neg"}
FOLDED_DEPTH = 10  # enough for a table of positions. Every computed tensor costs a walk this long

vanishing_sizes = once_per_check(sizes_that_may_vanish)


def is_fixed(tensor: Tensor, depth: int = FOLDED_DEPTH) -> bool:
    """Whether it is a constant once the importer has folded the graph."""
    if isinstance(tensor, Constant) or tensor.value is not None:
        return True
    node = tensor.producer
    if not depth or not node or node.op in DRAWS:
        return False
    return all(is_fixed(operand, depth - 1) for operand in node.inputs if operand.name)


def reader_ops(node: Node) -> list[str]:
    return [reader.op for reader in node.outputs[0].consumers]


def is_idle(node: Node) -> bool:
    """Such nodes are gone by the time that others are fused."""
    if node.op in COPIES:
        return True
    if not node.inputs or node.inputs[0].shape != node.outputs[0].shape:
        return False
    if node.op in CASTS:
        return is_float(node.inputs[0].dtype) == is_float(node.outputs[0].dtype)
    if node.op == "Transpose":
        return node.attrs.get("perm") == list(range(node.inputs[0].rank or 0))
    if node.op in ("Concat", "Mean"):
        return len(node.inputs) == 1
    reductions = ("ReduceLogSumExp", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
    return node.op in ("Expand", "Reshape", "Tile", *reductions)


def origin(tensor: Tensor) -> Tensor:
    while tensor.producer and is_idle(tensor.producer):
        tensor = tensor.producer.inputs[0]
    return tensor


def source(tensor: Tensor) -> Node | None:
    return origin(tensor).producer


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


def is_compared(node: Node) -> bool:
    """Whether its very values reach a comparison, as a feature does in a tree."""
    seen, waiting = {node}, [node]
    while waiting:
        readers = {reader for output in waiting.pop().outputs for reader in output.consumers}
        if any(reader.op in COMPARISONS for reader in readers):
            return True
        waiting += [reader for reader in readers - seen if reader.op in KEEP_DIGITS]
        seen |= readers
    return False
