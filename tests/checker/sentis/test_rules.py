"""Faults that no probe shows. Each graph and its near miss were tried in the real importer."""

import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, findings, ops, parse, run_fixed
from surgery.transforms.lower.element_types import ComputeInFloat, WidenConstants, WrapCasts
from surgery.transforms.sentis.barriers import BlockFusion, HideValues, SpreadScalars
from surgery.transforms.sentis.empties import FillEmptyAxes
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.sample_linearly import SampleLinearly
from tests.checker.sentis.pairs import CASES
from tests.support import run_unverified


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_a_fault_is_found_and_fixed_and_its_near_miss_passes(case):
    target = f"sentis-{case.version}"
    assert errors(case.model(case.faulty), target) == {f"sentis-{case.rule}"}
    assert errors(case.model(case.fine), target) == set()
    run_fixed(case.model(case.faulty), target)


def test_floats_are_not_offered_for_a_sum_of_truncated_powers():
    model = parse("g (int64[9] x) => (int64[1] y) { y = ReduceLogSumExp(x) }")
    (found,) = findings(model, "sentis-2.4", "sentis-integer-op")
    assert "compute_in_float" not in str(found.fix)


def test_a_cast_that_cannot_be_decided_is_a_warning_that_fix_repairs():
    model = parse("g (int64[3] x) => (bool[3] y) { y = Cast<to=9>(x) }")
    assert [(d.rule, d.severity) for d in findings(model, "sentis-2.4")] == [
        ("sentis-bool-cast", "warning")
    ]
    assert ops(run_fixed(model, "sentis-2.4")) == ["Equal", "Not"]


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
        (FillEmptyAxes(("y",)), "not of a kind"),
        (HideValues(("nothing",)), "no node"),
        (Respell(("nothing",)), "no node"),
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


@pytest.mark.parametrize("opset", [7, 8])
def test_signed_zeros_are_mended_in_an_opset_without_where(opset):
    model = parse("g (float[3,2] x) => (int64[1,2] y) { y = ArgMin(x) }", opset)
    assert "Where" in ops(run_fixed(model, "sentis-2.2"))
