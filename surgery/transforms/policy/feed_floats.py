"""Inputs in the one type that ML-Agents' sensors write."""

from functools import partial

import numpy as np

from surgery.core.contract.changes import Change, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, DType, Tensor
from surgery.core.program import Program
from surgery.rewrite import Builder, adapt_input
from surgery.rewrite.blocks import clip
from surgery.transforms.interface.change_dtype import ChangeDtype


@transform("feed_floats")
class FeedFloats:
    """Make a policy's inputs float32, which is all that ML-Agents feeds.

    Unlike `change_dtype`, it holds a value that a narrow integer type lacks at that type's limit,
    since importers do not agree on how such a value wraps.

    Options:
        inputs: The inputs to change.
    """

    inputs: tuple[str, ...]

    def apply(self, program: Program) -> list[Change]:
        tensors = list(map(program.find_input, self.inputs))
        narrow = {t: t.dtype for t in tensors if t.dtype is not None and _is_narrow(t.dtype)}
        others = [tensor.name for tensor in tensors if tensor not in narrow]
        limited = Converted(
            {t.name: (_to_floats, partial(_to_integers, dtype)) for t, dtype in narrow.items()}
        )
        for tensor, dtype in narrow.items():
            adapt_input(program, tensor, np.float32, tensor.shape, partial(_build_integers, dtype))
        return [limited, ChangeDtype(dict.fromkeys(others, "float32")).apply(program)]


def _is_narrow(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _to_floats(value: Array) -> Array:
    return value.astype(np.float32)


def _to_integers(dtype: DType, value: Array) -> Array:
    return value.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _build_integers(dtype: DType, builder: Builder, x: Tensor) -> Tensor:
    return builder.cast(clip(builder, x, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
