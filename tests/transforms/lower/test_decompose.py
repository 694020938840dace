import math

import numpy as np
import pytest
from onnx import helper

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.core.values.bounds import Bounds
from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.decompose import Decompose, decomposition_for
from surgery.transforms.lower.dequantise import Dequantise
from surgery.transforms.tail.split_tail import SplitTail
from tests.emit.hosts import as_tail, emit, start
from tests.support import run_onnx, run_unverified

BASIC_OPS = {"Add", "Max", "Min", "Mul", "Tanh"}
ACTIVATIONS = """Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Softplus
    Softsign ThresholdedRelu"""


def one_node(call, opset=20, **weights):
    return parse(f"g (float[N] x) => (float[N] y) {{ [node] y = {call} }}", opset, **weights)


def decomposed(call, x, op, **weights):
    model = run_unverified(one_node(call, **weights), Decompose((op,)))
    assert op not in ops(model)
    return run_onnx(model, {"x": np.array(x, np.float32)})["y"]


def test_a_rule_gets_a_step_that_chains_to_allowed_ops():
    program = from_proto(one_node("Gelu(x)"))
    before = to_proto(program)
    step = decomposition_for(program, program.graph.nodes[0], BASIC_OPS)
    assert step == Decompose(nodes=("node",), avoid=("Clip", "Erf"))
    assert to_proto(program) == before
    assert set(ops(run_verified(before, step))) == BASIC_OPS


def test_a_rule_gets_nothing_where_no_route_ends_in_allowed_ops():
    program = from_proto(one_node("Gelu(x)"))
    assert decomposition_for(program, program.graph.nodes[0], {"Add", "Mul"}) is None


def test_avoided_ops_that_were_there_stay():
    model = parse("g (float[3] x) => (float[3] y) { t = Erf(x) y = Gelu(t) }", opset=20)
    assert ops(run_verified(model, Decompose(("Gelu",), avoid=("Erf",)))).count("Erf") == 1


def test_erf_is_within_a_millionth_even_near_zero():
    x = np.concatenate([np.linspace(-6, 6, 2000), [1e-6, -1e-20, 1e30, np.inf]]).astype(np.float32)
    expected = [math.erf(value) for value in x]
    np.testing.assert_allclose(decomposed("Erf(x)", x, "Erf"), expected, rtol=1e-6)


def test_erf_never_passes_one():
    x = np.linspace(-6, 6, 20_000)
    assert np.abs(decomposed("Erf(x)", x, "Erf")).max() == 1


def test_round_sends_halves_to_even():
    x = [-2.5, -1.5, -0.5, -0.49999997, 0.49999997, 0.5, 1.4999999, 1.5, 2.5, 8388609, 1e30]
    np.testing.assert_array_equal(decomposed("Round(x)", x, "Round"), np.round(np.float32(x)))


@pytest.mark.parametrize("op", ACTIVATIONS.split())
def test_activations_hold_at_the_extremes_also_on_the_host(op, tmp_path):
    x = np.float32([-np.inf, -1e30, -100, -2, -0.3, 0, 0.3, 1, 2, 100, 1e30, np.inf, np.nan])
    model = one_node(f"{op}(x)")
    expected = run_onnx(model, {"x": x})["y"]
    subject = emit(as_tail(model), tmp_path / "m.onnx")
    with start("python", subject) as host, np.errstate(all="ignore"):
        for result in (decomposed(f"{op}(x)", x, op), host.tail(subject, {"x": x})["y"]):
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


def test_where_keeps_an_infinite_mask_value():
    weights = {"c": np.array([True, False]), "low": np.float32(-np.inf)}
    assert decomposed("Where(c, low, x)", [3, -4], "Where", **weights).tolist() == [-np.inf, -4]


def test_a_decomposed_draw_stays_the_same_draw():
    model = parse("g (float[40] x) => (float[40] y) { p = Sigmoid(x) y = Bernoulli(p) }", opset=15)
    assert "RandomUniformLike" in ops(run_verified(model, Decompose(("Bernoulli",))))


@pytest.mark.parametrize(
    ("equation", "left", "right", "result"),
    [
        ("bhqd,bhkd->bhqk", "N,2,3,4", "N,2,5,4", "N,2,3,5"),
        ("nchw,ocw->noh", "N,2,3,4", "5,2,4", "N,5,3"),
        ("...i,j", "N,2,3", "4", "N,2,3,4"),
        ("bi,bi->b", "N,3", "N,3", "N"),
    ],
)
def test_einsum_with_a_free_batch(equation, left, right, result):
    model = parse(f"""g (float[{left}] a, float[{right}] b) => (float[{result}] y) {{
        y = Einsum<equation="{equation}">(a, b)
    }}""")
    assert "Einsum" not in ops(run_verified(model, Decompose(("Einsum",))))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Decompose(("Sin",)), r'Sin "node": there is no exact form'),
        (Decompose(nodes=("nod",)), r'did you mean "node"'),
    ],
)
def test_refusals(step, message):
    with pytest.raises(SurgeryError, match=message):
        run_unverified(one_node("Sin(x)"), step)


