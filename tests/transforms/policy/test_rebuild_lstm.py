"""Package 1.0.8 was seen to carry the form that `assert_carried` describes, for several agents."""

import copy

import numpy as np
import onnx
import pytest

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, ops, parse, run_fixed, run_verified
from surgery.transforms.policy.rebuild_lstm import RebuildLstm
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from tests.support import SAMPLES, dims, names, run_onnx, run_unverified
from tests.transforms.policy.policies import (
    CELL,
    old_discrete,
    remembering,
    remembering_behind_a_transpose,
)

ROVER = onnx.load(SAMPLES / "rover.onnx")
PEEPHOLE = CELL.replace("Add(f, one)", "Sum(f, one, c)")
OTHER_GATE = CELL.replace("Sigmoid(o)", "Relu(o)")
SWAPPED = CELL.replace("(new_c, new_h)", "(new_h, new_c)")
BYPASS = CELL.replace("MatMul(new_h, head)", "Gemm(new_h, head, old)").replace(
    "actions =", "old = Slice<axes=[1], starts=[0], ends=[2]>(h) actions ="
)


def assert_carried(model):
    """One LSTM, whose state leads back to recurrent_in by first inputs."""
    makers = {name: node for node in model.graph.node for name in node.output}
    (lstm,) = (node for node in model.graph.node if node.op_type == "LSTM")
    for name in lstm.input[5:7]:
        assert name in makers
        while name in makers:
            name = makers[name].input[0]
        assert name == "recurrent_in"


def episode(model, steps=20, agents=3):
    rng, actions = np.random.default_rng(0), []
    ports = {info.name.removesuffix(":0"): info for info in model.graph.input}
    memory = np.zeros((agents, dims(ports["recurrent_in"])[1]), np.float32)
    for _ in range(steps):
        values = {"recurrent_in": memory, "sequence_length": np.array(1, np.int32)}
        for name in sorted(ports.keys() - values.keys()):
            values[name] = rng.standard_normal((agents, dims(ports[name])[1]), np.float32)
        found = run_onnx(model, {info.name: values[name] for name, info in ports.items()})
        found = {name.removesuffix(":0"): value for name, value in found.items()}
        memory = found["recurrent_out"]
        actions.append(found["action"])
    return np.array(actions)


@pytest.mark.parametrize(
    "model",
    [ROVER, remembering(), remembering_behind_a_transpose()],
    ids=["rover", "plain ops", "laid out anew"],
)
def test_a_policy_keeps_its_memory_in_package_1(model):
    assert "policy-memory-layer" in errors(model, "ml-agents-1")
    fixed = run_fixed(model, "ml-agents-1")
    assert_carried(fixed)
    np.testing.assert_allclose(episode(fixed), episode(model), atol=1e-5)


def test_the_lstm_is_rebuilt_again_after_a_fix_has_unrolled_it():
    """The Transpose has to be laid out anew, and that step has no form for an LSTM."""
    model = copy.deepcopy(ROVER)
    first = model.graph.node[0]
    observed, first.input[0] = first.input[0], "turned"
    extra = parse(
        """g (float[b,7] x) => (float[b,7] turned) {
        column = Unsqueeze<axes=[2]>(x)
        both = Concat<axis=2>(column, column)
        rows = Transpose<perm=[0,2,1]>(both)
        turned = ReduceMax<axes=[1], keepdims=0>(rows)
    }""",
        opset=9,
    )
    extra.graph.node[0].input[0] = observed
    for node in reversed(extra.graph.node):
        model.graph.node.insert(0, node)
    for place, node in enumerate(model.graph.node):
        node.name = f"n{place}"  # so that the name recurrent_out is new when the :0 goes
    run = surgery.fix(model, "ml-agents-1", verify=False)
    assert [step.name for step in run.plan.steps].count("rebuild_lstm") == 2
    assert_carried(run.model())


def test_the_value_stream_goes_with_its_half_of_the_memory():
    rebuilt = run_verified(ROVER, RebuildLstm(), UnrollRecurrent(), RebuildLstm())
    assert ops(rebuilt).count("LSTM") == 1
    assert dims(rebuilt.graph.input[-1])[1:] == [20]
    assert "value_estimate:0" not in names(rebuilt.graph.output)


def test_a_rebuilt_policy_can_still_be_upgraded():
    upgraded = run_fixed(run_unverified(ROVER, RebuildLstm()), "ml-agents-3")
    assert dims(upgraded.graph.input[-1])[1:] == [1, 20]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (old_discrete(), "lacks recurrent_in"),
        (remembering(PEEPHOLE), "one plain LSTM"),
        (remembering(OTHER_GATE), "one plain LSTM"),
        (remembering(SWAPPED), "one plain LSTM"),
        (remembering(BYPASS), "beside the LSTM"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(model, RebuildLstm())


def test_a_memory_that_would_be_lost_stays_an_error():
    with pytest.raises(AssertionError, match=r"policy-memory-layer.*package 2\.0 or later"):
        run_fixed(remembering(OTHER_GATE), "ml-agents-1")
