"""After split_tail or step_recurrent, and in subgraphs, a step acts, refuses, or says why not."""

import numpy as np
import onnx
import pytest

import surgery
from surgery import SurgeryError
from surgery.testing import ops, parse
from tests.support import names, run_onnx
from tests.transforms.policy.policies import hybrid
from tests.transforms.recurrent.models import LSTM, model

DETECTOR = parse("""g (float[1,6] x) => (float[1,6] scores, float[n] kept) {
    scores = Sigmoid(x)
    passed = Greater(scores, x)
    places = NonZero(passed)
    rows = Transpose(places)
    kept = GatherND(scores, rows)
}""")
SEQUENCE = model("g (float[batch,2,3] x) => (float[batch,2,4] ys) {" + LSTM + "}")
CELL = parse("""g (float[1,4] x, float[1,4] state)
        => (float[1,4] y, float[1,4] z, float[1,4] next_state) {
    y = Add(x, state)
    z = Neg(y)
    next_state = Tanh(x)
}""")
CELL_AND_LAYER = model(
    """g (float[1,4] state, float[1,2,3] x) => (float[1,4] y, float[1,4] next_state,
                                                float[1,2,4] ys) {
    y = Neg(state)
    next_state = Exp(y)"""
    + LSTM
    + "}"
)
TWO_LAYERS = model(
    """g (float[1,2,3] x) => (float[1,2,4] ys, float[2,1,1,4] others) {
    others = LSTM <hidden_size = 4> (xt, W, R)"""
    + LSTM
    + "}"
)


def split_at(*nodes):
    return {"split_tail": {"nodes": list(nodes)}}


def verified(source, *steps):
    run = surgery.apply(list(steps), source)
    assert run.verdict.status == ("conditional" if "float16" in str(steps) else "verified")
    return run


def notes(run):
    return "\n".join(run.outcome.results[0].notes)


@pytest.mark.parametrize(
    ("source", "first", "step", "note"),
    [
        (DETECTOR, "split_tail", {"set_precision": {"dtype": "float16"}}, "tail stays in float32"),
        (DETECTOR, "split_tail", {"reorder": {"outputs": ["kept"]}}, "still come after"),
        (DETECTOR, "split_tail", "unroll_recurrent", "nothing to unroll for this model"),
        (DETECTOR, "split_tail", {"noise_inputs": {"ops": ["Multinomial"]}}, "no Multinomial"),
        (SEQUENCE, "simplify", {"unroll_recurrent": {"ops": ["LSTM", "GRU"]}}, "unroll for GRU"),
        (SEQUENCE, "step_recurrent", {"expose_tensors": {"names": ["lstm1_h_out"]}}, "is state"),
        (
            SEQUENCE,
            "step_recurrent",
            {"set_precision": {"dtype": "float16", "keep_interface": False}},
            "state stays in float32",
        ),
        (
            TWO_LAYERS,
            "step_recurrent",
            {"keep_outputs": {"names": ["others", "lstm1_h_out", "lstm2_h_out"]}},
            "state that no output needs",
        ),
        (CELL_AND_LAYER, split_at("all"), "step_recurrent", "layers are not stepped"),
        (hybrid(), "simplify", "upgrade_policy", "version 3 already"),
        (hybrid(), split_at("continuous_actions"), "write_policy_constants", "tail's outputs"),
    ],
)
def test_what_a_step_leaves_is_noted(source, first, step, note):
    assert note in notes(verified(source, first, step))


@pytest.mark.parametrize(
    ("source", "step"),
    [
        (DETECTOR, {"set_precision": {"dtype": "float16"}}),
        (DETECTOR, {"reorder": {"outputs": ["kept"]}}),
        (DETECTOR, "noise_inputs"),
        (SEQUENCE, {"unroll_recurrent": {"ops": ["LSTM"], "nodes": ["all"]}}),
    ],
)
def test_a_step_that_leaves_nothing_notes_nothing(source, step):
    assert not notes(verified(source, step))


@pytest.mark.parametrize(
    ("source", "first", "step", "message"),
    [
        (SEQUENCE, split_at("all"), "step_recurrent", "layer is in the tail"),
        (CELL, split_at("next_state"), "wire_state", "belongs to the tail"),
        (SEQUENCE, "step_recurrent", {"keep_outputs": {"names": ["lstm1_h_out"]}}, "only state"),
        (hybrid(), split_at("value_estimate"), "lean_policy", "already has a tail"),
    ],
)
def test_a_step_that_comes_too_late_is_refused(source, first, step, message):
    with pytest.raises(SurgeryError, match=message):
        surgery.apply([first, step], source)


@pytest.mark.parametrize(("moved", "kept"), [("next_state", "y"), ("z", "z")])
def test_state_is_kept_across_the_cut(moved, kept):
    run = verified(CELL, split_at(moved), {"keep_outputs": {"names": [kept]}})
    assert "kept next_state" in notes(run)


def test_a_value_head_is_found_in_the_tail():
    run = verified(hybrid(), split_at("value_estimate"), "keep_value_head")
    assert names(run.model().graph.output) == ["recurrent_out", "hidden"]


def test_a_copy_of_a_nested_layer_can_be_named():
    nested = model("""g (float[2,3,1,3] x) => (float[2,3,1,1,4] y) {
        y = Scan <num_scan_inputs = 1, body = turn (float[3,1,3] xt) => (float[3,1,1,4] all) {
            all = LSTM <hidden_size = 4> (xt, W, R)
        }> (x)
    }""")
    outer = {"unroll_recurrent": {"ops": ["Scan"]}}
    graph = verified(nested, outer).model().graph
    first, _ = (node.name for node in graph.node if node.op_type == "LSTM")
    run = verified(nested, outer, {"unroll_recurrent": {"nodes": [first]}})
    assert ops(run.model()).count("LSTM") == 1


def test_the_batch_is_freed_inside_a_branch():
    source = parse(
        """g (float[1,2,2] x, bool flat) => (float[1,4] y) {
        y = If(flat) <
            then_branch = yes () => (float[1,4] a) {
                row = Reshape(x, one_row)
                noise = RandomNormalLike(row)
                a = Add(row, noise)
            },
            else_branch = no () => (float[1,4] b) { b = Flatten(x) }>
        }""",
        one_row=np.array([1, 4]),
    )
    freed = verified(source, "free_batch").model()
    feeds = {"x": np.zeros((3, 2, 2), np.float32), "flat": np.array(True)}
    assert run_onnx(freed, feeds)["y"].shape == (3, 4)


def test_the_batch_is_freed_inside_a_loop():
    source = parse(
        """g (float[1,3,2,2] x) => (float[1,3,4] y) {
        y = Scan <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
            body = turn (float[1,2,2] frame) => (float[1,4] row) { row = Reshape(frame, one_row) }
        > (x)
        }""",
        one_row=np.array([1, 4]),
    )
    freed = verified(source, "free_batch").model()
    assert run_onnx(freed, {"x": np.zeros((5, 3, 2, 2), np.float32)})["y"].shape == (5, 3, 4)


def test_a_node_in_the_tail_is_rewritten_only_by_name():
    source = parse("g (float[2,3,4] x) => (float[2,3,4] y) { a = Neg(x) y = Softmax<axis=1>(a) }")
    assert 'Softmax "y" stayed in the tail' in notes(
        verified(source, split_at("y"), "flatten_softmax")
    )
    run = verified(source, split_at("y"), {"flatten_softmax": {"nodes": ["y"]}})
    assert "Transpose" in ops(onnx.load_from_string(run.contents()["model.tail.onnx"]))
