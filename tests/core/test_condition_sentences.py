"""What a user is told of the conditions that rewrites declare."""

from surgery import fix
from surgery.core.values.conditions import NOT_NAN, Condition, sentences, within
from tests.support import FAULTS


def test_ranges_on_the_same_inputs_are_one_sentence_that_counts_the_others():
    assert fix(FAULTS / "hashed_ids.onnx", "barracuda-3.0").verdict.conditions == (
        'node "a" is wrong when "x" holds a value outside -1,676 to 1,676; '
        "6 more limits on values computed from x must hold too",
    )


def test_other_inputs_and_other_failures_keep_their_own_sentences():
    conditions = [
        Condition("a", "x", ("x",), within(0, 9)),
        Condition("b", "w", ("w",), within(0, 5)),
        Condition("c", "x", ("x",), NOT_NAN),
    ]
    assert sentences(conditions) == tuple(each.sentence() for each in conditions)


def test_the_narrowest_range_is_the_one_that_is_spelt_out():
    wide, narrow = (
        Condition("a", "x", ("x",), within(0, 9)),
        Condition("b", "t", ("x",), within(0, 5)),
    )
    assert sentences([wide, narrow])[0].startswith(narrow.sentence())
