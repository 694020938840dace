"""What excuses or limits one value excuses no other."""

import numpy as np
import pytest

from surgery import verify
from surgery.testing import parse

HALVES = "(float16[1,4] x) => (float16[1,4] y, float16[1,4] other)"
WITH_INDEX = "(float[1,5] x) => (float[1,1] y, float[1,1,4] other)"
WITH_COUNT = "(float[1,4] x) => (float[1,4] y, float[n] other)"
FREE = "(float[n] x) => (float[m] y)"
LOOK_UP = "a, b, id, c, d = Split<axis=1>({}) i = Cast<to=7>(id) other = Gather(table, i)"
CONSTANTS = {
    "one16": np.float16(1),
    "floor16": np.float16(-20),
    "zero": np.float32(0),
    "one": np.float32(1),
    "ten": np.float32(10),
    "hundred": np.float32(100),
    "table": (4, 4),
    "row": np.int64([1, 5]),
    "start": np.int64([0]),
    "long": np.int64([8192]),
}
# The interface, what both models compute, and how each goes on.
PAIRS = {
    "an overflow in another output": (
        HALVES,
        "n = Neg(x) e = Exp(n) d = Add(e, one16) other = Div(one16, d)",
        "y = Identity(x)",
        "y = Max(x, floor16)",
    ),
    "a logarithm of 0 in another output": (
        HALVES,
        "a = Abs(x) l = Log(a) other = Max(l, floor16)",
        "y = Sign(x)",
        "y = Div(x, a)",
    ),
    "an index in a middle column": (
        WITH_INDEX,
        LOOK_UP.format("x"),
        "y = Identity(b)",
        "y = Min(b, ten)",
    ),
    "an index behind a Reshape": (
        WITH_INDEX,
        "r = Reshape(x, row) " + LOOK_UP.format("r"),
        "y = Identity(d)",
        "y = Min(d, ten)",
    ),
    "a count that is capped": (
        WITH_COUNT,
        "m = ReduceMax<keepdims=0>(x) t = Min(m, ten) other = Range(zero, t, one)",
        "y = Identity(x)",
        "y = Min(x, hundred)",
    ),
    "a long Slice": (FREE, "", "y = Identity(x)", "y = Slice(x, start, long)"),
    "a test of a large size": (
        FREE,
        "",
        "n = Shape(x) c = Greater(n, long) g = Neg(x) y = Where(c, g, x)",
        "y = Identity(x)",
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_a_fault_is_seen_beside(pair):
    interface, shared, *endings = PAIRS[pair]
    first, second = (parse(f"g {interface} {{ {shared} {end} }}", **CONSTANTS) for end in endings)
    assert verify(first, first).status == "verified"
    assert verify(first, second).status == "differs"


def test_the_noise_of_large_values_does_not_excuse_small_ones():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.3, (16, n)).astype("f2") for name, n in (("w", 8), ("v", 2))}

    def detector(side, scores):
        text = f"""g (float16[1,16] x) => (float16[1,10] y) {{
            a = MatMul(x, w) boxes = Mul(a, side) l = MatMul(x, v) q = Sigmoid(l) {scores}
            y = Concat<axis=1>(boxes, s)
        }}"""
        return parse(text, **weights, side=np.float16(side), sure=np.float16(6))

    wrong = detector(64.06, "c = Greater(l, sure) f = Cast<to=10>(c) s = Sub(q, f)")
    assert verify(detector(64, "s = Identity(q)"), wrong).status == "differs"


def test_an_input_may_be_compared_with_an_empty_constant():
    text = "g (int64[1,0] x) => (bool[1,0] y) { y = Equal(x, none) }"
    model = parse(text, none=np.zeros(0, np.int64))
    assert verify(model, model).status == "verified"
