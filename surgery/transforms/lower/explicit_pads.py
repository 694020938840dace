"""Padding as numbers, which importers cannot work out wrongly."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.graph.ops import CONVOLUTIONS, POOLS
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import variant
from surgery.rewrite.windows import Window


@transform("explicit_pads")
class ExplicitPads(NodeRewrite):
    """Replace `auto_pad`, and ConvTranspose's `output_shape`, by the pads that they stand for."""

    ops = CONVOLUTIONS | POOLS

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if node.attrs.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in node.attrs:
            return None
        pads = Window.of(node).pads()
        return variant(b, node, *node.inputs, pads=pads, auto_pad=None, output_shape=None)
