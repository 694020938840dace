import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from surgery import apply
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.testing import errors, ops, parse, run_verified
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda
from tests.support import run_onnx, run_unverified


def ints(*values):
    return np.array(values, np.int64)


def on_map(result, body, **weights):
    return parse(f"g (float[n,4,3,5] x) => ({result} y) {{ {body} }}", 13, **weights)


GRAPHS = {
    "shuffle": on_map(
        "float[n,4,3,5]",
        "a = Reshape(x, s) b = Transpose<perm=[0,2,1,3,4]>(a) y = Reshape(b, t)",
        s=ints(0, 2, 2, 3, 5),
        t=ints(0, 4, 3, 5),
    ),
    "attention": on_map(
        "float[n,4,3,5]",
        "k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)",
    ),
    "time first": on_map(
        "float[n,4,3,2]",
        "a = Transpose<perm=[1,0,2,3]>(x) b = MatMul(a, w) y = Transpose<perm=[1,0,2,3]>(b)",
        w=(5, 2),
    ),
    "mask": on_map(
        "float[n,4,3,5]",
        "m = Less(x, k) f = Where(m, low, x) t = Tanh(f) y = LogSoftmax<axis=2>(t)",
        k=(5,),
        low=np.float32(-np.inf),
    ),
    "integers": on_map(
        "int64[n,4,3,5]",
        "a = Mul(x, k) b = Cast<to=7>(a) y = Div(b, two)",
        k=np.float32(9),
        two=ints(2),
    ),
    "padding": on_map("float[n,5,4,4]", "y = Pad(x, p)", p=ints(0, 1, 0, -1, 0, 0, 1, 0)),
    "joins": on_map(
        "float[n,4,5]",
        "a = ReduceMax<axes=[3], keepdims=0>(x) b = ReduceMin<axes=[2], keepdims=0>(x)"
        " c = Concat<axis=2>(a, b) y = Slice(c, i, j, axis, step)",
        i=ints(6),
        j=ints(1),
        axis=ints(2),
        step=ints(-1),
    ),
    "table": on_map(
        "float[n,4,3,2]",
        "i = ArgMax<axis=3, keepdims=0>(x) y = Gather(table, i)",
        table=(5, 2),
    ),
    "noise": on_map("float[n,4,3,5]", "e = RandomNormalLike(x) y = Sub(e, x)"),
}


@pytest.mark.parametrize("version", ["1.0", "3.0"])
@pytest.mark.parametrize("name", GRAPHS)
def test_result_is_equal_and_leaves_nothing_to_misread(name, version):
    result = run_verified(GRAPHS[name], LayOutForBarracuda(version))
    assert not errors(result, f"barracuda-{version}")
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_computed_values_are_looked_up_by_computed_indices():
    body = "i = ArgMax<axis=1, keepdims=0>(x) y = Gather<axis=1>(x, i)"
    model = parse(f"g (float[2,5] x) => (float[2,2] y) {{ {body} }}")
    assert not errors(run_verified(model, LayOutForBarracuda("1.0")), "barracuda-1.0")


def test_moves_that_cancel_leave_no_node():
    body = "a = Transpose<perm=[0,3,1,2]>(x) b = Relu(a) y = Transpose<perm=[0,2,3,1]>(b)"
    assert ops(run_verified(on_map("float[n,4,3,5]", body), LayOutForBarracuda())) == ["Relu"]


@pytest.mark.parametrize(
    ("perm", "indices"),
    [
        ("0,1,3,2", 3 * 5),  # the channels stay together
        ("0,3,2,1", 4 * 5),  # every row is reordered alike
        ("0,2,1,3", 4 * 3 * 5),
    ],
)
def test_what_stays_in_order_needs_no_indices_on_the_first_version(perm, indices):
    model = parse(f"g (float[n,4,3,5] x) => (y) {{ y = Transpose<perm=[{perm}]>(x) }}", 13)
    result = run_verified(onnx.shape_inference.infer_shapes(model), LayOutForBarracuda("1.0"))
    (gather,) = from_proto(result).nodes("Gather")
    assert gather.inputs[1].size == indices


def test_the_tensors_around_a_layer_keep_their_names():
    body = "a = Relu(x) b = Conv(a, w) y = Tanh(b)"
    result = run_verified(on_map("float[n,2,3,5]", body, w=(2, 4, 1, 1)), LayOutForBarracuda())
    assert [node.output[0] for node in result.graph.node] == ["a", "b", "y"]


def on_rows(body, result="float[a,b]", inputs="float[n,6] x", opset=13, **weights):
    return parse(f"g ({inputs}) => ({result} y) {{ {body} }}", opset, **weights)


