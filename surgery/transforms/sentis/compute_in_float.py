"""Integer ops for runtimes whose kernels take floats alone."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, is_float
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.known import dtype_of
from surgery.rewrite.retyping import compute_in

FLOAT_ONLY_OPS = (
    *("DepthToSpace", "Einsum", "Erf", "Gemm", "GridSample", "MatMul", "MaxPool", "PRelu", "Pow"),
    *("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "Relu", "Resize", "Shrink"),
    *("SpaceToDepth", "TopK"),
)


@transform("compute_in_float")
class ComputeInFloat(NodeRewrite):
    """Run ops such as MatMul on floats, and cast their results back to integers.

    That is exact while every value stays within 16,777,216 of zero. A larger constant is refused.

    Options:
        nodes: The nodes to rewrite. By default, all that have integer data.
    """

    ops = FLOAT_ONLY_OPS

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if is_float(dtype_of(node.inputs[0])):
            return None
        return compute_in(b, node, np.dtype(np.float32))
