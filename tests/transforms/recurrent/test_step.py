import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, run_verified
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import KeepOutputs
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from surgery.transforms.recurrent.wire_state import WireState
from tests.support import CASES, SAMPLES, dims, names, run_unverified
from tests.transforms.recurrent.models import CELL, LSTM, is_plain, model, normal

ROVER = SAMPLES / "rover.onnx"
EXPOSED = """m (float[time,batch,3] x, float[1,batch,4] p, float[1,batch,4] q)
        => (float[1,batch,4] r, float[time,1,batch,4] y, float[1,batch,4] s) {
    y, s, r = LSTM <hidden_size = 4> (x, W, R, B, , p, q)
}"""


def after_lstm(lines, inputs="", time="time", opset=13, **weights):
    text = f"m (float[batch,{time},3] x{inputs}) => (float[?,?,?] y) {{ {LSTM}\n{lines} }}"
    return model(text, opset, **weights)


def loop(body, trips="count"):
    """A Loop over `x` [2, time, 3] from a learned state; `body` makes `frame`."""
    return model(
        f"""m (float[2,time,3] x) => (float[time,2,4] y) {{
        shape = Shape (x)
        count = Gather (shape, one)
        final, y = Loop ({trips}, go, learned) <body = b (int64 i, bool on, float[2,4] old)
                => (bool still, float[2,4] new, float[2,4] out) {{
            still = Identity (on)
            {body}
            {CELL}
            out = Identity (new)
        }}>
    }}""",
        learned=(2, 4),
    )


def ints(*values):
    return np.array(values, np.int64)


STREAMING = {
    "dense": after_lstm("y = MatMul (ys, dense)"),
    "softmax": after_lstm("y = Softmax (ys)"),
    "layer norm": after_lstm("y = LayerNormalization (ys, gain)", opset=17, gain=(4,)),
    "einsum": after_lstm('y = Einsum <equation = "...h,hk->...k"> (ys, dense)'),
    "skip connection": after_lstm("y = Concat <axis = 2> (ys, x)"),
    "second sequence": after_lstm("y = Mul (ys, gate)", ", float[batch,time,4] gate"),
    "input for the whole sequence": after_lstm("y = Mul (ys, gain)", ", float[batch,1,4] gain"),
    "last step": after_lstm("y = Slice (ys, start, end, axis1)", start=ints(-1), end=ints(2**40)),
    "last step by number": after_lstm("y = Gather <axis = 1> (ys, five)", time=6, five=ints(5)),
    "final state": after_lstm("y = Add (h, c)"),
    "baked length": after_lstm("y = Reshape (ys, to)", time=6, to=ints(-1, 6, 4)),
    "rows of batch * time": after_lstm(
        "rows = Reshape (ys, flat)\n mapped = MatMul (rows, dense)\n y = Reshape (mapped, back)",
        time=6,
        flat=ints(-1, 4),
        back=ints(-1, 6, 2),
    ),
    "rows of time * batch": after_lstm("y = Reshape (yt, flat)", flat=ints(-1, 2, 2)),
    "pointwise convolution": after_lstm(
        "channels = Transpose <perm = [0, 2, 1]> (ys)\n y = Conv (channels, kernel)",
        kernel=(2, 4, 1),
    ),
    "constant that repeats": after_lstm("y = Add (ys, k)", time=6, k=np.ones((6, 4), np.float32)),
    "noise": after_lstm("noise = RandomNormalLike (ys)\n y = Add (ys, noise)"),
    "loop": loop("frame = Gather <axis = 1> (x, i)"),
}
REFUSED = {
    'ReduceMean "y" pools across': after_lstm("y = ReduceMean <axes = [1]> (ys)"),
    'Softmax "y" weighs': after_lstm("y = Softmax <axis = 1> (ys)"),
    'MatMul "y" compares every step': after_lstm(
        "keys = Transpose <perm = [0, 2, 1]> (ys)\n y = MatMul (ys, keys)"
    ),
    'Gather "y" picks other steps': after_lstm("y = Gather <axis = 1> (ys, axis0)"),
    'Slice "y" picks other steps': after_lstm(
        "y = Slice (ys, back, end, axis1, back)", back=ints(-1), end=ints(-(2**40))
    ),
    'CumSum "y"': after_lstm("y = CumSum <reverse = 1> (ys, one)"),
    'Add "y" has a different constant': after_lstm("y = Add (ys, places)", time=6, places=(6, 4)),
    'Add "y" gives the end': after_lstm("y = Add (yt, h)"),
    "starts from the end of another": after_lstm(
        "again, y = GRU <hidden_size = 4> (yt, gru_W, gru_R, , , h)"
    ),
    "runs backwards": after_lstm(
        'again, y = GRU <hidden_size = 4, direction = "reverse"> (yt, gru_W, gru_R)'
    ),
    "one step after another": loop("back = Sub (last, i)\n frame = Gather <axis = 1> (x, back)"),
    "number of the step": loop(
        "raw = Gather <axis = 1> (x, i)\n t = Cast <to = 1> (i)\n frame = Mul (raw, t)"
    ),
    "one turn for each step": loop("frame = Gather <axis = 1> (x, i)", trips="one"),
}


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("name", STREAMING)
def test_streams(name, steps):
    result = run_verified(STREAMING[name], StepRecurrent(steps))
    assert is_plain(result)
    assert dims(result.graph.input[0])[1] == steps


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_stream_is_refused_by_name(reason):
    with pytest.raises(SurgeryError, match=f"(?s){reason}.*unroll_recurrent"):
        run_unverified(REFUSED[reason], StepRecurrent())


