"""Dense layers as Gemm, which embedded runtimes run straight from flash."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.biases import absorb_biases
from surgery.rewrite.blocks import (
    reshape_exactly,
    reshape_to,
)
from surgery.rewrite.known import shape_of


@transform("matmul_to_gemm")
class MatmulToGemm(NodeRewrite):
    """Replace MatMul by a fixed matrix, and the Add of a bias after it, by one Gemm.

    The Gemm always has a bias vector. An input of another rank than 2 is reshaped around it.
    Any other Gemm whose bias is zero takes in a bias after it too.

    Options:
        nodes: The MatMul nodes to rewrite. By default, all with a fixed matrix.
    """

    ops = ("MatMul",)

    def apply(self, program: Program) -> None:
        super().apply(program)
        for half in program.halves:
            absorb_biases(half, ["Gemm"])

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, weights = node.inputs
        if not isinstance(weights, Constant) or not is_float(weights.dtype):
            raise Declined("its second input is not a fixed matrix of floats")
        if len(weights.shape) < 2 or set(weights.shape[:-2]) - {1}:
            raise Declined("its second input is not one matrix")
        depth, width = weights.shape[-2:]
        if len(weights.shape) > 2:
            weights = b.constant(weights.value.reshape(depth, width), name="weights")
        rows = x if x.rank == 2 else b.reshape(x, [-1, depth])
        y = b.op("Gemm", rows, weights, np.zeros(width, weights.dtype))
        shape = shape_of(node.outputs[0])
        if sum(isinstance(dim, str) for dim in shape) < 2 or len(shape) != x.rank:
            return reshape_to(b, y, shape)
        leading = b.slice(b.op("Shape", x), 0, 0, len(shape) - 1)
        sizes = b.op("Concat", leading, [width], axis=0)
        if b.program.may_be_empty(x):
            return reshape_exactly(b, y, sizes)
        return b.op("Reshape", y, sizes)
