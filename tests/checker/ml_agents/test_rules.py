import numpy as np
import pytest
from onnx import helper, numpy_helper

from surgery.testing import errors, findings, ops, run_fixed
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import DropOutputs
from surgery.transforms.policy.lean_policy import LeanPolicy
from tests.support import SAMPLES, dims, names, run_unverified
from tests.transforms.policy.policies import floats, hybrid, old_discrete, outside

TARGET = "ml-agents-3"


def after(*steps, twins=True):
    return run_unverified(hybrid(twins), *steps)


def without(*outputs, twins=True):
    return after(DropOutputs(outputs, keep_inputs=True), twins=twins)


def with_constant(name, value):
    model = hybrid()
    stored = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    stored.CopyFrom(numpy_helper.from_array(value, name))
    return model


def with_flat_memory_out():
    model = hybrid()
    next(node for node in model.graph.node if "recurrent_out" in node.output).output[0] = "packed"
    model.graph.node.append(helper.make_node("Squeeze", ["packed"], ["recurrent_out"], axes=[1]))
    del model.graph.output[-1].type.tensor_type.shape.dim[1]
    return model


def with_flat_memory_in():
    model = hybrid()
    next(node for node in model.graph.node if "recurrent_in" in node.input).input[0] = "packed"
    model.graph.node.insert(
        0, helper.make_node("Unsqueeze", ["recurrent_in"], ["packed"], axes=[1])
    )
    del model.graph.input[-1].type.tensor_type.shape.dim[1]
    return model


def with_built_in_batch():
    model = hybrid()
    squeeze = next(node for node in model.graph.node if "hidden" in node.output)
    squeeze.CopyFrom(helper.make_node("Reshape", ["new_h", "one_row"], ["hidden"]))
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, 3]), "one_row"))
    return model


REPAIRABLE = {
    "no version": (without("version_number"), "policy-constant"),
    "no memory size": (without("memory_size"), "policy-constant"),
    "no continuous shape": (without("continuous_action_output_shape"), "policy-constant"),
    "no discrete shape": (without("discrete_action_output_shape"), "policy-constant"),
    "integer version": (after(ChangeDtype(outputs={"version_number": "int32"})), "policy-constant"),
    "only the twin": (without("continuous_actions"), "policy-action"),
    "float indices": (
        after(ChangeDtype({}, {"discrete_actions": "float32"})),
        "policy-action-type",
    ),
    "fixed batch": (after(FixShapes(1)), "policy-batch"),
    "memory size 0": (with_constant("size", floats(0)), "policy-memory"),
    "wrong memory size": (with_constant("size", floats(8)), "policy-memory"),
    "flat memory in": (with_flat_memory_in(), "policy-memory"),
    "flat memory out": (with_flat_memory_out(), "policy-memory"),
    "misleading name": (
        after(
            DropOutputs(("discrete_actions", "discrete_action_output_shape"), keep_inputs=True),
            Rename(outputs={"value_estimate": "discrete_actions_value"}),
            twins=False,
        ),
        "policy-output-name",
    ),
}
BEYOND_REPAIR = {
    "half of a hybrid": (without("discrete_actions", twins=False), "policy-action"),
    "no memory out": (without("recurrent_out"), "policy-memory"),
    "unknown input": (after(Rename({"obs_0": "position"})), "policy-input"),
    "no mask": (after(FixShapes(1), PinInputs({"action_masks": 1})), "policy-missing-input"),
    "built-in batch": (with_built_in_batch(), "policy-batch"),
    "wrong action size": (with_constant("actions", floats(3)), "policy-action-size"),
    "future version": (with_constant("version", floats(4)), "policy-version"),
    "no policy": (outside(), "not-a-policy"),
}


@pytest.mark.parametrize("steps", [(), (LeanPolicy(),), (LeanPolicy("deterministic"),)])
def test_an_export_and_its_lean_forms_pass(steps):
    assert [f for f in findings(after(*steps), TARGET) if f.severity != "note"] == []


@pytest.mark.parametrize("case", REPAIRABLE)
def test_breaks_that_fix_repairs(case):
    model, rule = REPAIRABLE[case]
    assert errors(model, TARGET) == {rule}
    run_fixed(model, TARGET)


@pytest.mark.parametrize("case", BEYOND_REPAIR)
def test_breaks_that_need_the_user(case):
    model, rule = BEYOND_REPAIR[case]
    assert rule in errors(model, TARGET)


def test_notes_on_what_is_unread_or_cannot_be_ticked():
    notes = {(found.rule, found.node) for found in findings(hybrid(), TARGET)}
    assert ("policy-unread-output", "value_estimate") in notes
    assert ("policy-without-twin", "deterministic_discrete_actions") in notes
    assert not findings(hybrid(twins=True), TARGET, "policy-without-twin")


def test_a_tail_would_not_be_run(surgery, tmp_path):
    (tmp_path / "p.onnx").write_bytes(hybrid().SerializeToString())
    (tmp_path / "r.yaml").write_text(f"target: {TARGET}\nsteps: [split_tail: {{ops: [Tanh]}}]")
    assert surgery("apply", "r.yaml", "p.onnx", "-o", "out").status == 1


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        (old_discrete(), {"policy-constant"}),
        (SAMPLES / "grid_sensor.onnx", {"policy-constant"}),
        (SAMPLES / "rover.onnx", {"policy-constant", "policy-input", "policy-version"}),
    ],
)
def test_fix_upgrades_version_2(model, rules):
    assert errors(model, TARGET) >= rules
    assert "obs_0" in names(run_fixed(model, TARGET).graph.input)


def test_version_3_does_not_load_in_package_1():
    assert "policy-version" in errors(hybrid(), "ml-agents-1")


def test_the_grid_sensor_is_repaired_within_the_contract():
    assert errors(SAMPLES / "grid_sensor.onnx", "ml-agents-1")
    fixed = run_fixed(SAMPLES / "grid_sensor.onnx", "ml-agents-1")
    assert [dims(info)[0] for info in fixed.graph.input] == ["batch", "batch"]
    assert {"action", "version_number", "memory_size"} <= set(names(fixed.graph.output))


def test_an_unrolled_lstm_keeps_its_packed_memory():
    fixed = run_fixed(SAMPLES / "rover.onnx", "ml-agents-1")
    assert "LSTM" not in ops(fixed)
    assert names(fixed.graph.input) == ["vector_observation:0", "epsilon:0", "recurrent_in:0"]
    assert dims(fixed.graph.input[-1])[1:] == [40]
    assert "recurrent_out:0" in names(fixed.graph.output)


def test_package_1_needs_the_lstm_node():
    rule, model = "policy-memory-layer", old_discrete()
    assert not findings(SAMPLES / "rover.onnx", "ml-agents-1", rule)
    size = next(tensor for tensor in model.graph.initializer if tensor.name == "memory_size")
    size.CopyFrom(numpy_helper.from_array(floats(4), size.name))
    assert findings(model, "ml-agents-1", rule)
