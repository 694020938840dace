"""A Cast to float16, which Barracuda skips."""

import pytest

from surgery import apply, fix
from surgery.testing import parse


def verdict(rest, kind="float"):
    model = parse(f"g ({kind}[1,6] x) => (y) {{ h = Cast<to=10>(x) {rest} }}")
    return apply(["lay_out_for_barracuda"], model).verdict


@pytest.mark.parametrize(
    ("rest", "failure"),
    [
        ("i = Cast<to=6>(h) y = Cast<to=1>(i)", "whose whole part float16 would change"),
        ("f = Cast<to=1>(h) y = Floor(f)", "that float16 would round"),
    ],
)
def test_a_whole_number_made_of_it_is_a_condition(rest, failure):
    found = verdict(rest)
    assert found.status == "conditional"
    assert any(failure in sentence for sentence in found.conditions)


def test_mere_rounding_is_no_condition():
    assert verdict("f = Cast<to=1>(h) y = Tanh(f)").status == "verified"


def test_small_whole_numbers_are_no_condition():
    assert verdict("f = Cast<to=1>(h) y = Floor(f)", "uint8").status == "verified"


def test_fix_does_not_leave_it_to_the_importer():
    model = parse("g (float[1,6] x) => (y) { h = Cast<to=10>(x) f = Cast<to=1>(h) y = Floor(f) }")
    run = fix(model, "barracuda-3.0")
    assert run.succeeded
    assert run.verdict.status == "conditional"
