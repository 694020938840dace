"""Faults that no probe shows. Each graph and its near miss were tried in the real importer."""

from typing import NamedTuple

import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, findings, ops, parse, run_fixed
from surgery.transforms.sentis.block_fusion import BlockFusion
from surgery.transforms.sentis.compute_in_float import ComputeInFloat
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.sample_linearly import SampleLinearly
from surgery.transforms.sentis.spread_scalars import SpreadScalars
from surgery.transforms.sentis.widen_constants import WidenConstants
from surgery.transforms.sentis.wrap_casts import WrapCasts
from tests.support import run_unverified

NORM = {"s": (3,), "b": (3,), "v": np.ones(3, np.float32)}
ONE = np.float32(1.5)


class Case(NamedTuple):
    """`body` has a `$` for the part in which the faulty graph and its near miss differ."""

    rule: str
    version: str
    shapes: str
    body: str
    faulty: str
    fine: str
    weights: dict

    def model(self, variant):
        x, y = self.shapes.split(" ")
        text = f"g (float[{x}] x) => (float[{y}] y) {{ {self.body.replace('$', variant)} }}"
        return parse(text, 18, **self.weights)


CASES = [
    Case("transpose-chain", "2.4", "2,3 2,3", "t = Transpose<perm=[1,0]>(x) y = Transpose$(t)",
         "", "<perm=[1,0]>", {}),
    Case("short-expand", "2.4", "2,1,4 2,3,4", "y = Expand(x, $)",
         "short", "full", {"short": [3, 1], "full": [1, 3, 1]}),
    Case("lost-rank", "2.4", "3 1,3", "y = Pow(x, $)",
         "two", "three", {"two": np.float32([[2]]), "three": np.float32([[3]])}),
    Case("dense-weights", "2.4", "2,3,4 2,3,2", "p = MatMul(x, $) y = Add(p, one)",
         "stack", "matrix", {"stack": (2, 4, 2), "matrix": (4, 2), "one": ONE}),
    Case("row-bias", "2.4", "2,3 2,3", "h = Gemm(x, w, $) y = Gemm(h, u, b)",
         "row", "c", {"w": (3, 3), "u": (3, 3), "row": (1, 3), "b": (3,), "c": (3,)}),
    Case("linear-fusion", "2.1", "2,3 2,3", "t = Add($) y = Sub(t, b)",
         "a, x", "x, a", {"a": (3,), "b": (3,)}),
    Case("linear-fusion", "2.2", "1,3,4 1,2,4",
         "n = BatchNormalization(x, s, b, m, v) y = Conv<$>(n, w, c)",
         'auto_pad="SAME_UPPER"', "pads=[1,1]", {"w": (2, 3, 3), "c": (2,), "m": (3,), **NORM}),
    Case("einsum", "2.4", "2,2 2,2,2", 'y = Einsum<equation="ab,bcd->$">(x, w)',
         "cda", "adc", {"w": (2, 2, 2)}),
    Case("smallest-k", "2.4", "40,9 40,2", "y, i = TopK<largest=$>(x, k)", "0", "1", {"k": [2]}),
    Case("negative-index", "2.2", "3,2 3,2", "y = ScatterND(x, $, u)",
         "last", "third", {"last": [[-1]], "third": [[2]], "u": (1, 2)}),
    Case("same-padding", "2.1", "1,1,6 1,1,2", 'y = Conv<auto_pad="SAME_UPPER", strides=[3]>(x, $)',
         "point", "wide", {"point": (1, 1, 1), "wide": (1, 1, 3)}),
    Case("transposed-convolution", "2.4", "1,2,4,4,3 1,2,?,?,?", "y = ConvTranspose$(x, w)",
         "<pads=[1,1,0,1,1,1]>", "", {"w": (2, 2, 3, 2, 2)}),
    Case("pool-attribute", "2.4", "1,1,7 1,1,?",
         "y = MaxPool<ceil_mode=1, kernel_shape=[$], strides=[2]>(x)",
         "2", "3", {}),
    Case("narrow-cast", "2.4", "9 9",
         "t = Sigmoid(x) m = Mul(t, $) i = Cast<to=6>(m) n = Cast<to=2>(i) y = Cast<to=1>(n)",
         "big", "small", {"big": np.float32(900), "small": np.float32(255)}),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_a_fault_is_found_and_fixed_and_its_near_miss_passes(case):
    target = f"sentis-{case.version}"
    assert errors(case.model(case.faulty), target) == {f"sentis-{case.rule}"}
    assert errors(case.model(case.fine), target) == set()
    run_fixed(case.model(case.faulty), target)


def test_a_cast_that_cannot_be_decided_is_a_warning_and_stays():
    model = parse("g (int64[3] x) => (bool[3] y) { y = Cast<to=9>(x) }")
    assert [(d.rule, d.severity) for d in findings(model, "sentis-2.4")] == [
        ("sentis-bool-cast", "warning")
    ]
    assert ops(run_fixed(model, "sentis-2.4")) == ["Cast"]


def test_a_quantised_network_keeps_its_arithmetic_apart():
    model = parse(
        """g (float[1,3] x) => (float[1,3] y) {
        q = QuantizeLinear(x, step, zero)
        d = DequantizeLinear(q, step, zero)
        h = MatMul(d, w)
        r = QuantizeLinear(h, step, zero)
        y = DequantizeLinear(r, step, zero)
    }""",
        step=np.float32(0.1),
        zero=np.uint8(128),
        w=(3, 3),
    )
    graph = run_fixed(model, "sentis-2.4").graph
    sizes = {tensor.name: np.prod(tensor.dims) for tensor in graph.initializer}
    assert [sizes[n.input[1]] for n in graph.node if n.op_type in ("Div", "Mul")] == [3] * 4


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (BlockFusion(("nothing",)), "no node"),
        (ComputeInFloat(("y",)), "not of a kind"),
        (Respell(("y",)), "not of a kind"),
        (SpreadScalars(("y",)), "not of a kind"),
        (WrapCasts(("y",)), "opset 10"),
        (SampleLinearly(), "no bicubic"),
        (WidenConstants(), "beyond int32"),
    ],
)
def test_refusals(step, reason):
    model = parse("g () => (uint8[1] y) { y = Cast<to=2>(c) }", 9, c=np.uint64([2**40]))
    with pytest.raises(SurgeryError, match=reason):
        run_unverified(model, step)
