"""What `simplify` makes of one part of a graph does not depend on the other parts."""

import numpy as np
import pytest

from surgery.testing import ops, parse, run_verified
from surgery.transforms.optimise.passes import onnxsim_passes
from surgery.transforms.optimise.passes.fusable import PASSES
from surgery.transforms.optimise.simplify import Simplify
from tests.support import run_unverified

WEIGHTS = {
    "kernel": (2, 2, 1, 1),
    "gain": (2, 1, 1),
    "k": np.float32([0.5, 2]),
    "matrix": (3, 3),
    "gates": (1, 3, 3),
    "zeros": np.zeros(3, np.float32),
    "state": np.zeros((1, 3, 3), np.float32),
    "half": np.float32(0.5),
    "never": np.float32(0),
    "first": np.int64(0),
    "twice": np.int64(2),
    "yes": np.array(True),
    "no_pads": [0] * 8,
    "pads": [0, 0, 1, 1] * 2,
    "rows": [6, 3],
    "flat": [-1],
    "cube": [2, 3, 3],
    "indices": [[0, 1], [1, 0]],
    **{name: [number] for number, name in enumerate(["zero", "one", "two", "three"])},
}
# Each pass that is run, with a graph that it changes.
FUSED = {
    "eliminate_consecutive_idempotent_ops": "t = Sign(x) y = Sign(t)",
    "eliminate_nop_dropout": "y, mask = Dropout(x, never)",
    "eliminate_nop_pad": "y = Pad(x, no_pads)",
    "eliminate_nop_reduce": "y = ReduceMax<axes=[0]>(x)",
    "eliminate_nop_with_unit": "y = Add(x, zeros)",
    "eliminate_optional_get_element": "t = Optional(x) y = OptionalGetElement(t)",
    "eliminate_optional_has_element": (
        "t = Optional(x) c = OptionalHasElement(t) y = Where(c, x, half)"
    ),
    "eliminate_sequence_at_construct": "t = SequenceConstruct(x, x) y = SequenceAt(t, first)",
    "eliminate_sequence_length_construct": (
        "t = SequenceConstruct(x) n = SequenceLength(t) y = Gather<axis=1>(x, n)"
    ),
    "fuse_add_bias_into_conv": "t = Conv(x, kernel) y = Add(t, gain)",
    "fuse_bn_into_conv": "t = Conv(x, kernel) y = BatchNormalization(t, k, k, k, k)",
    "fuse_mul_into_conv": "t = Conv(x, kernel) y = Mul(gain, t)",
    "fuse_preceding_mul_into_conv": "t = Mul(x, gain) y = Conv(t, kernel)",
    "fuse_consecutive_concats": "t = Concat<axis=1>(x, x) y = Concat<axis=1>(t, x)",
    "fuse_consecutive_mul": "t = Mul(x, gain) y = Mul(half, t)",
    "fuse_consecutive_reduce": "t = ReduceL1<axes=[3]>(x) y = ReduceL1<axes=[2]>(t)",
    "fuse_consecutive_reduce_unsqueeze": (
        "t = ReduceLogSumExp<axes=[1], keepdims=0>(x) y = Unsqueeze(t, one)"
    ),
    "fuse_consecutive_reshapes": "t = Reshape(x, rows) y = Reshape(t, flat)",
    "fuse_consecutive_slices": (
        "t = Slice(x, zero, one, two, one) y = Slice(t, zero, one, three, one)"
    ),
    "fuse_consecutive_squeeze_unsqueeze": "t = Squeeze(x, zero) y = Unsqueeze(t, zero)",
    "fuse_consecutive_squeezes": "t = Squeeze(fed, two) y = Squeeze(t, one)",
    "fuse_consecutive_transposes": (
        "t = Transpose<perm=[0,2,1,3]>(x) y = Transpose<perm=[1,0,2,3]>(t)"
    ),
    "fuse_pad_into_conv": "t = Pad(x, pads) y = Conv(t, kernel)",
    "fuse_reshape_family": "t = Squeeze(x, zero) y = Flatten(t)",
    "fuse_transpose_into_gemm": "t = Transpose<perm=[1,0]>(square) y = Gemm(t, matrix)",
    "rewrite_where": "c = Less(x, half) t = Not(c) y = Where(t, x, gain)",
}
# What onnxsim would change, given its own choice of passes.
LEFT = {
    "a fed bias": "t = Conv(x, kernel) y = Add(t, fed)",
    "a computed bias": "t = MatMul(square, matrix) y = Add(t, square)",
    "zero states": "t = Reshape(x, cube) y = RNN<hidden_size=3>(t, gates, gates, , , state)",
    "a Softmax of one": "y = Softmax<axis=0>(x)",
    "the last index": "t = ArgMax<axis=1, select_last_index=1>(x) y = Cast<to=1>(t)",
    "a choice of flags": "c = Less(x, half) t = Where(c, c, yes) y = Cast<to=1>(t)",
    "a flattened activation": "t = Reshape(square, wide) a = Tanh(t) y = Reshape(a, narrow)",
    "two draws": "a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b)",
    "a short loop": """y = Loop(twice, yes, x) <body = step (int64 i, bool on, float[1,2,3,3] h)
        => (bool go, float[1,2,3,3] next) { go = And(on, on) next = Tanh(h) }>""",
}
OTHERS = {
    "a chain": "a = Conv(x, kernel) b = Mul(a, gain) c = Pad(b, no_pads) y = Add(c, gain)",
    "a branch": """c = Less(half, scalar) y = If(c) <
        then_branch = twice () => (float[1,2,3,3] b) { a = Floor(x) b = Floor(a) },
        else_branch = once () => (float[1,2,3,3] d) { d = Neg(x) }>""",
}
UNRELATED = "r = Relu(u) v = Relu(r)"


