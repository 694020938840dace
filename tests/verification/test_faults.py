"""Models that were once `verified` and wrong, or ended in a traceback. onnxruntime is the judge."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery import SurgeryError, apply, check, fix, load, verify
from surgery.testing import ops
from tests.support import FAULTS, dims, run_onnx


def model(name):
    return FAULTS / f"{name}.onnx"


def sample(name):
    return dict(np.load(FAULTS / f"{name}.npz"))


def assert_same(name, run, feeds):
    expected, actual = run_onnx(model(name), feeds), run_onnx(run.model(), feeds)
    for output, value in expected.items():
        np.testing.assert_allclose(actual[output], value, rtol=1e-4, atol=1e-6)
        assert actual[output].shape == value.shape


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("guarded_division", "barracuda-1.0"),
        ("log_softplus", "tflite-micro"),
        ("cast_wraps", "barracuda-3.0"),
    ],
)
def test_the_result_is_right_at_the_edge_without_being_shown_it(name, target):
    run = fix(model(name), target)
    assert run.succeeded
    assert_same(name, run, sample(name))


@pytest.mark.parametrize("name", ["guarded_division", "log_softplus"])
def test_an_exact_form_needs_no_condition(name):
    target = "tflite-micro" if name == "log_softplus" else "barracuda-1.0"
    assert fix(model(name), target).verdict.status == "verified"


def test_integers_held_as_floats_are_a_condition_that_a_range_rules_out():
    run = fix(model("hashed_ids"), "barracuda-3.0")
    assert run.verdict.status == "conditional"
    assert "x" in run.verdict.conditions[0]
    run = fix(model("hashed_ids"), "barracuda-3.0", ranges={"x": (0, 1000)})
    assert run.verdict.status == "verified"
    assert_same("hashed_ids", run, {"x": np.array([[0, 7, 999, 1000]])})


@pytest.mark.parametrize(
    ("name", "target"), [("two_free_sizes", "barracuda-3.0"), ("first_rows", "barracuda-1.0")]
)
def test_a_layout_holds_at_every_size_that_it_leaves_free(name, target):
    run, feeds = fix(model(name), target), sample(name)
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    shapes = {info.name: dims(info) for info in run.model().graph.input}
    assert all(isinstance(shape[0], str) for shape in shapes.values())
    assert_same(name, run, feeds)


def test_axes_that_share_a_name_may_differ():
    run = apply(["simplify"], model("shared_dimension_name"))
    assert "Reshape" in ops(run.model())
    assert dims(run.model().graph.input[0]) == ["batch", 3, "dynamic", "dynamic"]
    assert_same("shared_dimension_name", run, {"x": np.ones((1, 3, 2, 5), np.float32)})


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"dims": {"dynamic": 4}}, ["batch", 3, 4, 4]),
        ({"shapes": {"x": [1, 3, 2, 5]}}, [1, 3, 2, 5]),
    ],
)
def test_axes_that_share_a_name_can_be_fixed(options, shape):
    run = apply([{"fix_shapes": options}], model("shared_dimension_name"))
    assert dims(run.model().graph.input[0]) == shape


def test_an_empty_reshape_is_right_or_a_condition():
    run = apply([{"set_opset": {"version": 13}}], model("empty_reshape"))
    if run.verdict.status != "conditional":
        nothing = {"x": np.ones((1, 50, 4), np.float32), "s": np.zeros(50, np.float32)}
        assert_same("empty_reshape", run, nothing)


def test_nodes_that_overflow_float16_are_not_left_in_it():
    run = apply([{"set_precision": {"dtype": "float16"}}], model("half_overflows"))
    assert run.succeeded
    inferred = onnx.shape_inference.infer_shapes(run.model()).graph
    types = {info.name: info.type.tensor_type.elem_type for info in inferred.value_info}
    (square,) = (n for n in inferred.node if n.op_type == "Mul" and n.input[0] == n.input[1])
    assert types[square.output[0]] == onnx.TensorProto.FLOAT


@pytest.mark.parametrize("name", ["quantised_head", "masked_logits"])
def test_unrelated_weights_differ(name):
    assert verify(model(name), load(model(f"{name}_other"))).status == "differs"
    assert verify(model(name), load(model(name))).status == "verified"


def test_every_row_of_a_sample_is_compared():
    feeds, steps = (
        sample("bad_third_row"),
        [{"fix_shapes": {"batch": 1}}, {"decompose": {"ops": ["Where"]}}],
    )
    run = apply(steps, model("bad_third_row"), inputs=feeds)
    compared = [case[0]["x"] for case in run.verdict.cases[:3]]
    np.testing.assert_array_equal(np.concatenate(compared), feeds["x"])
    assert_same("bad_third_row", run, {"x": feeds["x"][2:]})


def test_a_sample_on_which_the_original_fails_is_refused(surgery):
    name = "index_out_of_range"
    run = surgery("apply", "static", model(name), "--inputs", FAULTS / f"{name}.npz", "-o", "out")
    assert (run.status, f"{name}.npz: the original fails" in run.err) == (2, True)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "name", ["sequence_map", "empty_input", "string_labels", "empty_slice_into_tail"]
)
def test_a_valid_model_gets_a_result_or_a_finding(surgery, name):
    run = surgery("fix", model(name), "--target", "barracuda-1.0", "-o", "out", "--json")
    ((result,),) = (record["results"] for record in json.loads(run.out))
    assert result["verdict"]["status"] in ("verified", "conditional")
    assert run.status == (1 if any(f["severity"] == "error" for f in result["findings"]) else 0)


def test_one_hot_is_rewritten_as_onnxruntime_can_run_it():
    run = fix(model("onehot"), "sentis-2.4")
    assert (run.succeeded, run.verdict.status) == (True, "verified")


def test_a_huge_input_is_refused_before_memory_is_taken():
    tracemalloc.start()
    try:
        assert check(model("huge_input"), "barracuda-1.0")
        with pytest.raises(SurgeryError, match="limit"):
            fix(model("huge_input"), "barracuda-1.0")
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_many_outputs_are_each_compared():
    verdict = apply("static", model("many_outputs")).verdict
    assert (verdict.status, len(verdict.outputs)) == ("verified", 2000)
