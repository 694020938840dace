"""Fourier transforms and what goes with them."""

import numpy as np

from benchmarks.op_graphs.forms.sources import joined
from benchmarks.op_graphs.forms.table import RANKS, form
from benchmarks.op_graphs.maker import type_code


@form("BlackmanWindow HammingWindow HannWindow", RANKS, operand=None)
def taper(g, op, x):
    size = np.array(x.sizes[-1], g.pick([np.int64, np.int32]))
    kind = g.maybe(type_code(np.float32))
    return joined(g, x, g.node(op, size=size, periodic=g.maybe(0, 1), output_datatype=kind))


@form("MelWeightMatrix", (2, 3), operand=None)
def mel_filters(g, op, x):
    matrix = g.node(
        op,
        num_mel_bins=g.between(1, 6),
        dft_length=2 * x.sizes[-1] - g.pick([1, 2]),
        sample_rate=g.pick([8000, 16000]),
        lower_edge_hertz=np.array(g.pick([0, 300]), np.float32),
        upper_edge_hertz=np.array(g.pick([2000, 3800]), np.float32),
    )
    return g.node("MatMul", x, matrix)


def _signal(g, x):
    """The tensor with a last axis for its real part, or for both; and whether it is real."""
    if g.chance(0.6):
        return g.node("Unsqueeze", x, axes=[-1]), True
    return g.input((*x.shape, 2), x.dtype), False


@form("DFT", (2, 2, 3, 4))
def fourier(g, op, x):
    signal, is_real = _signal(g, x)
    inverse, axis = g.maybe(0, 1), g.between(1, x.rank - 1)
    return g.node(
        op,
        signal,
        dft_length=g.maybe(g.between(2, 9)),
        axis=g.maybe(axis, axis - x.rank - 1),
        inverse=inverse,
        onesided=g.maybe(0, 1) if is_real and not inverse else None,
    )


@form("STFT", [2])
def short_time_fourier(g, op, x):
    signal, is_real = _signal(g, x)
    length = g.between(2, x.sizes[1])
    window = g.operand([length], x.dtype, live=0.15) if g.chance(0.7) else None
    return g.node(
        op,
        signal,
        frame_step=g.between(1, 3),
        window=window,
        frame_length=g.maybe(length) if window else length,
        onesided=g.maybe(0, 1) if is_real else 0,
    )
