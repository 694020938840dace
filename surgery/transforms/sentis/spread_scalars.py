"""Arithmetic that an importer leaves in the order that it was written."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import along


@transform("spread_scalars")
class SpreadScalars(NodeRewrite):
    """Repeat a single factor or divisor along one axis.

    Sentis turns a division by one number into a product, and merges such products into the layers
    beside them. It leaves a vector alone, so every rounding stays where it was.
    """

    ops = ("Div", "Mul")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        x, number = node.inputs
        shape = x.shape or ()
        if not (isinstance(number, Constant) and number.size == 1 and is_float(x.dtype)):
            return None
        axis_of = {dim: axis for axis, dim in enumerate(shape) if isinstance(dim, int) and dim > 1}
        if not axis_of or len(number.shape) > len(shape):
            return None
        size = min(axis_of)
        values = np.full(size, number.value.flat[0])
        return b.op(node.op, x, along(values, axis_of[size], len(shape)))
