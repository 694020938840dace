import itertools

import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.element_types import ComputeAs, NarrowCut
from surgery.transforms.tail.split_tail import SplitTail
from surgery.transforms.tflite.gathers import PadByGathering, PlainGathers
from surgery.transforms.tflite.oversized import MergeAxes, NestConcats

SIZES = [2, 3, 1, 2, 4, 2]


def high_rank(body, rank=6, **weights):
    result = ",".join("ABCDEF"[:rank])
    return parse(f"g (float{SIZES} x) => (float[{result}] y) {{ {body} }}", **weights)


@pytest.mark.parametrize(
    "model",
    [
        *(
            high_rank(f"y = Transpose<perm={list(perm)}>(x)")
            for perm in list(itertools.permutations(range(6)))[7::143]
        ),
        high_rank("y = Max(x, w)", w=(3, 1, 1, 1, 2)),
        high_rank("y = Concat<axis=-2>(x, x)"),
        high_rank("y = ReduceMax<axes=[1,4], keepdims=0>(x)", rank=4),
        high_rank(
            "y = Slice(x, start, end, axes, steps)",
            start=np.array([1, 0]),
            end=np.array([9, 9]),
            axes=np.array([1, 4]),
            steps=np.array([1, 2]),
        ),
    ],
)
def test_only_reshapes_keep_a_high_rank(model):
    result = from_proto(run_verified(model, MergeAxes()))
    assert all(node.outputs[0].rank <= 4 for node in result.nodes() if node.op != "Reshape")


def test_concats_nest_in_order():
    model = parse("""g (float[1] a, float[2] b) => (float[7] y) {
        y = Concat<axis=0>(a, b, b, a, a)
    }""")
    assert {len(node.input) for node in run_verified(model, NestConcats(most=2)).graph.node} == {2}


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_computed_indices_may_still_be_negative(axis):
    model = parse(f"""g (float[3,4,5] x, int64[2,2] i) => (float[A,B,C,D] y) {{
        y = Gather<axis={axis}>(x, i)
    }}""")
    inputs = {"x": np.arange(60, dtype=np.float32).reshape(3, 4, 5), "i": [[-1, 2], [0, -3]]}
    assert "Gather" not in ops(run_verified(model, PlainGathers(), inputs=inputs))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_every_mode_of_pad(mode):
    text = f'g (float[4,5] x) => (float[7,4] y) {{ y = Pad<mode="{mode}">(x, pads) }}'
    result = run_verified(parse(text, 19, pads=np.array([1, -1, 2, 0])), PadByGathering())
    assert ("Pad" in ops(result)) == (mode == "constant")


def test_a_chain_of_integer_nodes_is_cast_once_each_way():
    text = "g (int64[4] x) => (int64[4] y) { a = Mul(x, two) y = Neg(a) }"
    result = run_verified(parse(text, two=np.int64(2)), ComputeAs())
    assert ops(result) == ["Cast", "Mul", "Neg", "Cast"]


def test_integers_cross_the_cut_as_int32():
    model = parse("""g (float[4,3] x) => (int64[2,N] y) {
        best = ArgMax<axis=1>(x)
        y = NonZero(best)
    }""")
    (output,) = run_verified(model, SplitTail(at=("best",)), NarrowCut()).graph.output
    assert (output.name, output.type.tensor_type.elem_type) == ("best", onnx.TensorProto.INT32)


@pytest.mark.parametrize(
    ("text", "step", "reason"),
    [
        (
            "(int64[4] x) => (int64[4] y) <int64 k={5000000000}> { y = Add(x, k) }",
            ComputeAs,
            "large",
        ),
        ("(float[N,2] x, int64[2] i) => (float[2,2] y) { y = Gather(x, i) }", PlainGathers, "size"),
        ("(float[2] x, int64[2] p) => (float[N] y) { y = Pad(x, p) }", PadByGathering, "computed"),
        (
            "(float[2,2,2,2,2] x, float[2,1,2,1,2] z) => (float[2,2,2,2,2] y) { y = Max(x, z) }",
            MergeAxes,
            "neighbouring",
        ),
        ("(float[2] x) => (float[2] y) { y = Neg(x) }", lambda _: NarrowCut(), "no tail"),
        ("(float[2] x) => (float[2] y) { y = Neg(x) }", lambda _: NestConcats(most=1), "no tree"),
    ],
)
def test_refusals(text, step, reason):
    with pytest.raises(SurgeryError, match=reason):
        run_verified(parse(f"g {text}"), step(("y",)))