def test_a_misspelt_op_is_refused():
    with pytest.raises(SurgeryError, match='did you mean "HardSwish"'):
        Decompose(("Hardswish",))


def with_tail(call, **weights):
    text = f"g (float[4] x) => (float[4] y) {{ t = Softsign(x) [node] y = {call} }}"
    return parse(text, **weights), SplitTail(at=("t",))


def test_ops_are_replaced_in_the_tail_too():
    model, split = with_tail("Softsign(t)")
    run_verified(model, split, Decompose(("Softsign",)))
    program = from_proto(model)
    for step in (split, Decompose(("Softsign",))):
        Step(step).run(program)
    assert [[node.op for node in half.nodes()] for half in program.halves] == [
        ["Abs", "Add", "Div"]
    ] * 2


def test_an_op_that_has_to_stay_in_the_tail_is_noted():
    model, split = with_tail("Sin(t)")
    program = from_proto(model)
    for step in (split, Decompose(("Sin",))):
        Step(step).run(program)
    assert program.notes[-1].startswith('Sin "node" was left in the tail')


def test_a_tail_is_dequantised_too():
    model, split = with_tail("DequantizeLinear(q, s)", s=np.float32(0.25))
    model.graph.node.insert(1, helper.make_node("QuantizeLinear", ["t", "s"], ["q"]))
    run_verified(model, split, Dequantise())
    program = from_proto(model)
    for step in (split, Dequantise()):
        Step(step).run(program)
    assert not list(program.tail.nodes("QuantizeLinear", "DequantizeLinear"))


def test_softplus_keeps_tiny_results_and_does_not_overflow():
    x = np.float32([-80, -18, -16, -10, -1, 0, 10, 100])
    expected = np.logaddexp(0, x.astype(np.float64))
    np.testing.assert_allclose(decomposed("Softplus(x)", x, "Softplus"), expected, rtol=1e-6)


@pytest.mark.parametrize("divisor", [0.1, 2 * math.pi, -7, 0.25, 1e-6, 3e20])
def test_a_remainder_is_true_to_the_last_bit(divisor):
    rng, d = np.random.default_rng(0), np.float32(divisor)
    multiples = np.float32(rng.integers(1, 9999, 500)) * d
    x = np.float32([*rng.normal(size=2000) * 10 ** rng.uniform(-9, 30, 2000), *multiples])
    np.testing.assert_array_equal(decomposed("Mod<fmod=1>(x, d)", x, "Mod", d=d), np.fmod(x, d))


def test_a_range_shortens_a_remainder():
    program = from_proto(one_node("Mod<fmod=1>(x, d)", d=np.float32(0.1)))
    program.ranges = {"x": Bounds(-100, 100)}
    Step(Decompose(("Mod",))).run(program)
    assert len(list(program.nodes("Floor"))) == 1


def test_a_choice_that_cannot_be_exact_names_its_node_and_input():
    model = parse(
        """g (float[2,3] x) => (float[3,2] y) {
            l = Log(x) t = Transpose(l) c = IsNaN(t) [pick] y = Where(c, zero, t)
        }""",
        zero=np.float32(0),
    )
    program = from_proto(model)
    Step(Decompose(("Where",))).run(program)
    assert [condition.sentence() for condition in program.conditions] == [
        'node "pick" is wrong for values of x at which "t" holds NaN'
    ]


def test_an_op_with_a_subgraph_is_refused():
    model = parse(
        """g (float[4,2] x) => (float[4,2] y) {
            s = SplitToSequence(x)
            t = SequenceMap(s) <body = b (float[1,2] i) => (float[1,2] o) { o = Relu(i) }>
            y = ConcatFromSequence<axis=0>(t)
        }""",
        opset=17,
    )
    with pytest.raises(SurgeryError, match="control flow"):
        run_unverified(model, Decompose(("SequenceMap",)))


def test_stacked_causal_masks_need_no_condition():
    model = parse(
        """g (float[4,4] x) => (float[4,4] y) {
            a = Where(causal, x, low) s = Softmax(a) t = MatMul(s, x) y = Where(causal, t, low)
        }""",
        causal=np.tril(np.ones((4, 4), bool)),
        low=np.float32(-np.inf),
    )
    program = from_proto(model)
    Step(Decompose(("Where",))).run(program)
    assert not program.conditions
