"""Casts to bool, which Unity's importers treat as casts to a number."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import CASTS
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.known import dtype_of


@transform("cast_to_comparison")
class CastToComparison(NodeRewrite):
    """Replace a cast to bool by a comparison with zero."""

    ops = CASTS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if dtype_of(node.outputs[0]).kind != "b":
            return None
        x = node.inputs[0]
        if dtype_of(x).kind == "b":
            return x
        if dtype_of(x) not in (np.float32, np.float64, np.int32, np.int64):
            x = b.cast(x, np.float32)
        if is_float(x.dtype) and b.program.opset < 11:  # Equal takes no floats yet
            return b.op("Greater", b.op("Abs", x), 0)
        return b.op("Not", b.op("Equal", x, 0))
