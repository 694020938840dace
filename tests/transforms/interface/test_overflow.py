import numpy as np
import onnx
import pytest

from surgery.testing import parse, run_verified
from surgery.transforms.interface.set_precision import SetPrecision
from tests.support import run_onnx

LOWEST = np.finfo(np.float32).min
HALF = SetPrecision("float16")
# As transformers has spelt it over the years. Each makes `masked` from `scores` and `mask`.
MASKINGS = {
    "product": "off = Sub(one, mask) bias = Mul(off, lowest) masked = Add(scores, bias)",
    "chosen bias": """on = Cast<to = 9>(mask) bias = Where(on, zero, lowest)
        masked = Add(scores, bias)""",
    "causal": """size = Shape(scores) full = ConstantOfShape<value = float[1] {-3e38}>(size)
        bias = Trilu(full, above) masked = Add(scores, bias)""",
    "scaled afterwards": """off = Sub(one, mask) bias = Mul(off, lowest) sum = Add(scores, bias)
        masked = Div(sum, two)""",
}


def attention(masking):
    return parse(
        f"""g (float[4,4] x, float[1,4] mask) => (float[4,4] y) {{
            scores = MatMul(x, w)
            {masking}
            weights = Softmax(masked)
            y = MatMul(weights, v)
        }}""",
        14,
        w=np.eye(4, dtype=np.float32),
        v=(4, 4),
        above=np.int64(1),
        **{name: np.float32(n) for name, n in {"zero": 0, "one": 1, "two": 2}.items()},
        lowest=LOWEST,
    )


def ops_in(dtype, model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {i.name: i.type.tensor_type.elem_type for i in (*graph.value_info, *graph.output)}
    wanted = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return [n.op_type for n in graph.node if n.op_type != "Cast" and types[n.output[0]] == wanted]


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("mask", [[1, 1, 0, 0], [0, 0, 0, 0]])
def test_a_mask_stays_in_float32_up_to_its_softmax(masking, mask):
    model = attention(MASKINGS[masking])
    feeds = {"x": np.arange(-40, -24, dtype=np.float32).reshape(4, 4), "mask": np.float32([mask])}
    half = run_verified(model, HALF)
    assert ops_in(np.float16, half).count("MatMul") == 2
    assert ops_in(np.float32, half)[-1] == "Softmax"
    np.testing.assert_allclose(run_onnx(half, feeds)["y"], run_onnx(model, feeds)["y"], atol=2e-3)


def test_a_filler_that_nothing_computes_with_is_saturated():
    model = attention("on = Cast<to = 9>(mask) masked = Where(on, scores, lowest)")
    assert ops_in(np.float32, run_verified(model, HALF)) == []


def test_a_filler_in_an_output_keeps_its_value():
    model = parse(
        "g (float[2] x, bool[2] on) => (float[2] y) { t = Tanh(x) y = Where(on, t, lowest) }",
        lowest=LOWEST,
    )
    assert ops_in(np.float32, run_verified(model, HALF)) == ["Where"]


NORMALISED = """g (float[1,4] x) => (float[1,4] y) {
    h = MatMul(x, w)
    squares = Pow(h, two)
    mean = ReduceMean<axes = [1]>(squares)
    size = Sqrt(mean)
    unit = Div(h, size)
    y = MatMul(unit, w)
}"""


def normalised():
    return parse(NORMALISED, w=np.eye(4, dtype=np.float32) * 100, two=np.float32(2))


def test_a_sum_of_squares_stays_in_float32():
    half = run_verified(normalised(), HALF, inputs={"x": np.float32([[1, 2, 30, 4]])})
    assert ops_in(np.float32, half) == ["Pow", "ReduceMean", "Sqrt"]


def test_a_named_node_stays_in_float32_up_to_the_normalisation():
    sample = {"x": np.float32([[1, 2, 3000, 4]])}
    with pytest.raises(AssertionError, match="differs"):
        run_verified(normalised(), HALF, inputs=sample)
    half = run_verified(normalised(), SetPrecision("float16", overflowing=("h",)), inputs=sample)
    assert ops_in(np.float16, half) == ["MatMul"]
