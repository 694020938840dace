import numpy as np
from onnx import helper, numpy_helper

from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import DropOutputs
from surgery.transforms.policy.rebuild_lstm import RebuildLstm
from surgery.transforms.tail.split_tail import SplitTail
from tests.checker.pair import Pair
from tests.support import SAMPLES, names, run_unverified
from tests.transforms.policy.policies import (
    attending,
    floats,
    hybrid,
    old_discrete,
    outside,
    policy_of,
    remembering,
    tensorflow_camera,
)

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


NO_DISCRETE = DropOutputs(("discrete_actions", "discrete_action_output_shape"), keep_inputs=True)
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
            NO_DISCRETE,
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


def unbroken(model):
    return hybrid(twins="deterministic_continuous_actions" in names(model.graph.output))


def with_tail():
    program = from_proto(hybrid())
    Step(SplitTail(ops=("Tanh",))).run(program)
    return program


def observing(declared, first="Cast<to=1>(obs_0)"):
    """One dense layer on an observation of 12 values, or of 75 if it is an image."""
    nodes = f"x = {first} flat = Flatten(x) actions = MatMul(flat, w)"
    weights = {"w": (75 if ",5,5" in declared else 12, 2), "brightest": floats(255)}
    return policy_of(f"{declared} obs_0", nodes, **weights)


IMAGE, VECTOR = observing("float[batch,3,5,5]"), observing("float[batch,12]")
REBUILT = run_unverified(remembering(), RebuildLstm())
# Each other break is one change to the hybrid policy.
NEAR_MISSES = {
    "misleading name": after(NO_DISCRETE, twins=False),
    "no mask": after(FixShapes(1)),
    "no policy": run_unverified(outside(), Rename({"obs": "obs_0"}, {"logits": "action"})),
}
PAIRS = [
    *(
        Pair(rule, TARGET, model, NEAR_MISSES.get(case) or unbroken(model))
        for case, (model, rule) in (REPAIRABLE | BEYOND_REPAIR).items()
    ),
    Pair("policy-memory-layer", "ml-agents-1", remembering(), REBUILT),
    Pair("policy-memory-layer", "ml-agents-1", SAMPLES / "rover.onnx", old_discrete()),
    Pair(
        "policy-action",
        "ml-agents-1",
        run_unverified(old_discrete(), ChangeDtype(outputs={"action": "int64"})),
        old_discrete(),
    ),
    Pair("policy-buffer-feed", TARGET, attending(2), attending(3)),
    Pair("policy-free-size", TARGET, observing("float[batch,width]"), VECTOR),
    Pair("policy-input-type", TARGET, observing("int32[batch,12]"), VECTOR),
    Pair("policy-observation-shape", TARGET, observing("float[batch,5,5,3]"), IMAGE),
    Pair("policy-observation-shape", TARGET, observing("float[batch,1,2,2,3]"), VECTOR),
    Pair("policy-pixel-range", TARGET, observing("uint8[batch,3,5,5]"), IMAGE),
    Pair(
        "policy-pixel-range",
        TARGET,
        observing("float[batch,3,5,5]", "Div(obs_0, brightest)"),
        IMAGE,
    ),
    Pair("policy-turned-input", "ml-agents-1", tensorflow_camera(), old_discrete()),
    Pair("policy-tail", TARGET, with_tail(), hybrid()),
    Pair("policy-unread-output", TARGET, hybrid(), without("value_estimate", twins=False)),
    Pair("policy-without-twin", TARGET, hybrid(), hybrid(twins=True)),
]
