import numpy as np
import pytest
from onnx import TensorProto

from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, parse, run_verified
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.change_layout import ChangeLayout
from surgery.transforms.interface.cut import Cut, ExposeTensors
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename, Reorder
from surgery.transforms.interface.select_outputs import DropOutputs, KeepOutputs
from surgery.transforms.interface.set_precision import SetPrecision
from tests.support import CASES, SAMPLES, dims, names

POLICY = parse(
    """g (float[batch,4] obs, float[batch,4] noise)
            => (float[batch,4] action, float[batch,4] value) {
        hidden = MatMul(obs, w)
        mean = Tanh(hidden)
        sum = Add(mean, hidden)
        action = Add(sum, noise)
        value = MatMul(hidden, v)
    }""",
    w=(4, 4),
    v=(4, 4),
    memory_size=np.int32([0]),
)
IMAGE = parse(
    """g (float[n,3,h,w] x) => (float[n,2,?,?] y) {
        c = Conv(x, k)
        y = Resize<mode = "linear">(c, , scales)
    }""",
    k=(2, 3, 3, 3),
    scales=np.float32([1, 1, 2, 2]),
)


def test_nodes_weights_and_inputs_go_with_their_output():
    graph = run_verified(POLICY, KeepOutputs(("value",))).graph
    assert [node.op_type for node in graph.node] == ["MatMul", "MatMul"]
    assert names(graph.input) == ["obs"]
    assert names(graph.initializer) == ["w", "v", "memory_size"]


def test_inputs_and_constants_can_be_kept_or_not():
    step = KeepOutputs(("value",), keep_constants=False, keep_inputs=True)
    graph = run_verified(POLICY, step).graph
    assert (names(graph.input), names(graph.initializer)) == (["obs", "noise"], ["w", "v"])


def test_constant_outputs_and_state_stay():
    graph = run_verified(SAMPLES / "rover.onnx", KeepOutputs(("action",))).graph
    assert names(graph.output)[:3] == ["action:0", "recurrent_out:0", "version_number:0"]


def test_dropping_a_sampled_output_takes_its_draws():
    model = run_verified(CASES / "policy_with_sampling.onnx", DropOutputs(("continuous_actions",)))
    assert "RandomNormalLike" not in ops(model)
    assert "version_number" in names(model.graph.output)


def test_expose_keeps_the_other_outputs():
    graph = run_verified(POLICY, ExposeTensors(("mean",))).graph
    assert names(graph.output) == ["action", "value", "mean"]


def test_a_cut_adds_the_tensors_that_cross_it():
    model = run_verified(POLICY, Cut(inputs=("mean",), outputs=("sum",)))
    assert (names(model.graph.input), ops(model)) == (["mean", "hidden"], ["Add"])


def test_a_tensor_made_by_an_earlier_step_can_be_exposed():
    steps = ChangeLayout(inputs={"x": "NHWC"}), ExposeTensors(("x/converted",))
    assert names(run_verified(IMAGE, *steps).graph.output) == ["y", "x/converted"]


def test_names_can_be_swapped_or_taken_from_inner_tensors():
    step = Rename({"obs": "hidden"}, {"action": "value", "value": "action"}, {"batch": "agents"})
    graph = run_verified(POLICY, step, Reorder(("noise",), ("action",))).graph
    assert (names(graph.input), names(graph.output)) == (["noise", "hidden"], ["action", "value"])
    assert dims(graph.input[0]) == dims(graph.output[0]) == ["agents", 4]


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        (FixShapes(batch=2), [2, 3, "h", "w"]),
        (FixShapes(dims={"h": 8}), ["n", 3, 8, "w"]),
        (FixShapes(batch=2, shapes={"x": (-1, 3, 8, 9)}), [2, 3, 8, 9]),
    ],
)
def test_fix_shapes(step, shape):
    assert dims(run_verified(IMAGE, step).graph.input[0]) == shape


def test_a_shape_settles_other_inputs_that_share_its_dimension():
    graph = run_verified(POLICY, FixShapes(shapes={"obs": (3, 4)})).graph
    assert dims(graph.input[1]) == dims(graph.output[0]) == [3, 4]


def test_the_batch_is_found_by_name_in_a_time_major_input():
    model = parse("g (float[time,batch,2] x) => (float[time,batch,2] y) { y = Relu(x) }")
    assert dims(run_verified(model, FixShapes(batch=1)).graph.input[0]) == ["time", 1, 2]


def test_a_pinned_input_is_gone():
    graph = run_verified(SAMPLES / "rover.onnx", PinInputs({"sequence_length": 1})).graph
    assert "sequence_length:0" not in names(graph.input)


def test_dtype_and_layout_change_together():
    steps = (
        ChangeLayout({"x": "NHWC"}, {"y": "NHWC"}),
        ChangeDtype({"x": "uint8"}, {"y": "float64"}),
    )
    sample = {"x": np.ones((1, 3, 5, 6), np.float32)}
    graph = run_verified(IMAGE, *steps, inputs=sample).graph
    assert (dims(graph.input[0]), dims(graph.output[0])[3]) == (["n", "h", "w", 3], 2)
    assert graph.input[0].type.tensor_type.elem_type == TensorProto.UINT8


@pytest.mark.parametrize("keep", [True, False])
def test_float16_and_back(keep):
    half = run_verified(IMAGE, SetPrecision("float16", keep_interface=keep))
    assert ops(half) == ["Cast"] * keep + ["Conv", "Resize"] + ["Cast"] * keep
    assert {t.data_type for t in half.graph.initializer if len(t.dims) == 4} == {
        TensorProto.FLOAT16
    }
    assert ops(run_verified(half, SetPrecision("float32", keep_interface=keep))) == ops(IMAGE)


@pytest.mark.parametrize(
    ("model", "step", "message"),
    [
        (POLICY, KeepOutputs(("actoin",)), 'did you mean "action"'),
        (POLICY, DropOutputs(("action", "value")), "every output"),
        (POLICY, ExposeTensors(("hiden",)), 'did you mean "hidden"'),
        (POLICY, Cut(("mean",), ("value",)), "no output depends on mean"),
        (POLICY, Rename(outputs={"value": "obs"}), "taken"),
        (POLICY, Rename(dims={"bach": "b"}), 'did you mean "batch"'),
        (POLICY, Reorder(inputs=("action",)), "no input"),
        (POLICY, FixShapes(shapes={"obs": (1, 5)}), "contradicts"),
        (POLICY, FixShapes(shapes={"obs": (4,)}), "contradicts"),
        (POLICY, FixShapes(shapes={"obs": (1, 4), "noise": (2, 4)}), "contradicts"),
        (IMAGE, FixShapes(shapes={"x": (1, 3, 1, 1)}), "contradicts the model at Conv"),
        (POLICY, PinInputs({"noise": [1, 2]}), "does not fit"),
        (SAMPLES / "rover.onnx", PinInputs({"sequence_length": 1.5}), "does not fit"),
        (POLICY, ChangeLayout({"obs": "NHWC"}), "rank 4"),
        (POLICY, ChangeDtype({"ob": "float16"}), "no input"),
        (POLICY, SetPrecision("float16", overflowing=("hiden",)), 'did you mean "hidden"'),
    ],
)
def test_refusals(model, step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(model, step)
