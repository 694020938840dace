"""Wrap-around for runtimes that hold every integer in 32 bits."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CASTS
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import shift
from surgery.rewrite.known import dtype_of

NARROW_TYPES = ("int8", "int16", "uint8", "uint16")


@transform("wrap_casts")
class WrapCasts(NodeRewrite):
    """Make a cast to an 8-bit or 16-bit integer wrap around by arithmetic.

    Options:
        nodes: The nodes to rewrite. By default, every such cast.
    """

    ops = CASTS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        dtype = dtype_of(node.outputs[0])
        if dtype.name not in NARROW_TYPES:
            return None
        if b.program.opset < 10:
            raise Declined("Mod needs opset 10", "raise the opset with set_opset")
        x, lowest = b.cast(node.inputs[0], np.int32), np.iinfo(dtype).min
        wrapped = b.op("Mod", b.op("Sub", x, lowest) if lowest else x, 256**dtype.itemsize)
        return b.cast(shift(b, wrapped, lowest), dtype)
