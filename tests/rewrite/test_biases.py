import pytest

from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm
from surgery.transforms.optimise.simplify import Simplify
from tests.support import names

STEPS = [MatmulToGemm(), Simplify()]


def dense(bias, outputs="float[2,4] y"):
    text = f"g (float[2,6] x) => ({outputs}) {{ t = MatMul(x, w) y = Add(b, t) }}"
    return parse(text, w=(6, 4), b=bias)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("bias", [(4,), (1, 4)])
def test_a_bias_for_each_column_is_absorbed(step, bias):
    assert ops(run_verified(dense(bias), step)) == ["Gemm"]


@pytest.mark.parametrize("step", STEPS)
def test_a_bias_keeps_its_name(step):
    assert set(names(run_verified(dense((4,)), step).graph.initializer)) == {"w", "b"}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "model", [dense(()), dense((2, 1)), dense((2, 4)), dense((4,), "float[2,4] y, float[2,4] t")]
)
def test_other_sums_stay(step, model):
    assert "Add" in ops(run_verified(model, step))


def test_only_the_named_layer_changes():
    text = """g (float[2,4] x) => (float[2,4] y) {
        [first] p = MatMul(x, w) q = Add(p, b)
        r = MatMul(q, w) y = Add(r, b)
    }"""
    model = parse(text, w=(4, 4), b=(4,))
    assert ops(run_verified(model, MatmulToGemm(("first",)))) == ["Gemm", "MatMul", "Add"]
