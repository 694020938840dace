import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, run_verified
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from tests.support import CASES, dims, run_onnx, run_unverified
from tests.transforms.recurrent.models import CELL, LSTM, is_plain, model, normal, weight_bytes

STACKED = f"""m (float[batch,time,3] x) => (float[batch,2] y) {{
    {LSTM}
    second, final = GRU <hidden_size = 4> (yt, gru_W, gru_R)
    squeezed = Squeeze (second, axis1)
    batch_first = Transpose <perm = [1, 0, 2]> (squeezed)
    newest = Gather <axis = 1> (batch_first, last)
    y = MatMul (newest, dense)
}}"""


def unrolled_case(name, sample):
    feeds = dict(np.load(CASES / f"{name}.{sample}.npz"))
    shapes = FixShapes(shapes={key: value.shape for key, value in feeds.items()})
    result = run_verified(CASES / f"{name}.onnx", shapes, UnrollRecurrent(), inputs=feeds)
    assert is_plain(result)
    return result, feeds


def counting_loop(trips, body="next = Tanh (old)"):
    return model(
        f"""m (float[1,4] x) => (float[1,4] y) {{
        y = Loop (trips, go, x) <body = b (int64 i, bool on, float[1,4] old)
                => (bool still, float[1,4] next) {{
            still = Identity (on)
            {body}
        }}>
    }}""",
        trips=np.array(trips),
    )


def nested(inner_trips):
    return f"""
        trips_inside = Constant <value = int64 {{{inner_trips}}}> ()
        next = Loop (trips_inside, on, old) <body = c (int64 j, bool on2, float[1,4] v)
                => (bool still2, float[1,4] w) {{
            still2 = Identity (on2)
            mixed = Add (v, x)
            w = Tanh (mixed)
        }}>"""


@pytest.mark.parametrize("sample", ["full", "ragged", "empty_row"])
def test_rows_are_zero_past_their_length(sample):
    result, feeds = unrolled_case("lstm_bidirectional_ragged", sample)
    (lengths,) = (value for value in feeds.values() if value.dtype.kind == "i")
    y = next(iter(run_onnx(result, feeds).values()))
    for row, length in enumerate(lengths):
        assert y[:length, :, row].all()
        assert not y[length:, :, row].any()


def test_coupled_gates_need_no_forget_weights():
    result, _ = unrolled_case("lstm_coupled_gates_hard_sigmoid", "random")
    assert ops(result).count("Gemm") == 4 * 6


def test_both_reset_orders_stay_apart_and_share_weights_between_steps():
    result, feeds = unrolled_case("gru_both_reset_orders", "random")
    first, second = run_onnx(result, feeds).values()
    assert not np.allclose(first, second, atol=1e-3)
    assert weight_bytes(result) < 2 * weight_bytes(onnx.load(CASES / "gru_both_reset_orders.onnx"))


def test_batch_first_layout_equals_its_twin():
    result, feeds = unrolled_case("lstm_layout1", "random")
    twin = run_onnx(CASES / "lstm_layout1_twin.onnx", feeds)
    for have, want in zip(run_onnx(result, feeds).values(), twin.values(), strict=True):
        np.testing.assert_allclose(have, want, atol=1e-5)


def test_stacked_layers_meet_at_rank_two_and_keep_a_free_batch():
    result = run_verified(model(STACKED), FixShapes(dims={"time": 5}), UnrollRecurrent())
    arithmetic = {"Add", "Gemm", "MatMul", "Mul", "Sigmoid", "Sub", "Tanh"}
    assert [op for op in ops(result) if op not in arithmetic] == ["Reshape", *["Slice"] * 5]
    assert dims(result.graph.input[0]) == ["batch", 5, 3]


def test_only_the_chosen_kinds_or_nodes_are_unrolled():
    length = FixShapes(dims={"time": 2})
    by_kind = ops(run_verified(model(STACKED), length, UnrollRecurrent(ops=("GRU",))))
    by_name = ops(run_verified(model(STACKED), length, UnrollRecurrent(nodes=("all",))))
    assert ({"LSTM", "GRU"} & {*by_kind}, {"LSTM", "GRU"} & {*by_name}) == ({"LSTM"}, {"GRU"})


def test_scan_with_axes_directions_and_an_outer_tensor():
    source = model(f"""m (float[2,5,3] x, float[2,4] h, float[2,4] gain) => (float[2,4,5] y) {{
        final, y = Scan (h, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2,4] old, float[2,3] frame) => (float[2,4] new, float[2,4] out) {{
                {CELL}
                out = Mul (new, gain)
        }}>
    }}""")
    assert is_plain(run_verified(source, UnrollRecurrent()))


def test_scripted_loop_that_appends_to_a_list():
    source = model(f"""m (float[2,time,3] x, float[2,4] h) => (float[2,time,4] y) {{
        frames = SplitToSequence <axis = 1, keepdims = 0> (x)
        count = SequenceLength (frames)
        empty = SequenceEmpty ()
        final, list = Loop (count, go, h, empty) <body = b (int64 i, bool on, float[2,4] old,
                seq(float) so_far) => (bool still, float[2,4] new, seq(float) longer) {{
            still = Identity (on)
            frame = SequenceAt (frames, i)
            {CELL}
            longer = SequenceInsert (so_far, new)
        }}>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (list)
    }}""")
    result = run_verified(source, FixShapes(dims={"time": 3}), UnrollRecurrent())
    assert not [op for op in ops(result) if "Sequence" in op or op == "Loop"]


