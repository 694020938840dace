"""Barracuda infers no shapes while it parses. It keeps a rank and a width for each tensor."""

from dataclasses import dataclass, replace

from surgery.core.graph import Constant, Node, Tensor
from surgery.transforms.barracuda.layout.importers import BarracudaVersion

NEVER_BAKED = {"Gather", "Reshape", "Shape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
UNKNOWN_WIDTH = -1


@dataclass(frozen=True)
class Tracked:
    """`width` is what the importer takes for the size of axis 1. Most ops copy all three fields."""

    rank: int
    width: int = UNKNOWN_WIDTH
    channels_last: bool = False


UNTRACKED = Tracked(rank=-1)


def of_input(tensor: Tensor) -> Tracked:
    """`tensor` has its shape as declared. A free size reads as 0."""
    shape = tensor.shape or ()
    width = shape[min(len(shape) - 1, 1)] if shape else UNKNOWN_WIDTH
    return Tracked(len(shape), width if isinstance(width, int) else 0)


def of_result(node: Node, operands: list[Tracked], version: BarracudaVersion) -> Tracked:
    first = operands[0] if operands else UNTRACKED
    shape = node.outputs[0].static_shape or (0, 0)
    match node.op:
        case "Conv" | "ConvTranspose":
            return replace(first, width=shape[1])
        case "Gemm" | "LSTM":
            return replace(first, rank=2, width=shape[-1])
        case "MatMul" if version == "1.0" or (version == "1.3" and len(shape) == 2):
            return replace(first, rank=2, width=shape[-1])
        case "Flatten":
            return replace(first, rank=2)
        case "Expand" | "Reshape":
            return replace(first, rank=4)
        case "RandomNormal" | "RandomUniform":
            return Tracked(len(shape))
        case "Concat" if version == "1.0" and first.rank == 4 and node.attrs["axis"] in (1, -3):
            total = sum(operand.width for operand in operands)
            return first if total == UNKNOWN_WIDTH else replace(first, width=total)
        case "Transpose" if version == "1.0":
            turns = {(0, 3, 1, 2): False, (0, 2, 3, 1): True, (0, 2, 1): not first.channels_last}
            perm = tuple(node.attrs.get("perm", ()))
            return replace(first, channels_last=turns.get(perm, first.channels_last))
    return first


def shape_as_parsed(tensor: Tensor) -> tuple[int, ...]:
    """The shape that 1.0 gives a constant. One that it computes loses its axes of size 1."""
    shape, node = tensor.static_shape or (), tensor.producer
    if isinstance(tensor, Constant) or node is None or node.op in NEVER_BAKED:
        return shape
    return tuple(size for size in shape if size > 1) or (1,)
