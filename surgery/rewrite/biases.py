"""A matrix product and the Add of its bias, as one Gemm."""

from collections.abc import Collection

from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.program import Program
from surgery.rewrite.builder import Builder, rewrite_nodes

BROADCASTING_SINCE = 7


def absorb_biases(program: Program, ops: Collection[str]) -> None:
    """Move each fixed vector that is added to one of these `ops` into it, even across a Reshape."""
    outputs = {tensor for graph in program.graph.graphs() for tensor in graph.outputs}

    def absorb(add: Node, b: Builder) -> Tensor | None:
        y, bias = reversed(add.inputs) if isinstance(add.inputs[0], Constant) else add.inputs
        reshape = y.producer if y.producer and y.producer.op == "Reshape" else None
        matrix = reshape.inputs[0] if reshape else y
        product = matrix.producer
        if product is None or product.op not in ops or not _lacks_a_bias(product):
            return None
        if any(len(tensor.consumers) > 1 or tensor in outputs for tensor in (y, matrix)):
            return None
        if not isinstance(bias, Constant) or not _is_one_per_column(bias, matrix, y):
            return None
        vector = bias if bias.rank == 1 else bias.value.ravel()
        gemm = b.op("Gemm", *product.inputs[:2], vector, **product.attrs)
        return b.op("Reshape", gemm, reshape.inputs[1], **reshape.attrs) if reshape else gemm

    if program.opset >= BROADCASTING_SINCE:
        rewrite_nodes(program, ["Add"], absorb)


def _lacks_a_bias(product: Node) -> bool:
    x, weights, bias = product.inputs[0], product.inputs[1], product.input(2)
    if product.domain or not (isinstance(weights, Constant) and is_float(weights.dtype)):
        return False
    zero = bias is None or (isinstance(bias, Constant) and not bias.value.any())
    return zero and x.rank == weights.rank == 2 and product.attrs.get("beta", 1) == 1


def _is_one_per_column(bias: Constant, matrix: Tensor, reshaped: Tensor) -> bool:
    if not (bias.shape and matrix.shape and reshaped.shape):
        return False
    same_width = bias.size == bias.shape[-1] == matrix.shape[-1] == reshaped.shape[-1]
    return same_width and len(bias.shape) <= len(reshaped.shape)
