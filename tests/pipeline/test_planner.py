"""The loop itself, on rules that the tests define."""

from dataclasses import dataclass, replace

import onnx
import pytest

from surgery.checker import RULES, Finding, Fix, Target, rule
from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Variable
from surgery.pipeline.planner import plan
from surgery.readers.source import Source
from surgery.rewrite.known import size_of
from surgery.testing import errors, ops, parse, run_fixed
from surgery.transforms.lower.decompose import Decompose

CHAIN = parse("g (float[2] x) => (float[2] y) { a = Neg(x) b = Abs(a) y = Neg(b) }")


@dataclass(frozen=True)
class Swap:
    op: str
    nodes: tuple[str, ...]

    def apply(self, program):
        if self.op == "refuse" or (self.op == "Sin" and "y" in self.nodes):
            raise SurgeryError("not this one", "ask again")
        for node in program.nodes():
            node.op = self.op if node.name in self.nodes else node.op


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Plans for a target that objects to some ops, each with a function that gives its fix."""
    RULES.all()
    monkeypatch.setattr(RULES, "_entries", dict(RULES._entries))

    def run(**fixes):
        @rule("banned")
        def banned(program, target):
            for node in program.nodes(*fixes):
                yield Finding(node, "is banned", fixes[node.op]((node.name,)))

        onnx.save(CHAIN, tmp_path / "chain.onnx")
        return plan(
            Source.open(tmp_path / "chain.onnx"), replace(Target("mine"), rules={"banned": {}})
        )

    return run


def steps(planned):
    return [step.transform for step in planned.steps]


def test_like_fixes_become_one_step(planned):
    assert steps(planned(Neg=lambda nodes: Swap("Cos", nodes))) == [Swap("Cos", ("a", "y"))]


def test_a_refused_fix_gives_way_to_the_next(planned):
    result = planned(Abs=lambda n: Fix(Swap("refuse", n), otherwise=Fix(Decompose(nodes=n))))
    assert (steps(result), result.remaining) == ([Decompose(nodes=("b",))], [])


def test_one_refused_node_does_not_hold_up_the_others(planned):
    result = planned(Neg=lambda nodes: Swap("Sin", nodes))
    assert steps(result) == [Swap("Sin", ("a",))]
    ((node, fix, help),) = [(left.node, left.fix, left.help) for left in result.remaining]
    assert (node, fix, help) == ("y", None, "Swap: not this one; ask again")


def test_fixes_that_undo_each_other_stop(planned):
    result = planned(Abs=lambda n: Swap("Cos", n), Cos=lambda n: Swap("Abs", n))
    assert len(result.steps) <= 4
    assert [left.node for left in result.remaining] == ["b"]


def test_a_fix_that_does_not_help_is_left_out(planned):
    assert steps(planned(Abs=lambda _: Swap("Cos", ("a",)))) == []


def test_a_rule_that_lacks_a_size_says_that_it_cannot_decide(planned):
    (left,) = planned(Abs=lambda _: size_of(Variable("t"), 0)).remaining
    assert (left.severity, left.fix) == ("warning", None)
    assert "cannot be decided" in left.message


def test_folding_is_preferred_to_rewriting():
    model = parse("g (float[2,2] x) => (float[2,2] y) { e = EyeLike(w) y = Add(x, e) }", w=(2, 2))
    assert errors(model, "sentis-2.1") == {"unsupported-op"}
    assert ops(run_fixed(model, "sentis-2.1")) == ["Add"]


def test_a_last_node_moves_to_the_host_but_the_body_never_does():
    text = "g (float[1,1,2,2] x) => (float[{}] y) {{ {} }}"
    body = "c = Conv(x, w) y, places = TopK(c, k)"
    last = parse(text.format("1,1,2,2", body), w=(1, 1, 1, 1), k=[2])
    assert ops(run_fixed(last, "tflite-micro")) == ["Conv"]
    first = parse(text.format("1,1,2,2", "d = Det(x) m = Mul(x, d) y = Conv(m, w)"), w=(1, 1, 1, 1))
    with pytest.raises(AssertionError, match="export the model without Det"):
        run_fixed(first, "sentis-2.4")
