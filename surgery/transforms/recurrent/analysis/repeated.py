"""Tensors that are constant but for a free size, such as a zero state for any batch."""

import numpy as np

from surgery.core.graph import Array, Node, Shape, Tensor
from surgery.core.graph.ops import REARRANGEMENTS, RESHAPES
from surgery.core.shapes.values import KERNELS


def repeated_value(tensor: Tensor) -> Array | None:
    """The value with each free dimension at 1, if it only repeats along those."""
    if (value := tensor.value) is not None:
        return value
    node = tensor.producer
    if node is None or node.domain or tensor.shape is None:
        return None
    shape = [1 if isinstance(dim, str) else dim for dim in tensor.shape]
    if node.op == "ConstantOfShape":
        return np.full(shape, np.ravel(node.attrs.get("value", 0))[0], tensor.dtype)
    if node.op == "Concat":
        parts = [part for part in map(repeated_value, node.inputs) if part is not None]
        axis = node.attrs["axis"]
        if len(parts) < len(node.inputs) or isinstance(tensor.shape[axis], str):
            return None
        sizes = [[*shape[:axis], part.shape[axis], *shape[axis:][1:]] for part in parts]
        return np.concatenate(list(map(np.broadcast_to, parts, sizes)), axis)
    source = repeated_value(node.inputs[0]) if node.op in REARRANGEMENTS | {"Cast"} else None
    if source is None or not source.size:
        return None
    if (source == source.flat[0]).all():
        return np.full(shape, source.flat[0]).astype(tensor.dtype)
    moved = _move(node, source, shape, node.outputs.index(tensor))
    return moved if moved is not None and list(moved.shape) == shape else None


def without_ones(shape: Shape | None) -> Shape:
    return tuple(dim for dim in shape or () if dim != 1)


def _move(node: Node, source: Array, shape: list[int], output: int) -> Array | None:
    if node.op in ("Expand", "Tile"):
        pairs = zip(source.shape[::-1], shape[::-1], strict=False)
        return np.broadcast_to(source, shape) if all(a in (1, b) for a, b in pairs) else None
    if node.op in RESHAPES:
        same_axes = without_ones(node.inputs[0].shape) == without_ones(node.outputs[0].shape)
        return source.reshape(shape) if same_axes else None
    settings = [tensor.value for tensor in node.inputs[1:] if tensor.name]
    if any(setting is None for setting in settings):
        return None
    if node.op == "Split":
        axis = node.attrs.get("axis", 0)
        sizes = [(tensor.shape or ())[axis] for tensor in node.outputs]
        fixed = [size for size in sizes if isinstance(size, int)]
        return np.split(source, np.cumsum(fixed), axis)[output] if fixed == sizes else None
    try:
        return KERNELS[node.op](node, source, *settings)
    except IndexError:  # it picks along a free dimension
        return None
