"""A condition is read from the front half of a split model, with nothing asked of its tail."""

from surgery import apply
from surgery.testing import parse


def test_an_overflow_in_front_of_a_tail_is_the_declared_one():
    model = parse(
        """g (int32[1,3] a, int32[1,3] b, bool c) => (float[1,3] y) {
            wide_a = Cast<to=7>(a)
            wide_b = Cast<to=7>(b)
            [gap] gap = Sub(wide_a, wide_b)
            cut = Cast<to=1>(gap)
            [last] y = If(c) <
                then_branch = g1 () => (float[1,3] t) { t = Neg(cut) },
                else_branch = g2 () => (float[1,3] e) { e = Abs(cut) }
            >
        }"""
    )
    steps = [{"split_tail": {"nodes": ["last"]}}, {"compute_as": {"nodes": ["gap"]}}]
    assert apply(steps, model).verdict.status == "conditional"
