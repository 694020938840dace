"""Convolutions as every importer knows them: 2-D, ungrouped, undilated and with stated padding."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, POOLS
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.rewrite.blocks import take, variant
from surgery.rewrite.known import size_of, sizes_of, value_of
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


@transform("split_groups")
class SplitGroups(NodeRewrite):
    """Replace a grouped Conv or ConvTranspose by one for each group, and a Concat.

    Options:
        nodes: The nodes to rewrite. By default, all grouped ones but a depthwise Conv.
    """

    ops = CONVOLUTIONS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        groups = node.attrs.get("group", 1)
        if groups == 1:
            return None
        depthwise = node.op == "Conv" and sizes_of(node.inputs[1], 0, 2) == [groups, 1]
        if depthwise and not self.nodes:
            return None
        x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
        width = size_of(weights, 1) if node.op == "Conv" else size_of(weights, 0) // groups
        attrs = node.attrs | {"group": None}
        biases = _shares(b, bias, groups) if bias else [None] * groups
        results = [
            b.op(node.op, b.slice(x, 1, index * width, (index + 1) * width), *own, **attrs)
            for index, own in enumerate(zip(_shares(b, weights, groups), biases, strict=True))
        ]
        return b.concat(results, 1)


def _shares(b: Builder, tensor: Tensor, groups: int) -> list[Tensor | None]:
    value = tensor.value
    if value is not None:
        return [b.constant(share) for share in np.split(value, groups)]
    return [take(b, tensor, 0, rows) for rows in np.split(np.arange(size_of(tensor, 0)), groups)]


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


@transform("explicit_pads")
class ExplicitPads(NodeRewrite):
    """Replace `auto_pad`, and ConvTranspose's `output_shape`, by the pads that they stand for."""

    ops = CONVOLUTIONS | POOLS

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if node.attrs.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in node.attrs:
            return None
        pads = Window.of(node).pads()
        return variant(b, node, *node.inputs, pads=pads, auto_pad=None, output_shape=None)