def test_the_mode_of_space_to_depth_orders_the_channels_of_its_result():
    """onnxruntime does not run this opset yet, so the judge is ONNX's reference."""
    body = 'y = SpaceToDepth<blocksize=2, mode="CRD">(x)'
    model = on_rows(body, "float[2,12,2,3]", "float[2,3,4,6] x", onnx.defs.onnx_opset_version())
    feeds = {"x": np.arange(144, dtype=np.float32).reshape(2, 3, 4, 6)}
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    result = run_unverified(model, LayOutForBarracuda())
    result.ir_version = 8
    np.testing.assert_array_equal(run_onnx(result, feeds)["y"], expected)


@pytest.mark.parametrize(
    ("body", "result", "condition"),
    [
        ("y = Cast<to=1>(x)", "float[n,6]", ""),
        ("y = Less(x, k)", "bool[n,6]", ""),
        ("y = Gather(table, x)", "float[n,6]", ""),
        ("y = Mul(x, k)", "int64[n,6]", '"x" holds a value outside -16,777 to 16,777'),
        ("y = Neg(x)", "int64[n,6]", '"y" holds a value outside -16,777,215 to 16,777,215'),
    ],
)
def test_large_integers_are_a_condition_only_where_they_matter(body, result, condition):
    model = on_rows(body, result, "int64[n,6] x", k=ints(1000), table=(100,))
    verdict = apply([LayOutForBarracuda()], model).verdict
    assert verdict.status == ("conditional" if condition else "verified")
    assert condition in verdict.reason
    in_range = apply([LayOutForBarracuda()], model, ranges={"x": (0, 99)})
    assert in_range.verdict.status == "verified"


def test_a_condition_on_a_decomposed_node_names_a_tensor_that_can_be_read():
    model = on_rows("y = Mod(x, k)", "int64[n,6]", "int64[n,6] x, int64[n,6] k")
    program = from_proto(model)
    Step(LayOutForBarracuda()).run(program)
    names = {tensor.name for tensor in program.graph.all_tensors()}
    assert program.conditions
    assert {condition.tensor for condition in program.conditions} <= names


def test_a_guarded_division_needs_no_condition():
    model = on_rows("q = Div(x, x) m = Greater(x, k) y = Where(m, q, k)", k=np.float32(0))
    assert apply([LayOutForBarracuda("1.0")], model).verdict.status == "verified"


def test_a_constant_follows_the_batch_that_it_is_joined_to():
    text = "g (float[n,2] x, float[m,2] z) => (float[n,2] w, float[m,3] y)"
    model = parse(f"{text} {{ w = Relu(x) y = Pad(z, p) }}", p=ints(0, 1, 0, 0))
    feeds = {"x": np.ones((4, 2), np.float32), "z": np.ones((3, 2), np.float32)}
    result = run_verified(model, LayOutForBarracuda())
    np.testing.assert_array_equal(run_onnx(result, feeds)["y"], [[0, 1, 1]] * 3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (on_rows("y = Slice(x, i, j)", i=ints(-8), j=ints(2**62)), "not grow in step"),
        (on_rows("y = Slice(x, i, j)", i=ints(0), j=ints(50_000)), "part of a free batch"),
        (
            on_rows(
                "a = Reshape(x, s) b = Softmax(a) y = Reshape(b, t)", s=ints(2, -1), t=ints(-1, 6)
            ),
            "spreads the samples",
        ),
        (
            on_rows(
                "s = Shape(x) e = Equal(s, k) f = Cast<to=1>(e) g = Gather(f, i) y = Add(x, g)",
                k=ints(5),
                i=ints(0),
            ),
            "computes with the size",
        ),
        (
            on_rows(
                "s = Shape(z) k = ConstantOfShape(s) y = Add(x, k)",
                inputs="float[n,6] x, float[m,6] z",
            ),
            "unrelated",
        ),
        (on_rows("y = Slice(x, i, i, i)", i=ints(1)), "no empty tensors"),
        (on_rows("y = Pad(x, p)", p=ints(0, -7, 0, 2)), "crops an axis away"),
        (on_rows("y = Softmax<axis=2>(x)", opset=9), "has an axis that its input lacks"),
        (on_rows("y = Identity(x)", "string[2]", "string[2] x"), "cannot hold"),
        (on_rows("e = Cast<to=17>(x) y = Cast<to=1>(e)", opset=19), "has no form"),
        (on_rows("y = Relu(x)", inputs="float[9000,9000] x"), "81,000,000 elements"),
        (on_map("float[1,4,3,5]", "y = ReduceMax<axes=[0]>(x)"), "across the samples"),
        (on_map("int64[4,k]", "y = NonZero(x)"), "NonZero .* has no form"),
        (parse("g (float[1,t] x) => (float[1,t] y) { y = Relu(x) }"), "not a batch on axis 0"),
        (parse("g (float[1,2,2,2,2] x) => (float[1,2,2,2,2] y) { y = Relu(x) }"), "rank of 4"),
    ],
)
def test_refusals_name_the_cause(model, reason):
    with pytest.raises(SurgeryError, match=reason):
        run_verified(model, LayOutForBarracuda())
