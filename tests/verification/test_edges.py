"""Pairs of models that agree on ordinary inputs, and pairs that agree but for rounding."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery import SurgeryError, apply, plugin, verify
from surgery.core.files.load import from_proto
from surgery.core.values.conditions import FINITE
from surgery.testing import parse
from surgery.verification.roles import limits_of
from tests.support import run_onnx

F = np.float32
REAL = "g (float[1,4] x) => (float[1,4] y)"
FREE = "g (float[n,4] x, float[m,4] z) => (float[?,4] y)"
WHOLE = "g (int64[4] x) => (int64[4] y)"
CONSTANTS = {
    "zero": F(0),
    "one": F(1),
    "k": F(0.3),
    "small": F(1e-5),
    "far": F(123456),
    "tenth": F(0.1),
    "start": np.int64([0]),
    "end": np.int64([150]),
    "wide": np.int64([1, 4]),
    "w": (4, 4),
    "table": (300, 4),
    "mask": F([0, 0, 0, -1e9]),
    "ids": np.int64(299),
}


def model(signature, nodes):
    return parse(f"{signature} {{ {nodes} }}", 17, **CONSTANTS)


def branching(then, threshold="far"):
    return f"""h = MatMul(x, w) t = Tanh(h) s = ReduceSum<keepdims=0>(t) c = Greater(s, {threshold})
    y = If(c) <then_branch = a () => (float[1,4] p) {{ {then} }},
               else_branch = b () => (float[1,4] q) {{ q = Neg(x) }}>"""


INDEX_COLUMN = """s = Constant<value_ints=[1, 3]>() first, rest = Split<axis=1>(x, s)
    i = Cast<to=7>(first) e = Gather(w, i)"""
FAULTS = {
    "at zero": (REAL, "s = Sign(x) y = Abs(s)", "s = Mul(x, zero) y = Add(s, one)"),
    "at a threshold": (
        REAL,
        "c = Less(x, k) y = Cast<to=1>(c)",
        "c = LessOrEqual(x, k) y = Cast<to=1>(c)",
    ),
    "at a computed tie": (
        "g (float[1,4] x) => (int64[1,1] y)",
        "t = Sigmoid(x) y = ArgMax<axis=1>(t)",
        "t = Sigmoid(x) y = ArgMax<axis=1, select_last_index=1>(t)",
    ),
    "past a far bound": (REAL, "y = Mul(x, tenth)", "s = Mul(x, tenth) y = Min(s, far)"),
    "past a bound behind a layer": (REAL, "y = MatMul(x, w)", "s = MatMul(x, w) y = Min(s, far)"),
    "between two thresholds behind a layer": (
        REAL,
        "h = MatMul(x, w) t = Constant<value_float=30.0>() c = Less(h, t) y = Cast<to=1>(c)",
        "h = MatMul(x, w) t = Constant<value_float=30.1>() c = Less(h, t) y = Cast<to=1>(c)",
    ),
    "at one input's threshold": (
        "g (float[1,4] x, float[1,4] z) => (float[1,4] y)",
        "c = Less(z, far) f = Cast<to=1>(c) y = Add(x, f)",
        "c = LessOrEqual(z, far) f = Cast<to=1>(c) y = Add(x, f)",
    ),
    "at zero, in an output that is usually huge": (
        REAL,
        "y = Mul(x, far)",
        "s = Mul(x, far) y = Add(s, tenth)",
    ),
    "past a bound in a branch": (
        REAL,
        branching("p = Abs(x)"),
        branching("a = Abs(x) p = Min(a, far)"),
    ),
    "where an input equals what it is compared with": (
        "g (float[1,4] x, float[1,4] z) => (bool[1,4] y)",
        "h = Add(x, k) t = Tanh(h) y = Less(t, z)",
        "h = Add(x, k) t = Tanh(h) y = LessOrEqual(t, z)",
    ),
    "in the last entry of a window": (
        FREE,
        "s = Slice(x, start, end, start) y = ReduceMax<axes=[0]>(s)",
        "e = Constant<value_ints=[149]>() s = Slice(x, start, e, start) y = ReduceMax<axes=[0]>(s)",
    ),
    "at a zero beside a huge value": (
        REAL,
        "z = Mul(x, zero) y = Add(z, mask)",
        "y = Add(x, mask)",
    ),
    "in a mask of infinities": (
        REAL,
        "c = Greater(x, far) m = Constant<value_float=-inf>() y = Where(c, m, x)",
        "c = Greater(x, far) y = Where(c, zero, x)",
    ),
    "beside a column of indices": (
        "g (float[1,4] x) => (float[1,3] y, float[1,1,4] e)",
        f"{INDEX_COLUMN} y = Identity(rest)",
        f"{INDEX_COLUMN} t = Constant<value_float=10.0>() y = Min(rest, t)",
    ),
    "for tiny values": (REAL, "y = Sign(x)", "a = Abs(x) d = Max(a, small) y = Div(x, d)"),
    "for halves": (
        REAL,
        "y = Round(x)",
        "h = Constant<value_float=0.5>() s = Add(x, h) y = Floor(s)",
    ),
    "beside a huge value": (REAL, "y = Add(x, mask)", "n = Neg(x) y = Add(n, mask)"),
    "whatever the name": (
        "g (float[1,4] masked_image) => (float[1,4] y)",
        "y = Relu(masked_image)",
        "y = Mul(masked_image, masked_image)",
    ),
    "for large integers": (WHOLE, "y = Identity(x)", "f = Cast<to=1>(x) y = Cast<to=7>(f)"),
    "for negative indices": (
        "g (int64[4] x) => (float[4,4] y)",
        "y = Gather(table, x)",
        "a = Abs(x) b = Min(a, ids) y = Gather(table, b)",
    ),
    "past a slice's end": (FREE, "y = Slice(x, start, end, start)", "y = Identity(x)"),
    "at unequal sizes": (FREE, "s = Shape(z) y = ConstantOfShape(s)", "y = Mul(x, zero)"),
    "in a branch that no input takes": (REAL, branching("p = Abs(x)"), branching("p = Relu(x)")),
}
ROUNDING = {
    "cancelling sums": (
        "g (float[2,3] x) => (float[2,3] y)",
        "s = Constant<value_floats=[1.0, 1.0, 1.0]>() y = LayerNormalization(x, s)",
        """third = Constant<value_float=0.33333334>() axis = Constant<value_ints=[1]>()
        t = Mul(x, third) m = ReduceSum(t, axis) d = Sub(x, m) q = Mul(d, d)
        v = ReduceMean<axes=[1]>(q) e = Add(v, small) r = Sqrt(e) y = Div(d, r)""",
    ),
    "a steep function": (
        REAL,
        "s = Mul(x, tenth) y = Sin(s)",
        "t = Constant<value_float=10.0>() s = Div(x, t) y = Sin(s)",
    ),
    "overflow": (REAL, "y = Exp(x)", "m = Constant<value_float=88.722>() c = Min(x, m) y = Exp(c)"),
    "a forced branch": (REAL, branching("p = Abs(x)"), branching("n = Neg(x) p = Max(x, n)")),
}


@pytest.mark.parametrize(("signature", "one", "other"), FAULTS.values(), ids=FAULTS)
def test_a_difference_at_an_edge_is_found(signature, one, other):
    assert verify(model(signature, one), model(signature, other)).status == "differs"
    assert verify(model(signature, one), model(signature, one)).status == "verified"


@pytest.mark.parametrize(("signature", "one", "other"), ROUNDING.values(), ids=ROUNDING)
def test_what_rounding_decides_is_not_asked(signature, one, other):
    verdict = verify(model(signature, one), model(signature, other))
    assert (verdict.status, verdict.reason) == ("verified", "")


def test_a_branch_that_cannot_be_run_is_not_verified():
    broken = model(
        REAL,
        branching("i = Cast<to=7>(s) j = Add(i, ids) m = Mul(j, j) p = Gather(w, m)"),
    )
    verdict = verify(broken, broken)
    assert (verdict.status, "then_branch" in verdict.reason) == ("not verified", True)


def test_a_branch_that_is_gone_is_not_verified():
    assert (
        verify(model(REAL, branching("p = Abs(x)")), model(REAL, "y = Neg(x)")).status
        == "not verified"
    )


def test_an_output_that_is_all_rounding_proves_nothing():
    noise = "h = MatMul(x, w) a = Mul(h, far) b = Mul(a, far) y = {}(b)"
    verdict = verify(model(REAL, noise.format("Sin")), model(REAL, noise.format("Cos")))
    assert verdict.status != "verified"


def test_sizes_that_must_agree_are_worked_out():
    cached = parse("""g (float[1,new] x, float[1,past] cache, float[1,total] mask)
            => (float[1,?] y) {
        all = Concat<axis=1>(cache, x)
        y = Mul(all, mask)
    }""")
    verdict = verify(cached, cached)
    sizes = {tuple(v.shape[1] for v in case[0].values()) for case in verdict.edge_cases}
    assert (verdict.status, verdict.notes) == ("verified", ())
    assert any(1 < new != past > 1 and total == new + past for new, past, total in sizes)


def test_float16_is_judged_in_float16():
    """onnxruntime alone computes this pair alike."""
    text = "g (float16[4] x) => (float16[4] y) {{ {} }}"
    one = parse(text.format("y = Abs(x)"))
    other = parse(text.format("a = Mul(x, x) y = Sqrt(a)"))
    feeds = {"x": np.float16([1, 2, 300, 3000])}
    np.testing.assert_array_equal(run_onnx(one, feeds)["y"], run_onnx(other, feeds)["y"])
    assert verify(one, other, ranges={"x": (200, 3000)}).status == "differs"
    assert verify(one, other, ranges={"x": (1, 200)}).status == "verified"


def test_a_flipped_step_counts_by_its_effect_and_is_printed():
    text = """g (float[64,64] x) => (float[64,4] y) {
        p = Mul(x, gain) q = QuantizeLinear(p, step, origin) d = DequantizeLinear(q, step, origin)
        y = MatMul(d, w)
    }"""
    constants = {"step": F(0.01), "origin": np.int8(0), "w": (64, 4)}
    one, other = (parse(text, gain=F(gain), **constants) for gain in (0.3, 0.300003))
    verdict = verify(one, other)
    assert verdict.status == "verified"
    assert 1e-4 < verdict.outputs["y"].error <= verdict.outputs["y"].tolerance < 0.25
    assert verify(one, parse(text, gain=F(0.31), **constants)).status == "differs"


class MaskedChoice(plugin.NodeRewrite):
    """A Where as a product, which is wrong where the other side is not finite."""

    ops = ("Where",)
    declares = True

    def rewrite(self, node, build):
        condition, chosen, _ = node.inputs
        if self.declares:
            build.assume(chosen, FINITE)
        return build.op("Mul", chosen, build.cast(condition, F))


class Undeclared(MaskedChoice):
    declares = False


class Misdeclared(MaskedChoice):
    def rewrite(self, node, build):
        return build.op("Min", super().rewrite(node, build), 5)


GUARDED = model(REAL, "a = Abs(x) l = Log(a) c = Greater(a, zero) y = Where(c, l, zero)")


def test_a_declared_difference_is_conditional_and_no_other():
    run = apply([MaskedChoice()], GUARDED)
    sentence = 'node "y" is wrong for values of x at which "l" holds NaN or an infinity'
    assert (run.succeeded, run.verdict.status, run.verdict.conditions) == (
        True,
        "conditional",
        (sentence,),
    )
    assert json.loads(run.contents()["model.manifest.json"])["conditions"] == [sentence]
    assert not apply([MaskedChoice()], GUARDED, require_verified=True).succeeded
    assert apply([Undeclared()], GUARDED).verdict.status == "differs"
    assert apply([Misdeclared()], GUARDED).verdict.status == "differs"


def test_a_sample_that_breaks_a_condition_differs():
    verdict = apply([MaskedChoice()], GUARDED, inputs={"x": F([[1, 0, 2, 3]])}).verdict
    assert (verdict.status, "holds NaN or an infinity" in verdict.reason) == ("differs", True)


@pytest.mark.parametrize(
    "before",
    [
        [],
        [{"rename": {"inputs": {"x": "renamed"}}}],
        [{"change_dtype": {"inputs": {"x": "float64"}}}],
    ],
)
def test_a_range_rules_a_condition_out_through_changes_of_interface(before):
    run = apply([*before, MaskedChoice()], GUARDED, ranges={"x": (1, 255)})
    assert (run.verdict.status, run.verdict.conditions) == ("verified", ())
    fed = [next(iter(case[0].values())) for case in (*run.verdict.cases, *run.verdict.edge_cases)]
    assert (np.min(fed), np.max(fed)) == (1, 255)


def test_a_range_is_kept_in_the_recipe_and_the_manifest(surgery):
    onnx.save(GUARDED, "m.onnx")
    assert (
        surgery("fix", "m.onnx", "-t", "barracuda-1.0", "--range", "x=1:", "-o", "out").status == 0
    )
    assert surgery("apply", "out/m.recipe.yaml", "m.onnx", "-o", "again").status == 0
    for folder in ("out", "again"):
        manifest = Path(folder, "m.manifest.json")
        assert json.loads(manifest.read_text())["ranges"] == {"x": [1, None]}
        assert surgery("verify", "m.onnx", manifest, "--require-verified").status == 0


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"z": "0:1"}, 'no input "z"'),
        ({"x": "3"}, "lowest and its highest"),
        ({"x": "2:1"}, "no value lies"),
        ({"x": "a:b"}, "expected a number"),
        ({"x": "5:6"}, "outside its range"),
    ],
)
def test_a_bad_range_is_refused(ranges, message):
    with pytest.raises(SurgeryError, match=message):
        apply([], GUARDED, ranges=ranges, inputs={"x": F([[1, 2, 3, 4]])})


def test_a_sample_may_hold_more_examples_than_the_batch():
    rows = F([[1, 2, 3, 4], [5, 6, 7, 8], [1, 77, 1, 1]])
    odd = model(
        REAL,
        "o = Constant<value_float=5929.0>() q = Mul(x, x) d = Sub(q, o) s = Sign(d) y = Abs(s)",
    )
    even = model(REAL, "s = Mul(x, zero) y = Add(s, one)")
    assert verify(odd, even, inputs={"x": rows[:2]}).status == "verified"
    assert "example 3" in verify(odd, even, inputs={"x": rows}).reason


def test_an_output_in_a_narrower_type_has_to_fit():
    steps, scaled = [{"change_dtype": {"outputs": {"y": "int32"}}}], model(WHOLE, "y = Mul(x, ids)")
    assert apply(steps, scaled).verdict.status == "conditional"
    assert apply(steps, scaled, ranges={"x": (0, 1000)}).verdict.status == "verified"


def test_a_widened_input_keeps_its_range():
    bytes_in = parse("g (uint8[4] x) => (float[4] y) { y = Cast<to=1>(x) }")
    cases = apply([{"change_dtype": {"inputs": {"x": "int32"}}}], bytes_in).verdict.edge_cases
    fed = np.array([case[0]["x"] for case in cases])
    assert (fed.min(), fed.max()) == (0, 255)


def test_nodes_that_did_not_change_get_no_allowance():
    text = "s = Sigmoid(x) e = Constant<value_float={}>() a = Add(s, e) y = Log(a)"
    assert (
        verify(model(REAL, text.format(1e-14)), model(REAL, text.format(1e-12))).status == "differs"
    )


def test_an_original_that_overflows_float16_inside_is_not_followed():
    half = parse(
        "g (float16[4] x) => (float16[4] y) { q = Mul(x, x) s = ReduceSum(q) y = Div(x, s) }"
    )
    assert apply([{"set_precision": {"dtype": "float32"}}], half).verdict.status == "verified"


def test_the_noise_of_boxes_does_not_excuse_the_scores_beside_them():
    text = """g (float16[1,16] x) => (float16[1,10] y) {
        a = MatMul(x, w) s = Sigmoid(a) boxes = Mul(s, side)
        l = MatMul(x, head) scores = Sigmoid(l) y = Concat<axis=1>(boxes, scores)
    }"""
    rng = np.random.default_rng(0)
    w, *heads = (rng.normal(0, 0.3, (16, n)).astype(np.float16) for n in (8, 2, 2))
    one = parse(text, w=w, head=heads[0], side=np.float16(640))
    other = parse(text, w=w, head=heads[1], side=np.float16(640.5))
    assert verify(one, other).status == "differs"


def test_a_range_that_a_new_type_cannot_hold_is_not_carried():
    steps = [{"change_dtype": {"inputs": {"x": "uint8"}}}]
    cases = apply(steps, model(REAL, "y = Neg(x)"), ranges={"x": (0, 256)}).verdict.edge_cases
    assert max(case[0]["x"].max() for case in cases) == 255


def test_a_lost_branch_that_free_sizes_choose_is_not_verified():
    signature = "g (float[n] x) => (float[n] y)"
    sized = model(
        signature,
        """n = Size(x) t = Constant<value_int=500000>() c = Greater(n, t)
        y = If(c) <then_branch = a () => (float[n] p) { p = Neg(x) },
                   else_branch = b () => (float[n] q) { q = Identity(x) }>""",
    )
    assert verify(sized, model(signature, "y = Identity(x)")).status == "not verified"
    assert (
        apply([{"fix_shapes": {"dims": {"n": 3}}}, "simplify"], sized).verdict.status == "verified"
    )


def test_a_sample_that_a_new_type_damages_is_not_verified():
    steps, ids = [{"change_dtype": {"inputs": {"x": "float32"}}}], np.int64([1, 2, 3, 123456789])
    verdict = apply(steps, model(WHOLE, "y = Mod(x, ids)"), inputs={"x": ids}).verdict
    assert (verdict.status, "cannot hold" in verdict.reason) == ("not verified", True)


def test_repeats_along_many_axes_stay_small():
    header = "g (float[2,2,2,2,2] x, int64[5] repeats) => (float[a,b,c,d,e] y)"
    tiled = parse(f"{header} {{ y = Tile(x, repeats) }}")
    repeats = from_proto(tiled).find_input("repeats")
    assert limits_of(repeats).high ** 5 < 10_000
    twice = parse(f"{header} {{ n = Neg(x) t = Tile(n, repeats) y = Neg(t) }}")
    assert verify(tiled, twice).status == "verified"


def test_an_input_without_columns_is_not_taken_for_a_table():
    signature = "g (float[2,4] x, float[2,0] none) => (float[2,4] y)"
    joined = parse(f"{signature} {{ y = Concat<axis=1>(x, none) }}")
    assert verify(joined, parse(f"{signature} {{ y = Identity(x) }}")).status == "verified"
