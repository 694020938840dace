import numpy as np
import onnx
import onnx.parser
import pytest

from surgery.testing import ops, parse, run_verified
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify
from tests.support import CASES, dims, run_onnx

FOLD = FoldConstants()


def test_a_free_batch_and_length_stay_free():
    model = parse(
        """g (float[b,t,6] x) => (float[b,t,2,3] y, float[?,6] z) {
            shape = Shape(x)
            front = Slice(shape, zero, two)
            target = Concat<axis = 0>(front, heads)
            y = Reshape(x, target)
            rows = ReduceProd(front)
            width = Gather(shape, two)
            flat = Concat<axis = 0>(rows, width)
            z = Reshape(y, flat)
        }""",
        zero=[0],
        two=[2],
        heads=[2, 3],
    )
    result = run_verified(model, FOLD)
    assert ops(result) == ["Reshape", "Reshape"]
    assert dims(result.graph.input[0]) == ["b", "t", 6]


def test_ops_without_a_numpy_kernel_fold_in_the_runtime():
    model = parse("g (float[3] x) => (float[3] y) { e = Softmax(k) y = Add(x, e) }", k=(3,))
    assert ops(run_verified(model, FOLD)) == ["Add"]


def test_integer_division_truncates_and_slices_run_backwards():
    model = parse(
        """g (int64[3] x) => (int64[3] y) {
            q = Div(k, two)
            r = Slice(q, last, far, zero, last)
            y = Add(x, r)
        }""",
        k=[-7, 7, -1],
        two=[2],
        last=[-1],
        far=[-99],
        zero=[0],
    )
    assert ops(run_verified(model, FOLD)) == ["Add"]


def test_functions_are_inlined_with_their_attributes_and_draws():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (float[2] y) { a = local.f<slope = 0.3>(x) y = local.f(a) }
        <domain: "local", opset_import: ["": 18]>
        f<slope: float = 0.9>(v) => (w) {
            u = LeakyRelu<alpha: float = @slope>(v)
            n = RandomNormalLike(u)
            w = Add(u, n)
        }""")
    result = run_verified(model, FOLD)
    slopes = [node.attribute[0].f for node in result.graph.node if node.op_type == "LeakyRelu"]
    assert slopes == pytest.approx([0.3, 0.9])
    assert (len(result.functions), len(result.opset_import)) == (0, 1)


def test_a_shape_that_grows_in_a_loop_is_not_folded():
    model = parse(
        """g (float[1] x) => (float[?] y, int64[?,1] sizes) {
            y, sizes = Loop(n, , x) <body = body (int64 i, bool go, float[1] v)
                    => (bool on, float[?] w, int64[1] size) {
                on = Identity(go)
                w = Concat<axis = 0>(v, x)
                size = Shape(v)
            }>
        }""",
        n=np.array(3),
    )
    model.graph.node[0].attribute[0].g.input[2].type.tensor_type.shape.dim[0].Clear()
    assert "Shape" in ops(run_verified(model, FOLD))


@pytest.mark.parametrize("step", [FOLD, Simplify()])
def test_quantised_weights_and_large_tables_are_left(step):
    result = run_verified(CASES / "constants_not_worth_folding.onnx", step)
    assert {"DequantizeLinear", "Tile"} <= set(ops(result))
    assert result.ByteSize() < 2000


def test_a_weight_shared_by_many_readers_is_folded_once():
    model = parse(
        """g (float[1,128] x) => (float[1,128] y) {
            a = Transpose(w) b = Transpose(w) h = MatMul(x, a) y = MatMul(h, b)
        }""",
        w=(128, 128),
    )
    result = run_verified(model, FOLD)
    assert (ops(result), len(result.graph.initializer)) == (["MatMul", "MatMul"], 1)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_nested_ifs_are_inlined_once_the_rate_is_pinned(rate):
    steps = PinInputs({"rate": rate}), FixShapes(batch=1), FOLD
    assert not {"If", "Shape"} & set(
        ops(run_verified(CASES / "if_sample_rate_nested.onnx", *steps))
    )


@pytest.mark.parametrize("step", [FOLD, Simplify()])
def test_draws_are_neither_frozen_nor_merged(step):
    result = run_verified(CASES / "policy_with_sampling.onnx", step)
    assert ops(result).count("RandomNormalLike") == 2


@pytest.mark.parametrize("step", [FOLD, Simplify()])
def test_a_stale_annotation_is_ignored(step):
    result = run_verified(CASES / "stale_shape_annotation.onnx", step)
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert run_onnx(result, {"x": x})["y"] == pytest.approx(x.mean(0))


def test_a_pooled_size_that_onnx_and_runtimes_dispute_is_not_folded():
    model = parse("""g (float[1,1,2] x) => (int64[3] y) {
        p = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x)
        y = Shape(p)
    }""")
    assert run_onnx(run_verified(model, FOLD), {"x": np.ones((1, 1, 2), "f4")})["y"][2] == 1


def test_a_split_into_one_part_goes():
    model = parse("g (float[1,2] x) => (float[1,2] y) { whole = Split(x) y = Relu(whole) }")
    assert ops(run_verified(model, FOLD)) == ["Relu"]
