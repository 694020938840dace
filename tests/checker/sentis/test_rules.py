"""Faults that no probe shows. Each graph and its near miss were tried in the real importer."""

import numpy as np
import onnx
import pytest

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.core.base.runtime import old_release
from surgery.testing import errors, findings, ops, parse, run_fixed
from surgery.transforms.lower.element_types import ComputeInFloat, WidenConstants, WrapCasts
from surgery.transforms.sentis.barriers import BlockFusion, HideValues, SpreadScalars
from surgery.transforms.sentis.empties import FillEmptyAxes
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.sample_linearly import SampleLinearly
from tests.checker.sentis.pairs import CASES
from tests.robustness.judge import runner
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
    ("offset", "status"), [(2.0**32, "verified"), (2**32 + 0.5, "conditional")]
)
def test_a_large_double_that_float32_rounds_is_a_condition(offset, status):
    model = parse(
        "g (float[3] x) => (double[3] y) { t = Cast<to=11>(x) y = Mul(t, k) }", k=np.float64(offset)
    )
    run = surgery.fix(model, "sentis-2.4")
    assert run.verdict.status == status
    assert [found.rule for found in run.findings] == ["lost-digits"]


def test_a_logarithm_of_integers_holds_only_while_it_is_finite():
    if old_release():
        pytest.skip("this onnxruntime makes another integer of log(0), which ONNX leaves open")
    model = parse("g (int64[2,0] x) => (int64[2,1] y) { y = ReduceLogSum<axes=[1]>(x) }")
    assert surgery.fix(model, "sentis-2.4").verdict.status == "conditional"


@pytest.mark.filterwarnings("error")
def test_a_cast_of_float16_constants_is_judged_without_overflow():
    model = parse("g () => (int64[2] y) { y = Cast<to=7>(c) }", c=np.float16([1, 2.5]))
    assert errors(model, "sentis-2.4") == {"sentis-foreseen-value"}


def test_an_output_that_float16_rounds_to_zero_is_false_in_float32_too():
    text = "g ($[3] x) => ($[3] p, bool[3] y) { p = Mul(x, x) y = Cast<to=9>(p) }"
    fixed = run_fixed(parse(text.replace("$", "float16")), "sentis-2.4")
    for port in (*fixed.graph.input, fixed.graph.output[0]):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    del fixed.graph.value_info[:]
    assert runner(fixed)({"x": np.float32([1e-4, 1e-3, 0])})["y"].tolist() == [False, True, False]


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMean", "ReduceProd", "ReduceSum"])
@pytest.mark.parametrize("kept", [[0, 0, 0], [1, 0, 1]])
def test_a_spare_entry_changes_no_reduction(op, kept):
    text = f"g (float[3,2] x, bool[3] m) => (y) {{ r = Compress<axis=0>(x, m) y = {op}(r, a) }}"
    model = parse(text, 18, a=[0])
    feeds = {"x": np.float32([[1, -2], [3, 4], [5, -6]]), "m": np.array(kept, bool)}
    fixed = run_fixed(model, "sentis-2.1")
    assert "Concat" in ops(fixed)
    np.testing.assert_array_equal(runner(fixed)(feeds)["y"], runner(model)(feeds)["y"])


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


@pytest.mark.parametrize(
    ("behind", "targets"),
    [
        ("y = Mul(d, scale)", ["sentis-2.1", "sentis-2.4"]),
        ("y = Div(d, scale)", ["sentis-2.1", "sentis-2.4"]),
        ("e = Mul(d, tiny) y = Gemm(e, w, b)", ["sentis-2.1", "sentis-2.4"]),
        ("y = Gemm(d, w, b)", ["sentis-2.4"]),
        ("y = MatMul(d, w)", []),
        ("y = Mul(d, b)", []),
    ],
)
@pytest.mark.parametrize("target", ["sentis-2.1", "sentis-2.4"])
def test_a_large_offset_is_kept_from_what_would_multiply_it_out(behind, targets, target):
    """In `targets`, the real importer was off by 1e-3 or more on readings near the offset."""
    numbers = {"mean": np.float32(101325), "scale": np.float32(0.3), "tiny": np.float32(0.003)}
    text = f"g (float[N,2] x) => (float[N,2] y) {{ d = Sub(x, mean) {behind} }}"
    model = parse(text, w=(2, 2), b=(2,), **numbers)
    assert bool(errors(model, target)) == (target in targets)
    assert (ops(run_fixed(model, target))[:2] == ["Sub", "Max"]) == (target in targets)
