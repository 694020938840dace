"""Layers that sum over no entries.

onnxruntime is no judge of these: its LSTM leaves such a sum as whatever was in its memory. The
right value is that of the same layer with one entry of zero.
"""

import numpy as np
import pytest

from surgery.testing import parse
from surgery.transforms.sentis.empties import FillEmptyAxes
from tests.support import run_onnx, run_unverified

EMPTY = "empty"


def layer(call, x, weights, depth):
    def sized(dims):
        return tuple(depth if dim == EMPTY else dim for dim in dims)

    constants = {
        name: np.linspace(-1, 1, np.prod(sized(dims)), dtype=np.float32).reshape(sized(dims))
        for name, dims in weights.items()
    }
    free = ",".join(["N", *map(str, sized(x)[1:])])
    model = parse(f"g (float[{free}] x) => (y) {{ y = {call} }}", 20, **constants)
    return model, {"x": np.zeros(sized(x), np.float32)}


@pytest.mark.parametrize(
    ("call", "x", "weights"),
    [
        ("Conv(x, w, c)", (2, EMPTY, 5), {"w": (2, EMPTY, 1), "c": (2,)}),
        ("Gemm<transB=1>(x, w, c)", (3, EMPTY), {"w": (2, EMPTY), "c": (2,)}),
        ("MatMul(x, w)", (3, 5, EMPTY), {"w": (EMPTY, 2)}),
        (
            "LSTM<hidden_size=1>(x, w, r, c)",
            (5, 3, EMPTY),
            {"w": (1, 4, EMPTY), "r": (1, 4, 1), "c": (1, 8)},
        ),
    ],
)
def test_a_sum_over_nothing_is_zero(call, x, weights):
    empty, nothing = layer(call, x, weights, depth=0)
    filled = run_unverified(empty, FillEmptyAxes())
    assert "x" not in filled.graph.node[-1].input
    expected = run_onnx(*layer(call, x, weights, depth=1))
    np.testing.assert_array_equal(run_onnx(filled, nothing)["y"], expected["y"])
