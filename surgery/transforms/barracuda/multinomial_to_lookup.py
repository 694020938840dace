"""Barracuda 1.0's Multinomial ignores its logits."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import take
from surgery.rewrite.known import dtype_of, size_of
from surgery.transforms.interface.noise_inputs import look_up_class


@transform("multinomial_to_lookup")
class MultinomialToLookup(NodeRewrite):
    """Sample a class by looking a uniform draw up in the cumulative probabilities.

    Options:
        nodes: The nodes to rewrite. By default, all.
    """

    ops = ("Multinomial",)

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        logits = b.cast(node.inputs[0], np.float32)
        size_of(logits, 1)
        like = take(b, logits, 1, [0] * node.attrs.get("sample_size", 1))
        draw = b.node("RandomUniformLike", like, seed=node.attrs.get("seed"))
        draw.name = node.name
        return b.cast(look_up_class(logits, draw.outputs[0], b), dtype_of(node.outputs[0]))
