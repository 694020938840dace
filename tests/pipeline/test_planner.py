"""The loop itself, on rules that the tests define."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest

from surgery.checker import RULES, Diagnostic, Finding, Fix, Target, rule
from surgery.checker.remedies import first_of
from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Variable
from surgery.pipeline.planning.planner import plan
from surgery.readers.source import Source
from surgery.rewrite import Builder
from surgery.rewrite.known import size_of
from surgery.testing import errors, ops, parse, run_fixed
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.tail.split_tail import SplitTail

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

    def run(model=CHAIN, host_code=True, warn="", **fixes):
        @rule("banned")
        def banned(program, target):
            for node in program.nodes(*fixes):
                severity = "warning" if node.op == warn else "error"
                yield Finding(node, "is banned", fixes[node.op]((node.name,)), severity=severity)

        onnx.save(model, tmp_path / "chain.onnx")
        target = replace(Target("mine"), rules={"banned": {}}, host_code=host_code)
        return plan(Source.open(tmp_path / "chain.onnx"), target)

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


@dataclass(frozen=True)
class Remake:
    """Puts a new node of this op in the place of each."""

    op: str
    nodes: tuple[str, ...]

    def apply(self, program):
        for node in program.nodes():
            if node.name in self.nodes:
                node.op, node.name = self.op, f"{node.name}/{self.op}"


@dataclass(frozen=True)
class Heavy:
    """Replaces each node by one that reads so many weights."""

    size: int
    nodes: tuple[str, ...]

    def apply(self, program):
        for node in list(program.nodes()):
            if node.name in self.nodes:
                b = Builder(program, node.name)
                total = b.op("ReduceSum", b.constant(np.ones(self.size, np.float32)))
                node.op, node.inputs = "Mul", [node.inputs[0], total]


def test_a_fix_whose_result_has_the_same_fault_runs_once_and_is_left_out(planned):
    asked = []
    result = planned(Abs=lambda nodes: asked.append(nodes) or Remake("Abs", nodes))
    assert set(asked) == {("b",), ("b/Abs",)}
    assert steps(result) == []
    assert [(left.node, left.fix) for left in result.remaining] == [("b", None)]
    assert "same fault" in result.remaining[0].help


def test_a_fix_that_keeps_remaking_another_node_runs_once(planned):
    names = []

    def remake_the_first(_):
        names.append(f"{names[-1]}/Neg" if names else "a")
        return Remake("Neg", (names[-1],))

    assert steps(planned(Abs=remake_the_first)) == []
    assert len(names) < 5


def test_fixes_that_undo_each_other_under_new_names_stop(planned):
    result = planned(Abs=lambda n: Remake("Cos", n), Cos=lambda n: Remake("Abs", n))
    assert len(result.steps) <= 4


@pytest.mark.parametrize("sizes", [(9000, 3000, 6000), (3000, 9000), (9000, 6000, 3000)])
def test_the_cheapest_fix_is_taken(planned, sizes):
    result = planned(Abs=lambda n: first_of(*(Fix(Heavy(size, n)) for size in sizes)))
    assert steps(result) == [Heavy(3000, ("b",))]


def test_a_costly_fix_is_still_preferred_to_a_change_of_interface(planned):
    other = Fix(Swap("Cos", ("b",)), safety="interface")
    result = planned(Abs=lambda n: Fix(Heavy(9000, n), otherwise=other))
    assert steps(result) == [Heavy(9000, ("b",))]


def test_an_optional_fix_that_is_refused_is_not_offered(planned):
    result = planned(Abs=lambda n: Fix(Swap("refuse", n), optional=True))
    assert (result.offered, result.remaining[0].fix) == ([], None)


def test_an_optional_fix_comes_with_the_repairs_that_it_needs(planned):
    result = planned(
        Abs=lambda n: Fix(Swap("Cos", n), optional=True), Cos=lambda n: Swap("Tan", n), warn="Abs"
    )
    (offer,) = result.offered
    assert offer.fix.steps == (Swap("Cos", ("b",)), Swap("Tan", ("b",)))


def test_an_optional_fix_that_leaves_a_new_error_is_not_offered(planned):
    result = planned(
        Abs=lambda n: Fix(Swap("Cos", n), optional=True), Cos=lambda _: None, warn="Abs"
    )
    assert result.offered == []


def test_a_finding_shows_the_fix_that_it_really_gets(planned):
    def fixes(nodes):
        return Fix(Swap("refuse", nodes), otherwise=Fix(Decompose(nodes=nodes)))

    found = Diagnostic("banned", "error", "b", 'Abs "b" is banned', fixes(("b",)))
    (shown,) = planned(Abs=fixes).as_carried_out([found])
    assert shown.fix.steps == (Decompose(nodes=("b",)),)


@pytest.mark.parametrize(
    ("body", "host_code", "refusal"),
    [
        ("n = Neg(x) a = Abs(n) y = Conv(a, w)", True, "is a trained layer"),
        ("n = Neg(x) a = Abs(n) y = Det(a)", True, "host code cannot compute Det"),
        ("n = Neg(x) y = Abs(n)", False, "cannot run a tail"),
    ],
)
def test_the_guards_on_a_tail_hold_in_any_phase(planned, body, host_code, refusal):
    model = parse(f"g (float[1,1,2,2] x) => (y) {{ {body} }}", w=(1, 1, 1, 1))
    result = planned(model, host_code, Abs=lambda n: SplitTail(nodes=n))
    assert steps(result) == []
    assert refusal in result.remaining[0].help
