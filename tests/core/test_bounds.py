"""Bounds hold for every value that onnxruntime computes, and are sharp enough to be of use."""

import math

import numpy as np
import pytest
from onnx import ValueInfoProto

from surgery.core.files.load import from_proto
from surgery.core.values.bounds import Bounds
from surgery.testing import parse
from tests.support import run_onnx

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish Hardmax LeakyRelu Log LogSoftmax Mish Neg Reciprocal Relu Round Selu
    Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Transpose Trilu"""
BINARY = "Add Sub Mul Div Max Min Pow PRelu MatMul Gemm Mean Sum Mod<fmod=1>"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
# Each takes and gives float[4,4]. `a` and `b` are earlier results, and `t` is a name of its own.
PIECES = [
    *(f"{{y}} = {op}({{a}})" for op in UNARY.split()),
    *(f"{{y}} = {op}({{a}}, {{b}})" for op in BINARY.split() * 2),
    *(f"{{y}} = {op}({{a}}, {{c}})" for op in ("Add", "Mul", "Div", "Pow", "Max", "Min") * 2),
    *(f"{{t}} = Reduce{op}({{a}}, last) {{y}} = Expand({{t}}, dims)" for op in REDUCTIONS.split()),
    *(f"{{t}} = Cast<to={to}>({{a}}) {{y}} = Cast<to=1>({{t}})" for to in (2, 3, 6, 7, 9, 10)),
    *(
        f"{{t}}a = Cast<to={to}>({{a}}) {{t}}b = Cast<to={to}>({{b}}) {{t}} = {op}({{t}}a, {{t}}b)"
        " {y} = Cast<to=1>({t})"
        for to in (6, 7, 10)
        for op in ("Add", "Mul", "Max")
    ),
    *(
        f"{{t}}a = Cast<to=7>({{a}}) {{t}} = {op}({{t}}a, three) {{y}} = Cast<to=1>({{t}})"
        for op in ("Div", "Mod", "Mod<fmod=1>")
    ),
    *(f"{{t}} = Where({mask}, {{a}}, c9) {{y}} = Softmax({{t}})" for mask in ("causal", "strict")),
    "{y} = Mul({a}, {a})",
    "{y} = Sum({a}, {b}, {a})",
    "{y} = Clip({a}, c0, c1)",
    "{y} = CumSum({a}, one)",
    "{y} = LayerNormalization({a}, gain)",
    "{t} = Less({a}, {b}) {y} = Where({t}, {a}, {c})",
    "{t} = IsNaN({a}) {y} = Where({t}, {c}, {a})",
    "{t} = ReduceMax({a}, last) {y} = Sub({a}, {t})",
    "{t}v, {t} = TopK({a}, four) {y} = Cast<to=1>({t})",
    "{t} = ArgMax({a}) {t}f = Cast<to=1>({t}) {y} = Expand({t}f, dims)",
    "{t} = NonZero({a}) {t}f = Cast<to=1>({t}) {t}m = ReduceMax({t}f) {y} = Expand({t}m, dims)",
]
NUMBERS = [0, 1, -1, 0.5, 2, 3, -2, 1e-5, 300, -np.inf]
RANGES = [(-math.inf, math.inf), (0, 1), (-1, 1), (0, 255), (0.001, 5), (-200, -1), (1, 1)]
CONSTANTS = {f"c{index}": np.float32(number) for index, number in enumerate(NUMBERS)} | {
    "last": np.array([1]),
    "dims": np.array([4, 4]),
    "four": np.array([4]),
    "one": np.array(1),
    "three": np.array(3),
    "causal": np.tril(np.ones((4, 4), bool)),
    "strict": np.tril(np.ones((4, 4), bool), -1),
    "gain": np.ones(4, np.float32),
}


def random_model(rng):
    lines, names = [], ["x0", "x1", "x2"]
    for index in range(60):
        a, b = rng.choice(names[: rng.integers(3, len(names) + 1)], 2)
        fill = {"a": a, "b": b, "c": f"c{rng.integers(len(NUMBERS))}", "t": f"t{index}"}
        lines.append(rng.choice(PIECES).format(y=f"y{index}", **fill))
        names.append(f"y{index}")
    ports = "(float[4,4] x0, float[4,4] x1, float[4,4] x2) => (float[4,4] y59)"
    model = parse(f"g {ports} {{ {' '.join(lines)} }}", 20, **CONSTANTS)
    return model, {name: RANGES[rng.integers(len(RANGES))] for name in names[:3]}


def draws(rng, low, high):
    ends = np.clip([low, high, 0], max(low, -3000), min(high, 3000))
    for values in (*(np.full(16, end) for end in ends), rng.choice(ends, 16)):
        yield values.reshape(4, 4).astype(np.float32)
    for size in (1e-30, 1e-3, 1, 30, 3000):
        yield np.clip(rng.normal(0, size, (4, 4)), low, high).astype(np.float32)


@pytest.mark.parametrize("seed", range(30))
def test_every_computed_value_is_within_its_bounds(seed):
    rng = np.random.default_rng(seed)
    model, ranges = random_model(rng)
    program = from_proto(model)
    program.ranges = {name: Bounds(*ends) for name, ends in ranges.items()}
    tensors = [tensor for node in program.nodes() for tensor in node.outputs]
    model.graph.output.extend(ValueInfoProto(name=t.name) for t in tensors if t.name != "y59")
    for inputs in zip(*(draws(rng, *ends) for ends in ranges.values()), strict=True):
        found = run_onnx(model, dict(zip(ranges, inputs, strict=True)))
        for tensor in tensors:
            bounds, values = program.bounds_of(tensor), found[tensor.name]
            numbers = values[~np.isnan(values)].tolist()
            where = (str(tensor.producer), bounds, values)
            assert all(map(bounds.allows, numbers)), where
            assert bounds.may_be_nan or len(numbers) == values.size, where
            assert not bounds.whole or np.array_equal(numbers, np.trunc(numbers)), where
            if any(1e12 < abs(number) < math.inf for number in numbers) and bounds.finite:
                break  # products of such numbers overflow, which bounds leave aside


def bounds(body, ports="float[N,4] x", **ranges):
    program = from_proto(parse(f"g ({ports}) => (y) {{ {body} }}", 20, **CONSTANTS))
    program.ranges = {name: Bounds(*ends) for name, ends in ranges.items()}
    return program.bounds_of(program.graph.outputs[0])


@pytest.mark.parametrize(
    "body",
    [
        "s = Pow(x, c4) v = ReduceMean(s, last) e = Add(v, c7) r = Sqrt(e) y = Div(x, r)",
        "s = Mul(x, x) v = ReduceSum(s) e = Max(v, c7) y = Log(e)",
        "m = ReduceMax(x, last) d = Sub(x, m) y = Exp(d)",
        "n = ReduceL2(x, last) m = Clip(n, c7) y = Div(x, m)",
        "m = Add(x, c9) y = Sigmoid(m)",
        "m = Where(causal, x, c9) y = Softmax(m)",
        "m = Add(x, c9) s = Softmax(m) n = IsNaN(s) y = Where(n, c0, s)",
    ],
)
def test_what_models_do_to_stay_finite_is_seen(body):
    assert bounds(body).finite


@pytest.mark.parametrize(
    "body",
    [
        "y = Exp(x)",
        "n = ReduceL2(x, last) y = Div(x, n)",
        "s = Softmax(x) y = Log(s)",
        "m = Add(x, c9) y = Softmax(m)",
        "m = Where(strict, x, c9) y = Softmax(m)",
        "y = Cast<to=10>(x)",
    ],
)
def test_what_may_not_be_finite(body):
    assert not bounds(body).finite


def test_a_range_carries_through():
    assert bounds("y = Exp(x)", x=(-5, 5)).within(0.006, 149)


def test_an_infinite_mask_is_no_nan():
    found = bounds("c = Less(x, c0) y = Where(c, c9, x)")
    assert (found.finite, found.may_be_nan) == (False, False)


def test_indices_are_bounded_by_their_axis():
    assert bounds("y = ArgMax<axis=1>(x)") == Bounds(0, 3, whole=True)
    assert bounds("v, y = TopK(x, last)") == Bounds(0, 3, whole=True)
    assert bounds("y = NonZero(x)", "float[9,4] x") == Bounds(0, 8, whole=True)


def test_a_cast_that_wraps_may_give_anything_of_its_type():
    assert bounds("y = Cast<to=3>(x)", x=(0, 200)) == Bounds(-128, 127, whole=True)
    assert bounds("y = Cast<to=3>(x)", x=(0, 100)) == Bounds(0, 100, whole=True)


def test_what_a_loop_carries_may_be_anything():
    body = """y = Loop(three, , x) <body = b (int64 i, bool go, float[4] v)
        => (bool on, float[4] w) { on = Identity(go) w = Log(v) }>"""
    program = from_proto(parse(f"g (float[4] x) => (float[4] y) {{ {body} }}", **CONSTANTS))
    assert program.bounds_of(next(program.nodes("Log")).inputs[0]).may_be_nan
