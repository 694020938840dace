"""A result that computes in a narrower type says when that shows."""

import numpy as np
import pytest

from surgery import SurgeryError, apply, fix
from surgery.testing import parse
from tests.robustness.judge import runner

MICRO = "tflite-micro"
ON_FLOATS = "g (float[1,4] x) => (float[1,4] y) {{ {} }}".format
TO_HALF = [{"set_precision": {"dtype": "float16"}}]


def counter(dtype):
    return parse(f"g ({dtype}[1,4] x) => (float[1,4] y) {{ y = Cast<to=1>(x) }}")


@pytest.mark.parametrize("dtype", ["int64", "uint32"])
def test_a_narrowed_input_has_to_fit(dtype):
    (condition,) = fix(counter(dtype), MICRO).verdict.conditions
    assert '"x" holds a value outside -2,147,483,648 to 2,147,483,647' in condition
    assert fix(counter(dtype), MICRO, ranges={"x": (0, 1e9)}).verdict.status == "verified"
    assert fix(counter(dtype), MICRO, ranges={"x": (0, 4e9)}).verdict.status == "conditional"


def test_an_index_fits_by_itself():
    model = parse("g (int64[2] x) => (float[2,3] y) { y = Gather(table, x) }", table=(9, 3))
    assert apply([{"change_dtype": {"inputs": {"x": "int32"}}}], model).verdict.status == "verified"


def test_a_range_that_the_new_type_misses_is_refused():
    step = {"change_dtype": {"inputs": {"x": "int32"}}}
    with pytest.raises(SurgeryError, match="holds no value of the range"):
        apply([step], counter("int64"), ranges={"x": (3e9, 1e10)})


@pytest.mark.parametrize(
    "step", [{"change_dtype": {"inputs": {"x": "float32"}}}, "lay_out_for_barracuda"]
)
@pytest.mark.parametrize(
    ("body", "status"),
    [("d = Sub(x, start) y = Cast<to=1>(d)", "conditional"), ("y = Cast<to=1>(x)", "verified")],
)
def test_a_float64_input_loses_digits(step, body, status):
    model = parse(f"g (double[1,4] x) => (float[1,4] y) {{ {body} }}", start=np.float64(0.5))
    assert apply([step], model).verdict.status == status


@pytest.mark.parametrize(
    ("dtype", "value", "status"),
    [
        ("float16", 1e5, "not verified"),
        ("float16", 0.1, "verified"),
        ("uint8", 300, "not verified"),
        ("uint8", 0.5, "not verified"),
        ("uint8", 200, "verified"),
    ],
)
def test_a_sample_that_the_new_type_damages_proves_nothing(dtype, value, status):
    step, sample = {"change_dtype": {"inputs": {"x": dtype}}}, np.full((1, 4), value, np.float32)
    run = apply([step], parse(ON_FLOATS("y = Neg(x)")), inputs={"x": sample})
    assert run.verdict.status == status


@pytest.mark.parametrize("step", [{"set_precision": {"dtype": "float32"}}, "lay_out_for_barracuda"])
@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ("y = Floor(w)", "conditional"),
        ("n = Neg(w) c = Equal(n, tenth) y = Cast<to=1>(c)", "conditional"),
        ("y = Sin(w)", "conditional"),
        ("y = Tanh(w)", "verified"),
    ],
)
def test_a_skipped_rounding_to_float16_matters_to_what_is_decided(step, rest, status):
    body = f"h = Cast<to=10>(x) w = Cast<to=1>(h) {rest}"
    model = parse(ON_FLOATS(body), tenth=np.float32(np.float16(0.1)))
    assert apply([step], model).verdict.status == status


@pytest.mark.parametrize(
    ("body", "high", "status"),
    [
        ("d = Sub(x, large) y = Tanh(d)", 10_000, "conditional"),
        ("y = Sin(x)", 10_000, "conditional"),
        ("y = Sin(x)", 7, "verified"),
        ("d = Sub(x, middle) y = Div(d, middle)", 255, "verified"),
    ],
)
def test_float16_is_too_coarse_for_large_numbers_with_small_results(body, high, status):
    model = parse(ON_FLOATS(body), large=np.float32(3000.5), middle=np.float32(127.5))
    assert apply(TO_HALF, model, ranges={"x": (0, high)}).verdict.status == status


def test_a_sample_that_rounding_drowns_proves_nothing():
    sample = {"x": np.float32([[3000.9, 5001, 4001, 7002]])}
    verdict = apply(TO_HALF, parse(ON_FLOATS("y = Sin(x)")), inputs=sample).verdict
    assert verdict.status == "not verified"


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("c = Less(x, one) t = Mul(x, ten) y = Where(c, t, one)", 3.4e38),
        ("c = Less(x, one) a = Mul(x, x) b = Mul(a, a) t = Mul(b, b) y = Where(c, t, one)", 1e5),
        (
            """n = Sub(ten, x) a = Abs(n) c = Greater(a, one) d = Max(a, tiny)
            q = Div(x, d) t = Mul(q, a) y = Where(c, t, one)""",
            10,
        ),
    ],
)
def test_a_side_of_a_where_may_overflow_where_it_is_not_chosen(body, x):
    numbers = {"one": 1, "ten": 10, "tiny": 1.2e-38}
    model = parse(ON_FLOATS(body), **{name: np.float32(n) for name, n in numbers.items()})
    run = apply([{"decompose": {"ops": ["Where"]}}], model)
    assert run.verdict.status == "verified"
    assert runner(run.model())({"x": np.full((1, 4), x, np.float32)})["y"].tolist() == [[1] * 4]


@pytest.mark.parametrize("test", ["IsNaN", "IsInf"])
def test_an_input_that_the_model_tests_is_not_taken_to_be_finite(test):
    model = parse(ON_FLOATS(f"c = {test}(x) y = Where(c, zero, x)"), zero=np.float32(0))
    run = apply([{"decompose": {"ops": [test]}}, {"decompose": {"ops": ["Where"]}}], model)
    assert run.verdict.status == "conditional"
    assert runner(run.model())({"x": np.float32([[np.inf, 1, 2, 3]])})["y"][0, 0] in (0, np.inf)
