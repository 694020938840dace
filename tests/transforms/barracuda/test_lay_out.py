import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import errors, ops, parse, run_verified
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda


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
    ("model", "reason"),
    [
        (on_map("float[1,4,3,5]", "y = ReduceMax<axes=[0]>(x)"), "across the samples"),
        (on_map("int64[4,k]", "y = NonZero(x)"), "NonZero .* has no form"),
        (parse("g (float[1,t] x) => (float[1,t] y) { y = Relu(x) }"), "not a batch on axis 0"),
        (parse("g (float[1,2,2,2,2] x) => (float[1,2,2,2,2] y) { y = Relu(x) }"), "rank of 4"),
    ],
)
def test_refusals_name_the_cause(model, reason):
    with pytest.raises(SurgeryError, match=reason):
        run_verified(model, LayOutForBarracuda())
