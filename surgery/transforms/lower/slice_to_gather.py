"""Slices that skip or reverse."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.shapes.values import slice_bounds
from surgery.rewrite import Builder, NodeRewrite
from surgery.rewrite.blocks import take
from surgery.rewrite.known import from_front, setting, shape_of, size_of


@transform("slice_to_gather")
class SliceToGather(NodeRewrite):
    """Replace a Slice whose step is not 1 by Gathers with fixed indices."""

    ops = ("Slice",)

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        steps = setting(node, 4, "steps", [])
        if set(steps) <= {1}:
            return None
        x, starts, ends = node.inputs[0], setting(node, 1, "starts"), setting(node, 2, "ends")
        axes = [from_front(axis, x) for axis in setting(node, 3, "axes", range(len(starts)))]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            if step == 1 and isinstance(shape_of(x)[axis], str):
                x = b.slice(x, axis, start, end)
            else:
                x = take(b, x, axis, slice_bounds(start, end, step, size_of(x, axis)))
        return x
