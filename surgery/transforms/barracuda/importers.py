"""The importers that are modelled, and a model with the sizes that they would meet."""

from typing import Literal, TypeAlias

from surgery.core.graph import Shape
from surgery.core.program import Program

Version: TypeAlias = Literal["1.0", "1.3", "3.0"]


def sized_copy(program: Program, batch: int, other: int | None = None) -> Program:
    """A copy without the tail. Its inputs have `batch` for a free axis 0, and `other` elsewhere."""
    skeleton = program.to_skeleton()
    shapes = {tensor.name: tensor.shape or () for tensor in program.graph.inputs}
    batches = {shape[0] for shape in shapes.values() if shape}
    for info in skeleton.model.graph.input:
        for dim, size in zip(
            info.type.tensor_type.shape.dim, shapes.get(info.name, ()), strict=False
        ):
            if isinstance(size, str) and (nominal := batch if size in batches else other):
                dim.dim_value = nominal
    return Program.from_skeleton(skeleton)


def looks_like_transpose(shape: Shape, target: list[int]) -> Literal["NCHW", "NHWC"] | None:
    """The layout that 1.3 and 3.0 take a Reshape to be turning into, which makes them drop it."""
    batch, a, b, c = (*shape, 1, 1, 1, 1)[:4]
    if len(target) != 4 or len(shape) > 4 or target[0] not in (batch, -1, 0):
        return None
    return "NHWC" if target[1:] == [b, c, a] else "NCHW" if target[1:] == [c, a, b] else None
