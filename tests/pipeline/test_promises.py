"""What `fix` says of a model beside repairing it: lost memory, cost, and what crosses a cut."""

import numpy as np
import pytest

from surgery import apply, check, fix
from surgery.checker import builtin_targets
from surgery.testing import ops, parse
from tests.support import FAULTS

BAKED = FAULTS / "baked_state.onnx"
CONTROLLER = parse(
    "g (float[T,1,2] x) => (float[1,1,3] y) { steps, y = GRU<hidden_size=3>(x, w, r) }",
    w=(1, 9, 2),
    r=(1, 9, 3),
)


def names_streaming(findings):
    return [(f.severity, "streaming" in f.help) for f in findings if f.rule == "forgetful-layer"]


@pytest.mark.parametrize("target", builtin_targets())
def test_a_layer_that_forgets_is_a_warning_before_and_after_its_repair(target):
    assert names_streaming(check(BAKED, target)) == [("warning", True)]
    assert names_streaming(fix(BAKED, target, verify=False).findings) == [("warning", True)]


def test_streaming_does_what_that_warning_says(tmp_path):
    (model,) = (p for p in apply("streaming", BAKED, tmp_path).files if p.suffix == ".onnx")
    run = fix(model, "tflite-micro")
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    assert names_streaming(run.findings) == []


@pytest.mark.parametrize(("steps", "warnings"), [(1, 1), (2, 0)])
def test_a_length_of_one_is_that_warning_too(steps, warnings):
    run = fix(CONTROLLER, "tflite-micro", dims={"T": steps})
    assert "GRU" not in ops(run.model())
    assert len(names_streaming(run.findings)) == warnings


def test_an_empty_tensor_never_crosses_the_cut():
    run = fix(FAULTS / "empty_slice_into_tail.onnx", "barracuda-1.0", emit="python")
    (result,) = run.outcome.results
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    assert not any(0 in port.shape for port in result.tail.inputs)


def test_bytes_that_are_moved_before_their_cast_get_few_steps():
    run = fix(FAULTS / "bytes_before_cast.onnx", "tflite-micro")
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    assert len(run.recipe.steps) <= 3


def costs(steps, model):
    (result,) = apply(steps, model, verify=False).outcome.results
    return result.before.cost.multiply_adds, result.after.cost.multiply_adds, result.growth


def test_work_that_more_than_doubles_is_said():
    text = "g (float[1,2,h,w] x) => (y) { y = Conv<dilations=[3,3]>(x, k) }"
    steps = [{"fix_shapes": {"shapes": {"x": [1, 2, 16, 16]}}}, "dilate_kernels"]
    before, after, (work, *_) = costs(steps, parse(text, k=(4, 2, 3, 3)))
    assert (before, after) == (400 * 18, 400 * 98)
    assert (
        work
        == "the result has 5.4 times the original's multiply-adds, mostly through dilate_kernels"
    )


LOOP = """g (float[8,1,20] x, float[1,20] start) => (float[1,20] y) {
    y = Scan<num_scan_inputs=1, body=b (float[1,20] h, float[1,20] step) => (float[1,20] n) {
        m = MatMul(h, r) n = Add(m, step)
    }>(start, x)
}"""
EINSUM = 'g (float[8,20] x) => (float[8,20] y) { y = Einsum<equation="...i,ij->...j">(x, r) }'


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (LOOP, "unroll_recurrent"),
        (EINSUM.replace("...", "b"), {"decompose": {"ops": ["Einsum"]}}),
        (EINSUM, "fold_constants"),
        ("g (float[n,20] x) => (y) { y = MatMul(x, r) }", {"fix_shapes": {"batch": 8}}),
    ],
)
def test_work_that_was_there_is_no_growth(text, step):
    model = parse(text, r=(20, 20))
    assert costs([step], model) == (8 * 400, 8 * 400, ())


@pytest.mark.parametrize(
    ("nodes", "work"),
    [
        ("y = STFT<onesided=0>(x, hop, , points)", 5 * 2 * 16 * 4),
        ("y = STFT(x, hop, , points)", 5 * 2 * 9 * 4),
        ("y = DFT(x)", 2 * 32 * 5),
    ],
)
def test_a_spectrum_counts_as_a_fast_fourier_transform(nodes, work):
    text = f"g (float[1,32,1] x) => (y) {{ {nodes} }}"
    model = parse(text, 17, hop=np.int64(4), points=np.int64(16))
    assert costs(["fold_constants"], model) == (work, work, ())


@pytest.mark.parametrize(("highest", "warnings"), [(10**9, {"lost-digits"}), (1000, set())])
def test_a_range_settles_whether_the_importers_integers_are_wide_enough(highest, warnings):
    run = fix(FAULTS / "hashed_ids.onnx", "sentis-2.4", ranges={"x": (0, highest)})
    assert {found.rule for found in run.findings} == warnings
    assert not any("--range" in found.help for found in run.findings)


def test_a_cast_that_wraps_is_computed_without_the_narrow_type():
    run = fix(FAULTS / "cast_wraps.onnx", "tflite-micro", inputs=FAULTS / "cast_wraps.npz")
    assert run.succeeded


def test_a_batch_is_fixed_beside_a_size_of_zero():
    model = parse("g (float[batch,4,0] x) => (float[batch,4,0] y) { y = Neg(x) }")
    assert fix(model, "litert", verify=False).outcome.results[0].after.inputs[0].shape == (1, 4, 0)
