from dataclasses import dataclass

import numpy as np
import pytest

from surgery.testing import ops, parse, run_verified
from surgery.transforms.quantise.rounding.folding import fold_scales

DENSE = "g (float[3,4] x) => (float[3,4] y) {{ a = Gemm {} (x, W, B) {} }}"
CONV = "g (float[1,4,4] x) => (float[1,4,4] y) {{ a = Conv(x, K) {} }}"
CONSTANTS = {
    "W": (4, 4),
    "B": (4,),
    "K": (4, 4, 1),
    "row": (4,),
    "column": (4, 1),
    "each": (3, 4),
    "positive": np.arange(1, 5, dtype=np.float32),
    "one": np.float32(3),
}
NORM = "y = BatchNormalization(a, row, B, row, positive)"


@dataclass
class Fold:
    def apply(self, program):
        fold_scales(program)


def folded(text):
    return ops(run_verified(parse(text, **CONSTANTS), Fold()))


@pytest.mark.parametrize("attributes", ["", "<transB = 1, alpha = 2.0>"])
@pytest.mark.parametrize(
    "rest", [NORM, "b = Mul(row, a) c = Sub(one, b) d = Div(c, positive) y = Sub(d, row)"]
)
def test_a_dense_layer_takes_in_what_follows(attributes, rest):
    assert folded(DENSE.format(attributes, rest)) == ["Gemm"]


@pytest.mark.parametrize("rest", [NORM, "b = Mul(a, column) y = Add(b, one)"])
def test_so_does_a_convolution(rest):
    assert folded(CONV.format(rest)) == ["Conv"]


@pytest.mark.parametrize(
    "text",
    [
        CONV.format("y = Mul(a, row)"),
        DENSE.format("", "y = Mul(a, each)"),
        DENSE.format("", "y = Div(positive, a)"),
        DENSE.format("<beta = 2.0>", "y = Add(a, row)"),
        DENSE.format("", "b = Mul(a, row) y = Add(a, b)"),
        DENSE.format("", "b = Mul(a, row) y = Gemm(b, W)"),
    ],
)
def test_what_is_not_by_channel_or_is_shared_stays(text):
    assert folded(text) == ops(parse(text, **CONSTANTS))
