"""Dense layers whose weights survive one quantisation step for the whole matrix."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import scale

WORTH_A_LAYER = 3  # times less error
FEWEST_WEIGHTS = 1024
LEAST_SHARE = 1 / 256


@transform("balance_weights")
class BalanceWeights(NodeRewrite):
    """Give every output of a dense layer weights of one range, and scale the outputs back.

    Sentis's quantiser has one step for a whole matrix, so a few large weights, as transformers
    have, cost all the others their digits. Only layers with such weights change. `fix` plans this
    with `--emit sentis-asset`.
    """

    ops = ("Gemm", "MatMul")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if not is_unbalanced(node):
            return None
        x, weights, bias = node.inputs[0], _matrix(node), node.input(2)
        shares = _shares(weights)
        y = b.op("Mul", b.op("MatMul", x, weights / shares), shares)
        return b.op("Add", y, scale(b, bias, node.attrs.get("beta", 1))) if bias else y


def is_unbalanced(product: Node) -> bool:
    """The error of rounding a column's weights falls with its share."""
    weights = product.inputs[1]
    is_own = isinstance(weights, Constant) and len(weights.consumers) == 1
    is_matrix = weights.rank == 2 and weights.dtype == np.float32
    is_plain = not product.attrs.get("transA") and product.attrs.get("alpha", 1) == 1
    if not (is_own and is_matrix and is_plain) or (weights.size or 0) < FEWEST_WEIGHTS:
        return False
    return bool(np.sqrt(np.mean(_shares(_matrix(product)) ** 2)) <= 1 / WORTH_A_LAYER)


def _matrix(product: Node) -> Array:
    weights = product.inputs[1].value
    assert weights is not None
    return weights.T if product.attrs.get("transB") else weights


def _shares(weights: Array) -> Array:
    """The largest weight of each column, over the largest of all."""
    largest = np.abs(weights).max(axis=0)
    if not 0 < largest.max() < np.inf:
        return np.ones_like(largest)
    return np.asarray(np.maximum(largest / largest.max(), np.float32(LEAST_SHARE)))
