"""Barracuda's fast CPU workers mishandle some of the padding that a window does itself."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.blocks import pad
from surgery.rewrite.windows import Window, refuse_indices
from surgery.transforms.lower.plain_pooling import pool_by_gathering


@transform("pad_beforehand")
class PadBeforehand(NodeRewrite):
    """Move a Conv's padding into a Pad in front of it. A padded pool becomes Gathers.

    Options:
        nodes: The nodes to rewrite. By default, all that pad.
    """

    ops = ("AveragePool", "Conv", "MaxPool")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        x, pads, count = node.inputs[0], window.pads(), len(window.kernel)
        if not any(pads):
            return None
        if node.op == "Conv":
            padded = pad(b, x, [0, 0, *pads[:count], 0, 0, *pads[count:]])
            attrs = window.attrs_with(pads=None, auto_pad=None)
            return b.op("Conv", padded, *node.inputs[1:], **attrs)
        require_plain_pool(node, b.program)
        return pool_by_gathering(b, window, x, pads)


def require_plain_pool(node: Node, program: Program) -> None:
    refuse_indices(node, program)
    if node.attrs.get("ceil_mode") or node.attrs.get("count_include_pad"):
        raise Declined("it sets ceil_mode or count_include_pad", "run plain_pooling first")