@pytest.mark.parametrize(
    ("use", "measures"), [("", False), ("out = Concat <axis = 1> (old, frame)", True)]
)
def test_zero_state_of_a_loop_needs_the_batch_only_if_it_cannot_broadcast(use, measures):
    source = model(
        f"""m (float[3,batch,3] x) => (float[3,batch,?] y) {{
        batch = Shape <start = 1, end = 2> (x)
        shape = Concat <axis = 0> (batch, width)
        zeros = ConstantOfShape (shape)
        final, y = Scan (zeros, x) <num_scan_inputs = 1,
            body = b (float[batch,4] old, float[batch,3] frame) => (float[] new, float[] out) {{
                {CELL}
                {use or "out = Identity (new)"}
        }}>
    }}""",
        opset=15,
        width=np.array([4]),
    )
    assert ("Shape" in ops(run_verified(source, UnrollRecurrent()))) == measures


def test_work_on_weights_is_not_repeated_at_each_step():
    body = "turned = Transpose (state_weights)\n next = MatMul (old, turned)"
    result = run_verified(counting_loop(20, body), UnrollRecurrent())
    assert (ops(result), weight_bytes(result)) == (["MatMul"] * 20, 64)


def test_nested_loops():
    assert ops(run_verified(counting_loop(3, nested(2)), UnrollRecurrent())) == ["Add", "Tanh"] * 6


def test_branch_on_the_counter_folds_and_one_on_data_stays():
    def choose(condition):
        return f"""{condition}
            next = If (first) <
                then_branch = t () => (float[1,4] p) {{ p = Neg (old) }},
                else_branch = e () => (float[1,4] q) {{ q = Tanh (old) }}>"""

    on_counter = counting_loop(3, choose("first = Less (i, one)"))
    assert ops(run_verified(on_counter, UnrollRecurrent())) == ["Neg", "Tanh", "Tanh"]
    test = "mean = ReduceMean (old)\n flipped = Neg (mean)\n first = Less (flipped, mean)"
    assert ops(run_verified(counting_loop(3, choose(test)), UnrollRecurrent())).count("If") == 3


def test_loop_that_never_runs():
    assert ops(run_verified(counting_loop(0), UnrollRecurrent())) == ["Identity"]


def test_each_step_keeps_a_draw_of_its_own():
    body = "noise = RandomNormal <shape = [1, 4]> ()\n next = Add (old, noise)"
    assert ops(run_verified(counting_loop(3, body), UnrollRecurrent())).count("RandomNormal") == 3


def test_branches_go_once_their_input_is_pinned():
    feeds = dict(np.load(CASES / "if_sample_rate_nested.rate16000.npz"))
    pins = {name: value.tolist() for name, value in feeds.items() if value.dtype.kind == "i"}
    shapes = {name: value.shape for name, value in feeds.items() if name not in pins}
    steps = PinInputs(pins), FixShapes(shapes=shapes), UnrollRecurrent()
    assert is_plain(run_verified(CASES / "if_sample_rate_nested.onnx", *steps))


def test_free_length_is_refused_with_both_ways_out():
    with pytest.raises(SurgeryError, match=r'(?s)steps of LSTM "all".*fix_shapes.*step_recurrent'):
        run_unverified(model(STACKED), UnrollRecurrent())


def test_trip_count_that_depends_on_data_is_refused_by_name():
    source = model(
        """m (float[1,4] x) => (float[1,4] y) {
        [halving] y = Loop (, go, x) <body = b (int64 i, bool on, float[1,4] old)
                => (bool still, float[1,4] next) {
            next = Mul (old, half)
            most = ReduceMax <keepdims = 0> (next)
            still = Greater (most, half)
        }>
    }""",
        half=np.float32(0.5),
    )
    with pytest.raises(SurgeryError, match=r'Loop "halving" depends on data \("x"\)'):
        run_unverified(source, UnrollRecurrent())


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        (model(STACKED), [FixShapes(dims={"time": 3000})]),
        (counting_loop(2**62), []),
        (counting_loop(1000, nested(1000)), []),
    ],
)
def test_too_many_nodes_are_refused(source, steps):
    with pytest.raises(SurgeryError, match=r"(?s)over 100,000 nodes.*step_recurrent"):
        run_unverified(source, *steps, UnrollRecurrent())


def test_unknown_node_name_is_refused():
    with pytest.raises(SurgeryError, match='no recurrent node "al"'):
        run_unverified(model(STACKED), UnrollRecurrent(nodes=("al",)))


def test_padding_past_a_row_s_length_is_never_read():
    result, feeds = unrolled_case("lstm_bidirectional_ragged", "ragged")
    (x, *_), (lengths,) = feeds.values(), (v for v in feeds.values() if v.dtype.kind == "i")
    expected = run_onnx(result, feeds)
    for row, length in enumerate(lengths):
        x[length:, row] = 1e6 * normal(*x[length:, row].shape)
    np.testing.assert_equal(run_onnx(result, feeds), expected)
