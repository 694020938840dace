"""A language model looks tokens up in the matrix that also gives its logits."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import PRODUCTS
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.known import rank_of


@transform("share_embeddings")
class ShareEmbeddings:
    """Store a tied embedding once, where the table of tokens is also the last layer's weights.

    Exporters write the table and its transpose, or a Transpose that importers work out and store.
    The layer keeps its matrix, and the lookup takes columns of it. Values stay exactly the same.
    """

    def apply(self, program: Program) -> None:
        for table, products in list(tied_embeddings(program)):
            name = program.tensor_names.fresh(f"{table.name}/transposed")
            matrix = Constant(name, np.ascontiguousarray(table.value.T))
            for product in products:
                product.inputs[1] = matrix
                product.attrs.pop("transB", None)
            rewrite_nodes(program, ["Gather"], partial(_look_up_columns, table, matrix))


class TiedEmbedding(NamedTuple):
    table: Constant
    products: list[Node]  # that multiply by its transpose


def tied_embeddings(program: Program) -> Iterator[TiedEmbedding]:
    """Those whose table would go if they were shared."""
    for table in dict.fromkeys(node.inputs[0] for node in program.nodes("Gather")):
        if not isinstance(table, Constant) or table.rank != 2 or table in program.graph.outputs:
            continue
        products = [node for node in program.nodes(*PRODUCTS) if _multiplies_by(node, table)]
        sharing = {*products, *(product.inputs[1].producer for product in products)}
        if products and all(n in sharing or _is_lookup(n, table) for n in table.consumers):
            yield TiedEmbedding(table, products)


def _is_lookup(node: Node, table: Constant) -> bool:
    if node.op != "Gather" or node.inputs[0] is not table:
        return False
    return node.attrs.get("axis", 0) in (0, -2) and node.inputs[1].rank is not None


def _multiplies_by(product: Node, table: Constant) -> bool:
    weights, is_transposed = product.inputs[1], bool(product.attrs.get("transB"))
    if (node := weights.producer) and node.op == "Transpose":
        swaps_axes = list(node.attrs.get("perm", (1, 0))) == [1, 0]
        weights, is_transposed = node.inputs[0], is_transposed != swaps_axes
    if weights is table:
        return is_transposed
    shape = table.shape if is_transposed else table.shape[::-1]
    if not isinstance(weights, Constant) or (weights.dtype, weights.shape) != (table.dtype, shape):
        return False
    return _are_equal(weights.value if is_transposed else weights.value.T, table.value)


def _are_equal(one: Array, other: Array) -> bool:
    """Most tables differ in their first row, which spares a slow pass over both."""
    return np.array_equal(one[:1], other[:1]) and np.array_equal(one, other)


def _look_up_columns(table: Constant, matrix: Constant, node: Node, b: Builder) -> Tensor | None:
    if not _is_lookup(node, table):
        return None
    ids = node.inputs[1]
    return b.transpose(b.op("Gather", matrix, ids, axis=1), [*range(1, rank_of(ids) + 1), 0])
