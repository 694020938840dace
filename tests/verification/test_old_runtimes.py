"""Intel Macs have onnxruntime 1.23. These tests hold there, and on the latest release."""

import numpy as np
import onnx
import pytest

from surgery import apply
from surgery.core.base import runtime
from surgery.core.base.errors import RuntimeTooOld
from surgery.core.base.runtime import Session
from surgery.core.files.load import from_proto
from surgery.core.graph.old_faults import old_fault
from surgery.rewrite import evaluation
from surgery.testing import ops, parse
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.verification import old_runtimes
from surgery.verification.verdict import Verdict
from tests.support import run_onnx, run_unverified

NO_KERNEL = (
    "[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : "
    "Could not find an implementation for Relu(14) node with name ''"
)


def adder(ir_version=None, opset=None):
    weights = np.arange(512, dtype=np.float32)
    model = parse("g (float[512] x) => (float[512] y) { y = Add(x, w) }", w=weights)
    model.ir_version = ir_version or model.ir_version
    model.opset_import[0].version = opset or model.opset_import[0].version
    return model


def test_a_newer_ir_version_runs_with_its_data_file(tmp_path):
    path = tmp_path / "adder.onnx"
    onnx.save(adder(ir_version=14), path, save_as_external_data=True, location="adder.data")
    assert Session(path).run({"x": np.ones(512, np.float32)}, ["y"])["y"][511] == 512


def test_a_result_claims_no_later_ir_version_than_it_needs(surgery):
    onnx.save(adder(ir_version=14), "adder.onnx")
    run = surgery("apply", "static", "adder.onnx", "--emit", "python", "-o", "out")
    assert run.status == 0
    assert onnx.load("out/adder.onnx").ir_version == 11


def test_an_opset_that_the_runtime_lacks_is_named():
    with pytest.raises(RuntimeTooOld, match=r"is too old: it runs opsets up to \d+, .* has 99"):
        Session(adder(opset=99).SerializeToString()).load()


def test_a_result_that_needs_a_later_runtime_does_not_differ(monkeypatch):
    run = Session.run

    def run_up_to_opset_18(session, feeds, wanted):
        if onnx.load(session._model).opset_import[0].version > 18:
            raise RuntimeTooOld("onnxruntime is too old")
        return run(session, feeds, wanted)

    monkeypatch.setattr(Session, "run", run_up_to_opset_18)
    verdict = apply([{"set_opset": {"version": 20}}], adder(opset=17)).verdict
    assert verdict.status == "not verified"
    assert "onnxruntime is too old" in verdict.reason


def test_only_an_old_release_is_excused_a_kernel():
    assert "no kernel for Relu(14)" in runtime._lack(NO_KERNEL, "1.23.2")
    assert runtime._lack(NO_KERNEL, "1.32.0") is None
    assert runtime._lack("This is an invalid model.", "1.23.2") is None


def test_an_inverse_real_dft_is_not_blamed_on_the_model():
    text = "g (float[1,5,2] x) => (float[1,8,1] y) { y = DFT<inverse=1, onesided=1>(x, n) }"
    model = parse(text, 20, n=np.array(8))
    verdict = apply([{"decompose": {"ops": ["DFT"]}}], model).verdict
    assert verdict.status == ("not verified" if runtime.old_release() else "verified")
    assert ("is too old" in verdict.reason) == bool(runtime.old_release())


def test_a_pad_that_an_old_release_leaves_unwritten_is_no_difference():
    text = "g (float[3,1] x) => (float[3,2] y) { y = Pad(x, pads, seven) }"
    model = parse(text, pads=np.array([0, 2, 0, -1]), seven=np.float32(7))
    assert apply(["pad_by_gathering"], model).verdict.status != "differs"


def resize_with_a_near_tie():
    text = "g (float[1,1,2,66] x) => (float[1,1,2,77] y) { y = Resize(x, , , sizes) }"
    return parse(text, sizes=np.array([1, 1, 2, 77]))


def test_a_tie_that_an_old_release_breaks_wrongly_is_no_difference():
    verdict = apply(["resize_to_gathers"], resize_with_a_near_tie()).verdict
    assert verdict.status == ("not verified" if runtime.old_release() else "verified")


@pytest.mark.parametrize(
    ("release", "result", "status"),
    [
        ("1.23.2", adder, "not verified"),
        ("1.23.2", resize_with_a_near_tie, "differs"),
        (None, adder, "differs"),
    ],
)
def test_only_a_replaced_resize_on_an_old_release_is_doubted(monkeypatch, release, result, status):
    monkeypatch.setattr(old_runtimes, "old_release", lambda: release)
    programs = from_proto(resize_with_a_near_tie()), from_proto(result())
    verdict = old_runtimes.doubted(Verdict("differs", "y is off"), *programs)
    assert verdict.status == status
    assert ("1.23.2" in " ".join([verdict.reason, *verdict.notes])) == bool(release)


