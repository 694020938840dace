import os

import numpy as np
import pytest

from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_verified
from surgery.transforms.optimise.passes import onnxsim_passes
from surgery.transforms.optimise.simplify import Simplify
from tests.support import names


def conv_and_norm(kind, dtype, gain):
    return parse(
        f"""g ({kind}[1,64,4,4] x) => ({kind}[1,16,2,2] y) {{
            c = Conv(x, w)
            y = BatchNormalization(c, gain, zero, zero, variance)
        }}""",
        w=np.random.default_rng(0).normal(0, 0.01, (16, 64, 3, 3)).astype(dtype),
        gain=np.full(16, gain, dtype),
        zero=np.zeros(16, dtype),
        variance=np.full(16, 0.5, dtype),
    )


def test_a_norm_fuses_into_large_weights():
    assert ops(run_verified(conv_and_norm("float", np.float32, 3), Simplify())) == ["Conv"]


def test_float16_weights_are_not_rescaled():
    result = run_verified(conv_and_norm("float16", np.float16, 50_000), Simplify())
    assert ops(result) == ["Conv", "BatchNormalization"]


def test_metadata_and_unread_policy_constants_survive():
    model = parse(
        "g (float[1,4] x) => (float[1,2] y) { h = MatMul(x, w) s = Add(h, b) [act] y = Tanh(s) }",
        w=(4, 2),
        b=(2,),
        version_number=np.int32([2]),
        memory_size=np.int32([2]),
    )
    model.graph.node[2].metadata_props.add(key="layer", value="head")
    result = run_verified(model, Simplify())
    assert ops(result) == ["Gemm", "Tanh"]
    assert {"version_number", "memory_size"} <= set(names(result.graph.initializer))
    assert (len(result.metadata_props), result.graph.node[1].metadata_props[0].value) == (0, "head")


@pytest.mark.parametrize(
    "body",
    [
        "s = Softmax(x) y = Log(s)",
        "n = ReduceL2<axes = [3]>(x) y = Div(x, n)",
        "p = Pad(x, pads) y = MaxPool<kernel_shape = [3, 3]>(p)",
    ],
)
def test_fusions_that_add_ops_or_change_values_are_left(body):
    text = f"g (float[1,1,2,2] x) => (float[1,1,2,2] y) {{ {body} }}"
    model = parse(text, pads=[0, 0, 1, 1, 0, 0, 1, 1])
    assert ops(run_verified(model, Simplify())) == ops(model)


def test_equal_constants_stay_apart_in_a_concat():
    model = parse(
        "g (float[1] x) => (float[3] y) { y = Concat<axis = 0>(x, a, b) }",
        a=np.float32([1]),
        b=np.float32([1]),
    )
    assert len(set(run_verified(model, Simplify()).graph.node[0].input)) == 3


def test_a_crash_leaves_the_model_and_a_note(monkeypatch):
    monkeypatch.setattr(onnxsim_passes, "fuse", lambda *_: onnxsim_passes._worker.call(os.abort))
    program = from_proto(conv_and_norm("float", np.float32, 3))
    Step(Simplify()).run(program)
    assert len(program.graph.nodes) == 2
    assert "onnxsim crashed" in program.notes[0]


def test_common_fusions_do_not_start_onnxsim(monkeypatch):
    monkeypatch.delattr(onnxsim_passes, "fuse")
    model = parse(
        """g (float[n,4] x) => (float[n,1,2,1] y) {
            a = MatMul(x, w) b = Add(bias, a)
            c = Tanh(b) d = Tanh(b) e = Add(c, d)
            f = Unsqueeze(e, last) y = Unsqueeze(f, one)
        }""",
        w=(4, 2),
        bias=(2,),
        last=[-1],
        one=[1],
    )
    assert ops(run_verified(model, Simplify())) == ["Gemm", "Tanh", "Add", "Unsqueeze"]
