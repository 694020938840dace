"""The importers that are modelled, and a model with the sizes that they would meet."""

from typing import Literal, TypeAlias

from surgery.core.graph import Shape
from surgery.core.program import Program

Version: TypeAlias = Literal["1.0", "1.3", "3.0"]


def sized_copy(program: Program, batch: int, other: int | None = None) -> Program:
    """A copy without the tail. Its inputs have `batch` for a free axis 0, and `other` elsewhere."""
    twin = Program.from_skeleton(program.to_skeleton())
    batches = {t.shape[0] for t in twin.graph.inputs if t.shape and isinstance(t.shape[0], str)}
    for tensor in twin.graph.inputs:
        if tensor.shape is not None:
            tensor.shape = tuple(
                batch if dim in batches else other or dim if isinstance(dim, str) else dim
                for dim in tensor.shape
            )
    twin.inference.run(twin.graph)
    return twin


def looks_like_transpose(shape: Shape, target: list[int]) -> Literal["NCHW", "NHWC"] | None:
    """The layout that 1.3 and 3.0 take a Reshape to be turning into, which makes them drop it."""
    batch, a, b, c = (*shape, 1, 1, 1, 1)[:4]
    if len(target) != 4 or len(shape) > 4 or target[0] not in (batch, -1, 0):
        return None
    return "NHWC" if target[1:] == [b, c, a] else "NCHW" if target[1:] == [c, a, b] else None