def model_of(body, unrelated="v = Relu(u)"):
    inputs = "float[1,2,3,3] x, float[2,1,1] fed, float[3,3] square, float scalar, float[4] u"
    text = f"""g ({inputs}) => (float out, float[4] v) {{
        {body} out = ReduceSumSquare<keepdims=0>(y) {unrelated}
    }}"""
    return parse(text, 15, wide=[1, 3, 3], narrow=[3, 3], **WEIGHTS)


def structure(model):
    """The nodes, with each constant as its bytes. Fresh names differ from run to run."""
    values = {tensor.name: tensor.raw_data for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type != "Relu"]
    return ops(model), [[values.get(name) for name in node.input] for node in nodes]


@pytest.mark.parametrize("name", FUSED | LEFT | OTHERS)
def test_an_unrelated_fusion_changes_nothing(name):
    body = (FUSED | LEFT | OTHERS)[name]
    alone = run_unverified(model_of(body), Simplify())
    assert structure(run_unverified(model_of(body, UNRELATED), Simplify())) == structure(alone)


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_acts_by_itself(name):
    model, others = model_of(FUSED[name]), tuple(PASSES.keys() - {name})
    idle = run_unverified(model, Simplify(tuple(PASSES)))
    assert len(ops(run_verified(model, Simplify(others)))) < len(ops(idle))


@pytest.mark.parametrize("name", LEFT)
def test_onnxsim_does_not_start_for_what_is_left(name, monkeypatch):
    monkeypatch.delattr(onnxsim_passes, "fuse")
    model = model_of(LEFT[name])
    assert ops(run_unverified(model, Simplify())) == ops(model)


def test_a_scale_stays_out_of_float16_weights():
    text = """g (float16[1,1,2] x) => (float16[1,1,2] y) {
        a = Relu(x) b = Relu(a) c = Mul(b, k) y = Conv(c, w)
    }"""
    model = parse(text, k=np.float16(300), w=np.full((1, 1, 1), 300, np.float16))
    assert ops(run_unverified(model, Simplify())) == ["Relu", "Mul", "Conv"]
