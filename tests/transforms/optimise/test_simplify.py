import os
import sys

import numpy as np
import onnx
import pytest

from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto, load
from surgery.core.graph.weights import StoredValues
from surgery.testing import ops, parse, run_verified
from surgery.transforms.optimise.passes import fusions, onnxsim_passes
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


def test_without_onnxsim_the_rest_is_done(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxsim", None)
    program = from_proto(conv_and_norm("float", np.float32, 3))
    Step(Simplify()).run(program)
    assert [node.op for node in program.nodes()] == ["Conv", "BatchNormalization"]
    assert "onnxsim is not installed" in program.notes[0]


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


@pytest.mark.parametrize("size", [1, 8192])
def test_equal_constants_stay_apart_in_a_concat(size):
    model = parse(
        "g (float[1] x) => (float[n] y) { y = Concat<axis = 0>(x, a, b) }",
        a=np.ones(size, np.float32),
        b=np.ones(size, np.float32),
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


def test_shared_weights_stay_shared_through_a_fusion():
    model = parse(
        """g (float[1,32,4,4] p, float[1,32,4,4] q) => (float[1,32,2,2] y) {
            a = Conv(p, w) m = BatchNormalization(a, b, b, b, b)
            c = Conv(q, w) n = BatchNormalization(c, b, b, b, b)
            y = Sub(m, n)
        }""",
        w=(32, 32, 3, 3),
        b=np.ones(32, np.float32),
    )
    result = run_verified(model, Simplify())
    assert ops(result) == ["Conv", "Conv", "Sub"]
    assert len(result.graph.initializer) == 2


def chain_of_products(u, v, w):
    text = f"""g (float[1,{len(u)}] x) => (float[1,{len(u)}] y) {{
        a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w)
    }}"""
    return parse(text, u=u, v=v, w=w)


@pytest.mark.parametrize("size", [4, 128])
def test_equal_constants_merge_without_onnxsim(monkeypatch, size):
    monkeypatch.delattr(onnxsim_passes, "fuse")
    same, nearly = np.eye(size, dtype=np.float32), np.eye(size, dtype=np.float32)
    nearly[0, 0] = 2
    result = run_verified(chain_of_products(same, nearly, same), Simplify())
    assert names(result.graph.initializer) == ["u", "v"]


def test_weights_that_differ_are_not_read_whole(monkeypatch, tmp_path):
    weights = np.random.default_rng(0).random((3, 512, 512), np.float32)
    onnx.save(chain_of_products(*weights), tmp_path / "m.onnx")
    program = load(tmp_path / "m.onnx")
    monkeypatch.setattr(StoredValues, "load", None)
    fusions.merge_constants(program)
    assert [node.inputs[1].name for node in program.nodes()] == ["u", "v", "w"]


def test_outputs_and_policy_constants_do_not_merge():
    text = """g (float[1] x) => (float[1] y, float[1] k) {
        a = Add(x, c) b = Pow(k, a) y = Div(memory_size, b)
    }"""
    two = np.float32([2])
    result = run_verified(parse(text, c=two, k=two, memory_size=two), Simplify())
    assert set(names(result.graph.initializer)) == {"c", "k", "memory_size"}


@pytest.mark.parametrize(
    ("direction", "fill", "kept"),
    [("bidirectional", 0, False), ("bidirectional", 1, True), ("forward", 0, True)],
)
def test_a_zero_state_goes_unless_barracuda_needs_it(direction, fill, kept):
    count = 2 if direction == "bidirectional" else 1
    model = parse(
        f"""g (float[3,1,4] x) => (float[3,{count},1,2] y) {{
            y = LSTM<hidden_size = 2, direction = "{direction}">(x, w, r, , , state, state)
        }}""",
        w=(count, 8, 4),
        r=(count, 8, 2),
        state=np.full((count, 1, 2), fill, np.float32),
    )
    assert any(run_verified(model, Simplify()).graph.node[0].input[5:]) == kept
