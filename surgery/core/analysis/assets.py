"""What Unity's importers store of a model.

They work out whatever constants decide, drop what fed it, and keep the rest in 32 bits, however
narrow it was in the file. Each of Barracuda's layers holds its own weights, even shared ones.
"""

from collections.abc import Collection

from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program

BYTES_OF_AN_ENTRY = 4
BYTES_OF_A_NODE = 170  # on average, in either engine


def stored_tensors(program: Program) -> list[Tensor]:
    """The fixed values that the layers read when the model runs."""
    fixed: set[Tensor] = {t for t in program.graph.all_tensors() if isinstance(t, Constant)}
    read = list(program.graph.outputs)
    for node in program.nodes():
        operands = [tensor for tensor in node.inputs if tensor.name]
        is_known = all(tensor.value is not None for tensor in node.outputs)
        if is_known or (fixed.issuperset(operands) and not node.bodies and not holds_random(node)):
            fixed.update(node.outputs)
        else:
            read += operands
    return [tensor for tensor in dict.fromkeys(read) if tensor in fixed]


def asset_bytes(
    program: Program, engine: str, narrowed: Collection[Tensor] = (), width: int = 1
) -> int:
    """The size of the imported asset, if each entry of `narrowed` takes `width` bytes."""
    # Each narrowed tensor gets a layer that widens it again.
    total = BYTES_OF_A_NODE * (sum(1 for _ in program.nodes()) + len(narrowed))
    for tensor in stored_tensors(program):
        if engine.startswith("barracuda"):
            copiers = [node for node in tensor.consumers if node.op in CONVOLUTIONS | PRODUCTS]
        else:
            copiers = transposing_layers(tensor)
        stays = not copiers or not set(copiers).issuperset(tensor.consumers)
        entries = (tensor.size or 0) * (len(copiers) + int(stays))
        total += entries * (width if tensor in narrowed else BYTES_OF_AN_ENTRY)
    return total


def transposing_layers(weights: Tensor) -> list[Node]:
    """Sentis multiplies by a transposed matrix as it is, unless it fuses a bias with that."""
    gemms = (node for node in dict.fromkeys(weights.consumers) if node.op == "Gemm")
    return [n for n in gemms if n.inputs[1] is weights and n.attrs.get("transB") and n.input(2)]


def quantisable_tensors(program: Program) -> list[Tensor]:
    """What Sentis's ModelQuantizer narrows: the floats of products, convolutions and tables."""
    stored = stored_tensors(program)
    fixed = set(stored)

    def is_dense_bias(node: Node) -> bool:
        products = (t.producer for t in node.inputs if t.producer and len(t.consumers) == 1)
        return node.op == "Add" and any(p.op in PRODUCTS and p.inputs[1] in fixed for p in products)

    return [
        tensor
        for tensor in stored
        if is_float(tensor.dtype)
        and any(
            node.op in CONVOLUTIONS | PRODUCTS | {"Gather"}
            or (is_dense_bias(node) and tensor.shape and tensor.size == tensor.shape[-1] != 1)
            for node in tensor.consumers
        )
    ]
