from pathlib import Path

from surgery.testing import errors, ops, run_fixed

CASES = Path(__file__).parents[1] / "cases"


def test_a_foldable_unsupported_op_is_folded_away():
    from surgery.testing import parse

    model = parse(
        """g (float[2,2] x) => (float[2,2] y) {
        eye = EyeLike(w)
        y = Add(x, eye)
    }""",
        w=(2, 2),
    )
    assert errors(model, "sentis-2.1") == {"unsupported-op"}
    assert ops(run_fixed(model, "sentis-2.1")) == ["Add"]
