"""Convolutions and pools over one axis, for importers that only know images."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, POOLS
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.windows import Window, refuse_indices

HEIGHT = 2


@transform("lift_to_2d")
class LiftTo2d(NodeRewrite):
    """Run a 1-D convolution or pool as a 2-D one over an image of height 1.

    The stride and the dilation are the same on both axes, since Barracuda mixes the two up.
    """

    ops = CONVOLUTIONS | POOLS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        window = Window.of(node)
        if len(window.kernel) != 1:
            return None
        refuse_indices(node, b.program)
        start, end = window.pads()
        extra = node.attrs.get("output_padding")
        attrs = window.attrs_with(
            kernel_shape=[1, *window.kernel],
            strides=window.strides * 2,
            dilations=window.dilations * 2 if "dilations" in node.attrs else None,
            pads=[0, start, 0, end],
            output_padding=extra and [0, *extra],
            auto_pad=None,
            output_shape=None,
        )
        images = [_as_image(b, tensor) for tensor in node.inputs[:2]]
        return b.squeeze(b.op(node.op, *images, node.input(2), **attrs), [HEIGHT])


def _as_image(b: Builder, x: Tensor) -> Tensor:
    value = x.value
    return b.unsqueeze(x, [HEIGHT]) if value is None else b.constant(np.expand_dims(value, HEIGHT))