def test_every_layer_gets_its_own_state_though_they_shared_one_zeros_tensor():
    sample = dict(np.load(CASES / "lstm_stack_hidden_zero_state.b1_t6.npz"))
    result = run_verified(
        CASES / "lstm_stack_hidden_zero_state.onnx", StepRecurrent(), inputs=sample
    )
    assert {info.name: dims(info) for info in result.graph.input[1:]} == {
        f"lstm{layer}_{name}_in": ["batch", 4] for layer in (1, 2) for name in "hc"
    }
    assert "Shape" not in ops(result)


def test_exposed_state_is_paired_by_structure_whatever_its_names():
    result = run_verified(model(EXPOSED), StepRecurrent())
    assert (names(result.graph.input), names(result.graph.output)) == (
        ["x", "p", "q"],
        ["r", "y", "s"],
    )


@pytest.mark.parametrize("order", [1, -1])
def test_keeping_one_output_keeps_its_state(order):
    result = run_verified(model(EXPOSED), *[KeepOutputs(("y",)), StepRecurrent()][::order])
    assert names(result.graph.output) == ["r", "y", "s"]


def test_initial_state_that_is_computed_counts_at_the_first_call_alone():
    source = model("""m (float[time,1,4] x, float[1,1,3] goal) => (float[time,1,1,4] y) {
        start = MatMul (goal, input_weights)
        y = GRU <hidden_size = 4> (x, gru_W, gru_R, , , start)
    }""")
    result = run_verified(source, StepRecurrent(), Rename({"goal": "target"}))
    assert names(result.graph.input) == ["x", "target", "gru1_h_in", "started_in"]


def test_batch_of_a_time_major_model_is_found_without_names():
    source = model(EXPOSED.replace("time", "?").replace("batch", "?"))
    result = run_verified(source, FixShapes(batch=2), StepRecurrent())
    assert [dims(info) for info in result.graph.input] == [[1, 2, 3], [1, 2, 4], [1, 2, 4]]


def test_rows_of_every_rank_follow_a_length_input():
    source = model(
        """m (float[n,2] seen, int64[m] did, int64[1] length) => (float[?,1,?,4] y) {
        embedded = Gather (table, did)
        rows = Concat <axis = 1> (seen, embedded)
        to = Concat <axis = 0> (any, length, width)
        x = Reshape (rows, to)
        xt = Transpose <perm = [1, 0, 2]> (x)
        y = LSTM <hidden_size = 4> (xt, W, R)
    }""",
        table=(5, 1),
        any=ints(-1),
        width=ints(3),
    )
    result = run_verified(source, FixShapes(batch=1), StepRecurrent(2))
    assert [dims(info) for info in result.graph.input[:2]] == [[2, 2], [2]]


