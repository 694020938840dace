"""Nodes that known shapes make needless, or simpler."""

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.graph.randomness import is_random
from surgery.rewrite import Builder

NO_OP_AT_SAME_SHAPE = frozenset({"Expand", "Flatten", "Reshape", "Squeeze", "Tile"})


def passed_through(node: Node) -> list[Tensor] | None:
    """The node's input, if its output is always just that."""
    if node.domain or not node.inputs or any(tensor.name for tensor in node.outputs[1:]):
        return None
    source, output = node.inputs[0], node.outputs[0]
    same_shape = source.shape is not None and source.shape == output.shape
    match node.op:
        case "Identity":
            same = True
        case "Concat" | "Max" | "Mean" | "Min" | "Sum":
            same = len(node.inputs) == 1
        case "Cast" | "CastLike":
            typed = source.dtype is not None and output.dtype is not None
            same = typed and source.dtype == output.dtype
        case "Dropout":
            same = not is_random(node) and len(node.outputs) == 1
        case "Split":
            same = len(node.outputs) == 1
        case "Slice":
            steps = node.operand(4, "steps", [1])
            same = same_shape and steps is not None and set(steps) == {1}
        case "Transpose":
            same = node.attrs.get("perm") == list(range(source.rank or 0))
        case _:
            same = same_shape and node.op in NO_OP_AT_SAME_SHAPE
    return [source] if same else None


def fix_reshape_target(node: Node, builder: Builder) -> None:
    """Spell a computed Reshape target as a constant, with 0 and -1 for the free sizes."""
    if node.op != "Reshape" or node.domain or len(node.inputs) < 2:
        return
    source, dims = node.inputs[0].shape or (), node.outputs[0].shape
    if node.inputs[1].value is not None or dims is None or 0 in dims:
        return
    target = [dim if isinstance(dim, int) else -1 for dim in dims]
    if target.count(-1) > 1:
        pairs = enumerate(zip(dims, source, strict=False))
        copied = [axis for axis, (new, old) in pairs if new == old and isinstance(new, str)]
        for axis in copied:
            target[axis] = 0
        # Beside a size that can be 0, as a count of detections can, -1 has no solution.
        _, factors = builder.program.inference.symbols.factors(dims[axis] for axis in copied)
        fed = {dim for tensor in builder.program.graph.inputs for dim in tensor.shape or ()}
        inferable_axes = 1 if factors.keys() <= fed else 0
        if target.count(-1) > inferable_axes:
            return
    node.inputs[1] = builder.constant(target, np.int64, "shape")
    node.attrs.pop("allowzero", None)
