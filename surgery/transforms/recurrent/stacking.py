"""Taking a sequence apart and putting one together, plainly. `layout.py` then cancels the pairs."""

from collections.abc import Sequence

import numpy as np

from surgery.core.builder import Builder
from surgery.core.graph import Shape, Tensor


def pick(x: Tensor, axis: int, index: int, b: Builder) -> Tensor:
    return b.op("Gather", x, np.array(index, np.int64), axis=axis)


def stack(parts: Sequence[Tensor], axis: int, b: Builder) -> Tensor:
    if axis < 0 and parts[0].rank is not None:  # old opsets have no negative axes
        axis += parts[0].rank + 1
    return b.concat([b.unsqueeze(part, [axis]) for part in parts], axis)


def reshape(x: Tensor, shape: Shape, b: Builder) -> Tensor:
    """Without measuring `x`. With several free sizes, only its fixed axes may differ."""
    old = x.shape or ()
    if old == shape:
        return x
    if sum(isinstance(dim, str) for dim in shape) <= 1:
        return b.reshape(x, [-1 if isinstance(dim, str) else dim for dim in shape])
    if any(dim != was for dim, was in zip(shape, old, strict=False) if isinstance(dim, str)) or any(
        isinstance(dim, str) for dim in shape[len(old) :]
    ):
        ones = [axis for axis, dim in enumerate(old) if dim == 1]
        x = b.squeeze(x, ones) if ones else x
        ones = [axis for axis, dim in enumerate(shape) if dim == 1]
        return b.unsqueeze(x, ones) if ones else x
    return b.reshape(x, [0 if isinstance(dim, str) else dim for dim in shape])