def test_fused_cell_has_two_gemms():
    result = run_verified(STREAMING["softmax"], StepRecurrent(fused=True))
    assert ops(result).count("Gemm") == 2


def test_lengths_input_goes():
    source = model("""m (float[time,1,4] x, int32[1] lengths) => (float[1,1,4] h) {
        y, h = GRU <hidden_size = 4> (x, gru_W, gru_R, , lengths)
    }""")
    assert names(run_verified(source, StepRecurrent()).graph.input) == ["x", "gru1_h_in"]


def test_scan_with_a_learned_state():
    source = model(
        f"""m (float[2,5,3] x) => (float[2,4] y) {{
        y = Scan (learned, x) <num_scan_inputs = 1, scan_input_axes = [1],
            body = b (float[2,4] old, float[2,3] frame) => (float[2,4] new) {{ {CELL} }}>
    }}""",
        learned=(2, 4),
    )
    assert is_plain(run_verified(source, StepRecurrent()))


def test_scripted_loop_that_appends_to_a_list():
    source = model(
        f"""m (float[2,time,3] x) => (float[2,time,2] y) {{
        shape = Shape (x)
        count = Gather (shape, one)
        empty = SequenceEmpty ()
        final, list = Loop (count, go, learned, empty) <body = b (int64 i, bool on, float[2,4] old,
                seq(float) so_far) => (bool still, float[2,4] new, seq(float) longer) {{
            still = Identity (on)
            frame = Gather <axis = 1> (x, i)
            {CELL}
            longer = SequenceInsert (so_far, new)
        }}>
        stacked = ConcatFromSequence <axis = 1, new_axis = 1> (list)
        y = MatMul (stacked, dense)
    }}""",
        learned=(2, 4),
    )
    assert is_plain(run_verified(source, StepRecurrent()))


@pytest.mark.parametrize(
    "steps",
    [
        [StepRecurrent()],
        [FixShapes(batch=2), StepRecurrent(3)],
        [PinInputs({"sequence_length": 1}), FixShapes(batch=1), StepRecurrent()],
        [PinInputs({"sequence_length": 4}), StepRecurrent(2)],
        [WireState({"recurrent_in": "recurrent_out"}), StepRecurrent(), KeepOutputs(("action",))],
    ],
)
def test_rover_keeps_its_packed_memory(steps):
    sample = {
        "vector_observation": normal(8, 7),
        "epsilon": normal(8, 2),
        "recurrent_in": normal(2, 40),
        "sequence_length": 4,
    }
    result = run_verified(ROVER, *steps, inputs=sample)
    assert is_plain(result)
    assert names(result.graph.input) == ["vector_observation:0", "epsilon:0", "recurrent_in:0"]


def test_length_fixed_at_one_beforehand_is_still_compared_with_a_whole_sequence():
    one_step = FixShapes(dims={"batch": 1, "time": 1})
    assert is_plain(run_verified(STREAMING["dense"], one_step, StepRecurrent()))


def test_original_of_one_step_cannot_prove_the_state():
    with pytest.raises(AssertionError, match=r"not verified.*only the first call"):
        run_verified(after_lstm("y = Relu (ys)", time=1), StepRecurrent())


def test_cell_that_gives_only_state_gets_an_output():
    source = CASES / "lstm_coupled_gates_hard_sigmoid.onnx"
    assert names(run_verified(source, StepRecurrent()).graph.output) == [
        "h",
        "output",
        "lstm1_c_out",
    ]


def test_steps_have_to_divide_a_fixed_length():
    with pytest.raises(SurgeryError, match="fixed at 6, which is no multiple of 4"):
        run_unverified(STREAMING["baked length"], StepRecurrent(4))


def test_model_without_state_is_refused():
    source = model("m (float[1,4] x) => (float[1,4] y) { y = Tanh (x) }")
    with pytest.raises(SurgeryError, match=r"(?s)no recurrent layer.*wire_state"):
        run_unverified(source, StepRecurrent())
