"""Random draws."""

import math

import numpy as np

from surgery.core.graph import Node
from surgery.core.graph.ops import DRAWS
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import View


@lowers(*DRAWS - {"Bernoulli"})
def draw(node: Node, scene: Scene) -> View:
    """The numbers are drawn as one row per sample, in the order that the original has them."""
    canvas, shape = scene.canvas, scene.shape(node.outputs[0])
    attrs = {name: value for name, value in node.attrs.items() if name not in ("dtype", "shape")}
    batched = bool(scene.batch.axes(node.outputs[0]))
    if node.op == "Multinomial":
        logits = scene.view(node.inputs[0])
        made = canvas.b.node(node.op, scene.present(scene.computed(logits)), **attrs)
        drawn = scene.admit(canvas.b.cast(made.outputs[0], np.float32), shape, batched=batched)
    else:
        # From 1.3 on, a draw with no input gets rank 8, and one like a constant is made only once.
        if node.inputs:
            like = scene.view(node.inputs[0])
        else:
            like = scene.view_of(np.zeros(math.prod(shape), np.float32))
        rows = scene.computed(like).reshaped(like.sheet.samples, -1)
        op = node.op.removesuffix("Like") + "Like"
        made = canvas.b.node(op, scene.present(rows), **attrs)
        drawn = scene.admit(made.outputs[0], rows.places.shape, batched=batched)
    made.name = node.name
    return drawn.reshaped(*shape)
