"""Dilated convolutions as ordinary ones."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.known import value_of
from surgery.rewrite.windows import Window


@transform("dilate_kernels")
class DilateKernels(NodeRewrite):
    """Replace the `dilations` of a Conv or ConvTranspose by zeros between the kernel's entries."""

    ops = CONVOLUTIONS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if set(node.attrs.get("dilations", ())) <= {1}:
            return None
        window, weights = Window.of(node), value_of(node.inputs[1])
        spaced = np.zeros((*weights.shape[:2], *window.reach), weights.dtype)
        spaced[:, :, *(slice(None, None, step) for step in window.dilations)] = weights
        attrs = window.attrs_with(kernel_shape=window.reach, dilations=None)
        return b.op(node.op, node.inputs[0], spaced, node.input(2), **attrs)
