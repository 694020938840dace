"""Constants as exporters leave them: computed from other constants, or from an input's sizes.

Each way takes the maker and an array, and gives the name of a tensor with that value, or None if
it cannot make such an array.
"""

import numpy as np
from onnx import numpy_helper


def copied(g, array):
    return g.node("Identity", g.stored(array))


def converted(g, array):
    """From another type that holds the same values."""
    dtype = g.pick([np.float32, np.float32, np.float64, np.int32, np.int64])
    other = array.astype(dtype)
    return g.cast(g.stored(other), array.dtype) if np.all(other == array) else None


def reshaped(g, array):
    if array.shape[:1] == (1,) and g.chance(0.6):
        return g.node("Unsqueeze", g.stored(array[0]), axes=[0])
    if g.chance(0.3):
        return g.node("Squeeze", g.stored(array[None]), axes=[0])
    return g.node("Reshape", g.stored(array.ravel()), shape=list(array.shape))


def transposed(g, array):
    order = list(range(array.ndim))[::-1]
    return g.node("Transpose", g.stored(array.T), perm=order) if array.ndim > 1 else None


def in_pieces(g, array):
    if not array.ndim or len(array) < 2:
        return None
    pieces = np.split(array, [g.between(1, len(array) - 1)])
    return g.node("Concat", *(g.constant(piece, array.dtype) for piece in pieces), axis=0)


def cut_out(g, array):
    if array.ndim and g.chance(0.5):
        longer = g.stored(np.concatenate([array[::-1], array]))
        return g.node("Slice", longer, starts=[len(array)], ends=[2**63 - 1], axes=[0])
    return g.node("Gather", g.stored(np.stack([np.zeros_like(array), array])), g.constant(1))


def filled(g, array):
    first = array.ravel()[:1]
    if np.any(array != first):
        return None
    if g.opset >= 9 and g.chance(0.6):
        value = numpy_helper.from_array(first)
        return g.node("ConstantOfShape", input=list(array.shape), value=value)
    return g.node("Expand", g.stored(first[0]), shape=list(array.shape))


def worked_out(g, array):
    if array.dtype.kind == "b":
        return g.node("Not", g.stored(~array))
    op, number = g.pick([("Mul", -1), ("Mul", 1), ("Div", 1), ("Add", 0), ("Sub", 0)])
    signed = -array if number < 0 else array
    return g.node(op, g.stored(signed), g.stored(np.array(number).astype(array.dtype)))


def chosen(g, array):
    """PyTorch's `expand` puts 1 for each -1 of its shape so."""
    if array.dtype != np.int64 or g.opset < 9 or np.any(array == -1):
        return None
    marked = g.stored(np.where(array == 1, -1, array))
    is_marked = g.node("Equal", marked, g.stored(np.full_like(array, -1)))
    return g.node("Where", is_marked, g.stored(np.ones_like(array)), marked)


def from_a_size(g, array):
    """Small integers, as offsets from a fixed size of the first input."""
    if array.dtype != np.int64 or not g.inputs or np.abs(array.astype(float)).max() > 1000:
        return None
    dims = g.inputs[0].type.tensor_type.shape.dim
    fixed = [axis for axis, dim in enumerate(dims) if dim.HasField("dim_value")]
    if not fixed:
        return None
    axis = g.pick(fixed)
    size = g.node("Gather", g.node("Shape", g.inputs[0]), g.stored(np.int64(axis)))
    return g.node("Add", size, g.stored(array - dims[axis].dim_value))


WAYS = [copied, converted, reshaped, transposed, in_pieces, cut_out, filled, filled, worked_out]
WAYS += [chosen, from_a_size, from_a_size]
