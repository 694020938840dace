import numpy as np
import pytest
from onnx import numpy_helper

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, parse, run_fixed, run_verified
from surgery.transforms.lower.float_activations import FloatActivations
from surgery.transforms.optimise.balance_weights import BalanceWeights
from surgery.transforms.optimise.share_embeddings import ShareEmbeddings
from tests.support import run_onnx, run_unverified
from tests.transforms import text_models


def matrices(model):
    return [numpy_helper.to_array(t) for t in model.graph.initializer if len(t.dims) == 2]


@pytest.mark.parametrize("head", ["copy", "Transpose", "Gemm and bias"])
def test_a_tied_embedding_is_stored_once(head):
    model = run_fixed(text_models.tied(head), "sentis-2.4")
    (matrix,) = matrices(model)
    assert matrix.shape == (text_models.WIDTH, text_models.VOCABULARY)
    assert ops(model)[:2] == ["Gather", "Transpose"]


def test_tables_that_differ_in_one_weight_stay_apart():
    assert len(matrices(run_verified(text_models.tied("untied"), ShareEmbeddings()))) == 2


def test_float_activations_use_the_models_own_weights():
    model, ids = text_models.dynamic(), np.int64([[3, 19, 0]])
    stored = {t.name: numpy_helper.to_array(t).astype(float) for t in model.graph.initializer}
    table = (stored["table"] - stored["table_zero"]) * stored["table_step"]
    weights = (stored["w"] - stored["w_zero"]) * stored["w_step"]
    result = run_unverified(model, FloatActivations())
    assert ops(result) == ["Gather", "MatMul"]
    np.testing.assert_allclose(run_onnx(result, {"ids": ids})["y"], table[ids] @ weights, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            """t = ConvInteger<pads = [1, 1, 1, 1]>(q, w, zero, w_zero) f = Cast<to = 1>(t)
            s = Mul(w_step, step) y = Mul(s, f)""",
            ["Conv"],
        ),
        (
            """t = MatMulInteger(q, q, zero, zero) f = Cast<to = 1>(t)
            s = Mul(step, step) y = Mul(f, s)""",
            ["MatMul"],
        ),
        ("d = DequantizeLinear(q, step, zero) y = Neg(d)", ["Neg"]),
    ],
)
def test_other_layers_lose_their_rounding_too(text, left):
    model = parse(
        f"""g (float[1,2,4,4] x) => (float[1,2,4,4] y) {{
            q, step, zero = DynamicQuantizeLinear(x) {text} }}""",
        w=np.random.default_rng(0).integers(0, 256, (2, 2, 3, 3), np.uint8),
        w_zero=np.uint8(100),
        w_step=np.float32(0.01),
    )
    run = surgery.apply(["float_activations"], model)
    assert ops(run.model()) == left
    assert 0 < run.verdict.accuracy[0].outputs["y"].relative_error < 0.02


@pytest.mark.parametrize("target", ["sentis-2.4", "barracuda-3.0"])
def test_rounding_is_dropped_only_with_consent(target):
    sample = {"ids": np.int64([[3, 19, 0]])}
    exact = surgery.fix(text_models.dynamic(), target, inputs=sample)
    assert not exact.verdict.accuracy
    offers = [str(found.fix) for found in exact.findings if found.rule == "simulated-rounding"]
    assert offers == ["float_activations"]
    inexact = surgery.fix(text_models.dynamic(), target, inputs=sample, allow_inexact=True)
    assert inexact.verdict.status == "approximate"
    assert "simulated-rounding" not in {found.rule for found in inexact.findings}
    assert len(ops(inexact.model())) < len(ops(exact.model())) / 2


def test_a_float_model_has_no_rounding_to_drop():
    with pytest.raises(SurgeryError, match="no layer reads activations"):
        run_verified(text_models.dense(), FloatActivations())


@pytest.mark.parametrize(
    "layer", ["p = MatMul(x, w) y = Add(p, bias)", "y = Gemm<transB = 1, beta = 2.0>(x, w, bias)"]
)
def test_balanced_columns_have_one_range(layer):
    (matrix,) = matrices(run_verified(text_models.dense(10, layer), BalanceWeights()))
    np.testing.assert_allclose(np.abs(matrix).max(axis=0), 10, rtol=1e-6)


def test_even_weights_are_left_alone():
    assert ops(run_verified(text_models.dense(), BalanceWeights())) == ["MatMul", "Add"]
