"""Integer ops for runtimes whose kernels take floats alone."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.graph.weights import is_float
from surgery.rewrite.builder import Builder
from surgery.rewrite.known import dtype_of
from surgery.rewrite.node_rewrite import NodeRewrite, Results

# How many of an op's first inputs hold its data. Those after them are sizes, axes or indices.
DATA_INPUTS = {"Einsum": None, "Gemm": 3, "MatMul": 2, "PRelu": 2, "Pow": 2} | dict.fromkeys(
    (
        *("DepthToSpace", "Erf", "GridSample", "MaxPool", "ReduceL2", "ReduceLogSum"),
        *("ReduceLogSumExp", "ReduceMean", "Relu", "Resize", "Shrink", "SpaceToDepth", "TopK"),
    ),
    1,
)


@transform("compute_in_float")
class ComputeInFloat(NodeRewrite):
    """Run ops such as MatMul on floats, and cast their results back to integers.

    That is exact while every value stays within 16,777,216 of zero.

    Options:
        nodes: The nodes to rewrite. By default, all that have integer data.
    """

    ops = tuple(DATA_INPUTS)

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        dtype = dtype_of(node.inputs[0])
        if is_float(dtype):
            return None
        data = [b.cast(t, np.float32) for t in node.inputs[: DATA_INPUTS[node.op]] if t.name]
        operands = (*data, *node.inputs[len(data) :])
        first, *others = b.node(node.op, *operands, outputs=len(node.outputs), **node.attrs).outputs
        if node.op == "Pow" and not is_float(node.inputs[1].dtype):
            first = b.op("Round", first)  # a GPU's 3 ** 2 may be 8.999999
        return [b.cast(first, dtype), *others]
