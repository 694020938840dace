"""Taking a sequence apart and putting one together, plainly. `layout.py` then cancels the pairs."""

from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Shape, Tensor
from surgery.core.graph.ops import RESHAPES
from surgery.rewrite import Builder


def pick(x: Tensor, axis: int, index: int, b: Builder) -> Tensor:
    return b.op("Gather", x, np.array(index, np.int64), axis=axis)


def stack(parts: Sequence[Tensor], axis: int, b: Builder) -> Tensor:
    if axis < 0 and parts[0].rank is not None:  # old opsets have no negative axes
        axis += parts[0].rank + 1
    return b.concat([b.unsqueeze(part, [axis]) for part in parts], axis)


def reshape(x: Tensor, shape: Shape, b: Builder) -> Tensor:
    """Without measuring `x`. Free sizes keep their order; with several, only 1s may move them."""
    free = [axis for axis, dim in enumerate(shape) if isinstance(dim, str)]
    while len(free) <= 1 and x.shape != shape and x.producer and x.producer.op in RESHAPES:
        x = x.producer.inputs[0]
    old = x.shape or ()
    if x.shape == shape:
        return x
    if len(free) <= 1 or all(old[axis : axis + 1] == (shape[axis],) for axis in free):
        stand_in = -1 if len(free) == 1 else 0
        return b.reshape(x, [stand_in if isinstance(dim, str) else dim for dim in shape])
    if ones := [axis for axis, dim in enumerate(old) if dim == 1]:
        x = b.squeeze(x, ones)
    ones = [axis for axis, dim in enumerate(shape) if dim == 1]
    return b.unsqueeze(x, ones) if ones else x
