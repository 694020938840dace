"""Fourier transforms, as products with fixed sines and cosines.

ONNX keeps a complex number along the last axis, whose size is 1 for a real signal.
"""

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.values.conditions import FINITE
from surgery.rewrite import Builder, Declined, known
from surgery.rewrite.blocks import take
from surgery.transforms.lower.decompositions.table import decomposition

AXIS_INPUT_SINCE = 20
MOST_WEIGHTS = 2**25


@decomposition("STFT")
def short_time_transform(node: Node, b: Builder) -> Tensor:
    """A strided convolution, with a channel for each part of each bin."""
    signal, window, stated = node.inputs[0], node.input(2), node.input(3)
    dtype, hop = known.dtype_of(signal), known.value_of(node.inputs[1]).item()
    if dtype == np.float64:
        raise Declined("onnxruntime has no Conv for float64")
    if window:
        length = known.size_of(window, 0)
    else:
        length = known.value_of(stated).item() if stated else known.size_of(signal, 1)
    bins = length // 2 + 1 if node.attrs.get("onesided", 1) else length
    b.assume(signal, FINITE)
    if known.rank_of(signal) == 2:  # as PyTorch exports a real signal
        channels: Tensor = b.unsqueeze(signal, [1])
    else:
        channels = b.transpose(signal, [0, 2, 1])
    parts = known.size_of(channels, 1)
    waves = _basis(length, bins, length)[:, :parts].reshape(length, parts, 2 * bins).T
    if window and window.value is None:
        kernel: Tensor = b.op("Mul", b.constant(waves, dtype), window)
    else:
        kernel = b.constant(waves * known.value_of(window) if window else waves, dtype)
    frames = b.op("Conv", channels, kernel, kernel_shape=[length], strides=[hop])
    return b.op("Reshape", b.transpose(frames, [0, 2, 1]), [0, 0, bins, 2])


@decomposition("DFT")
def fourier_transform(node: Node, b: Builder) -> Tensor:
    """One MatMul, with the transformed axis moved next to the parts."""
    x, rank = node.inputs[0], known.rank_of(node.inputs[0])
    default = 1 if b.program.opset < AXIS_INPUT_SINCE else -2
    axis = known.from_front(np.ravel(known.setting(node, 2, "axis", default)).item(), x)
    matrix = _transform_matrix(node, known.size_of(x, axis))[:, : known.size_of(x, -1)]
    count, parts, *result = matrix.shape
    b.assume(x, FINITE)
    order = [*(other for other in range(rank - 1) if other != axis), axis, rank - 1]
    kept = [0] * (rank - 2)
    moved = b.transpose(take(b, x, axis, range(count)), order)
    rows = b.op("Reshape", moved, [*kept, count * parts])
    weights = b.constant(matrix.reshape(count * parts, -1), known.dtype_of(x))
    spectra = b.op("Reshape", b.op("MatMul", rows, weights), [*kept, *result])
    return b.transpose(spectra, np.argsort(order).tolist())


def _transform_matrix(node: Node, size: int) -> Array:
    """It has no rows for the entries that `dft_length` cuts off or adds."""
    inverse, onesided = node.attrs.get("inverse"), node.attrs.get("onesided")
    default = 2 * (size - 1) if inverse and onesided else size
    length = np.ravel(known.setting(node, 1, "dft_length", default)).item()
    if not size or length < 1:
        raise Declined("it transforms an empty signal")
    half = length // 2 + 1
    if not inverse:
        return _basis(min(size, length), half if onesided else length, length)
    if not onesided:
        return _basis(min(size, length), length, -length) / length
    if size != half:
        raise Declined("runtimes differ on a one-sided spectrum that does not fit its length")
    # Each bin stands for its mirror image too, unless it is its own.
    copies = np.where(2 * np.arange(half) % length, 2, 1)
    return _basis(half, length, -length)[..., :1] * copies.reshape(-1, 1, 1, 1) / length


def _basis(count: int, bins: int, period: int) -> Array:
    """Weights by entry, its part, bin and the bin's part. A negative period is the inverse's."""
    if 4 * count * bins > MOST_WEIGHTS:
        raise Declined(f"a transform of {abs(period):,} entries needs too many weights")
    angles = -2 * np.pi * (np.outer(np.arange(count), np.arange(bins)) % period) / period
    cos, sin = np.cos(angles).round(15), np.sin(angles).round(15)  # sin(pi) is to be 0
    return np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)], 1)