@pytest.mark.parametrize(("result", "notes"), [(adder, 1), (resize_with_a_near_tie, 0)])
def test_a_fault_of_an_old_release_is_noted_beside_a_lack_of_evidence(monkeypatch, result, notes):
    monkeypatch.setattr(old_runtimes, "old_release", lambda: "1.23.2")
    programs = from_proto(resize_with_a_near_tie()), from_proto(result())
    verdict = old_runtimes.doubted(Verdict("not verified", "y is all NaN"), *programs)
    assert (verdict.reason, len(verdict.notes)) == ("y is all NaN", notes)


@pytest.mark.parametrize(("release", "left"), [("1.23.2", ["Resize", "Add"]), (None, ["Add"])])
def test_an_old_release_folds_nothing_that_it_may_get_wrong(monkeypatch, release, left):
    monkeypatch.setattr(evaluation, "old_release", lambda: release)
    text = "g (float[1,1,2,77] x) => (y) { wide = Resize(grid, , , sizes) y = Add(x, wide) }"
    model = parse(text, grid=(1, 1, 2, 66), sizes=np.array([1, 1, 2, 77]))
    assert ops(run_unverified(model, FoldConstants())) == left


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("Gemm<beta=2.0>(no_columns, no_rows, ones)", [[2, 2]]),
        ("ReduceSum<keepdims=0>(no_columns, last)", [0]),
        ("PRelu(extremes, ones)", [-np.inf, np.nan]),
        ("Erf(extremes)", [-1, np.nan]),
        ("LayerNormalization(far, ones)", [-1, 1]),
        ('Pad<mode="wrap">(pair, pads)', [2, 1, 2, 1, 2]),
        ("ReduceL2(large)", [50_000]),
    ],
)
def test_what_an_old_release_gets_wrong_at_the_edges_is_not_stored(call, expected):
    constants = {
        "no_columns": np.zeros((1, 0), np.float32),
        "no_rows": np.zeros((0, 2), np.float32),
        "ones": np.ones(2, np.float32),
        "last": np.array([-1]),
        "extremes": np.float32([-np.inf, np.nan]),
        "far": np.float32([999.1, 1000.3]),
        "pair": np.float32([1, 2]),
        "pads": np.array([3, 0]),
        "large": np.int32([30_000, 40_000]),
    }
    text = f"g (float[1] x) => (y) {{ k = {call} f = Cast<to=1>(k) y = Add(x, f) }}"
    result = run_unverified(parse(text, 19, **constants), FoldConstants())
    if ops(result) == ["Add"]:
        np.testing.assert_allclose(run_onnx(result, {"x": np.float32([0])})["y"], expected, 1e-3)
    else:
        assert runtime.old_release()


@pytest.mark.parametrize(
    ("lowest", "slip", "left"),
    [(-np.inf, 0, ["Add"]), (-np.inf, 1e-3, ["Softmax", "Add"]), (-1, 1e-3, ["Add"])],
)
def test_an_old_release_needs_a_second_opinion_at_an_edge(monkeypatch, lowest, slip, left):
    class Slipping(Session):
        def run(self, feeds, wanted):
            return {name: value * (1 + slip) for name, value in super().run(feeds, wanted).items()}

    monkeypatch.setattr(evaluation, "old_release", lambda: "1.23.2")
    monkeypatch.setattr(evaluation, "Session", Slipping)
    scores = np.float32([lowest, 0.5, 2])
    model = parse("g (float[3] x) => (y) { k = Softmax(scores) y = Add(x, k) }", scores=scores)
    assert ops(run_unverified(model, FoldConstants())) == left


def test_the_limit_for_a_model_does_not_cut_short_the_start_of_the_runtime(monkeypatch):
    release = runtime.old_release()
    runtime._worker.stop()
    monkeypatch.setenv("SURGERY_TIMEOUT", "0.001")
    assert runtime.old_release() == release


@pytest.mark.parametrize("pads", [1, [[1, 0]]])
def test_pads_of_the_wrong_rank_are_no_fault_of_a_release(pads):
    model = parse("g (float[2] x) => (float[3] y) { y = Pad(x, pads) }", pads=np.array(pads))
    assert old_fault(from_proto(model).graph.nodes[0]) is None
