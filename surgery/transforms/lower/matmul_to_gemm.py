"""Dense layers as Gemm, which embedded runtimes run straight from flash."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.weights import is_float
from surgery.core.program import Program
from surgery.rewrite.blocks import reshape_to
from surgery.rewrite.builder import Builder, rewrite_nodes
from surgery.rewrite.known import shape_of
from surgery.rewrite.node_rewrite import Declined, NodeRewrite


@transform("matmul_to_gemm")
class MatmulToGemm(NodeRewrite):
    """Replace MatMul by a fixed matrix, and the Add of a bias after it, by one Gemm.

    The Gemm always has a bias vector. An input of another rank than 2 is reshaped around it.

    Options:
        nodes: The MatMul nodes to rewrite. By default, all with a fixed matrix.
    """

    ops = ("MatMul",)

    def apply(self, program: Program) -> None:
        super().apply(program)
        rewrite_nodes(program, ["Add"], _absorb_bias)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, weights = node.inputs
        if not isinstance(weights, Constant) or not is_float(weights.dtype):
            raise Declined("its second input is not a fixed matrix of floats")
        if weights.rank is None or weights.rank < 2 or set(weights.shape[:-2]) - {1}:
            raise Declined("its second input is not one matrix")
        depth, width = weights.shape[-2:]
        if weights.rank > 2:
            weights = b.constant(weights.value.reshape(depth, width), name="weights")
        rows = x if x.rank == 2 else b.reshape(x, [-1, depth])
        y = b.op("Gemm", rows, weights, np.zeros(width, weights.dtype))
        shape = shape_of(node.outputs[0])
        if sum(isinstance(dim, str) for dim in shape) < 2 or len(shape) != x.rank:
            return reshape_to(b, y, shape)
        leading = b.slice(b.op("Shape", x), 0, 0, len(shape) - 1)
        return b.op("Reshape", y, b.op("Concat", leading, [width], axis=0))


def _absorb_bias(node: Node, b: Builder) -> Tensor | None:
    """Move a fixed vector into the zero bias of the Gemm before it, even across its Reshape."""
    y, bias = sorted(node.inputs, key=lambda tensor: isinstance(tensor, Constant))
    reshape = y.producer if y.producer and y.producer.op == "Reshape" else None
    gemm = (reshape.inputs[0] if reshape else y).producer
    if not gemm or gemm.op != "Gemm" or not isinstance(bias, Constant) or not y.shape:
        return None
    zeros = gemm.input(2)
    if not isinstance(zeros, Constant) or zeros.value.any() or gemm.attrs.get("beta", 1) != 1:
        return None
    widths = {bias.shape[-1:], (bias.size,), y.shape[-1:], (gemm.outputs[0].shape or ())[-1:]}
    if len(widths) > 1 or len(bias.shape) > len(y.shape):
        return None
    if any(len(t.consumers) > 1 or t in b.graph.outputs for t in (y, gemm.outputs[0])):
        return None
    biased = b.op("Gemm", *gemm.inputs[:2], bias.value.ravel(), **gemm.attrs)
    return b.op("Reshape", biased, reshape.inputs[1], **reshape.attrs) if reshape else biased
