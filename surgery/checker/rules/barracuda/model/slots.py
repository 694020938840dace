"""Barracuda's six named dimensions, and which of them each ONNX axis takes."""

SLOTS = N, T, D, H, W, C = range(6)


def channels_last(rank: int) -> list[int]:
    """Axis 1 is taken for the channels."""
    return [N, C, *range(C - rank + 2, C)][:rank]


def onnx_order(rank: int) -> list[int]:
    return [N, *range(C - rank + 2, C + 1)][:rank]
