import numpy as np
import pytest

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.plugin import step
from surgery.testing import parse, run_verified
from surgery.transforms.interface import pool_tokens, top_classes
from surgery.transforms.interface.pool_tokens import PoolTokens
from surgery.transforms.interface.top_classes import TopClasses
from tests.support import dims, names, run_onnx

TABLE = np.float32([[3, 0], [0, 4], [3, 8], [100, 100]])
ENCODER = """g (int64[batch,tokens] ids, int64[batch,tokens] attention_mask)
        => (float[batch,tokens,2] hidden) { hidden = Gather(table, ids) }"""
TEXTS = {
    "ids": np.int64([[0, 2, 3], [1, 3, 3]]),
    "attention_mask": np.int64([[1, 1, 0], [1, 0, 0]]),
}
CLASSIFIER = "g (float[batch,4] x) => (float[batch,4] logits) { logits = Neg(x) }"
ODDS = {"x": -np.log(np.float32([[1, 4, 1, 2]]))}


def encoder(opset=13):
    return parse(ENCODER, opset, table=TABLE)


@pytest.mark.parametrize("opset", [9, 13, 18])
@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        (PoolTokens(), [[0.6, 0.8], [0, 1]]),
        (PoolTokens(normalise=False), [[3, 4], [0, 4]]),
        (PoolTokens(method="first"), [[1, 0], [0, 1]]),
    ],
)
def test_padding_is_left_out_of_an_embedding(pooling, expected, opset):
    model = run_verified(encoder(opset), pooling)
    assert dims(model.graph.output[0]) == ["batch", 2]
    np.testing.assert_allclose(run_onnx(model, TEXTS)["embedding"], expected, rtol=1e-6)


def test_an_empty_mask_gives_zeros():
    model = run_verified(encoder(), PoolTokens(name="hidden"))
    empty = TEXTS | {"attention_mask": np.zeros((2, 3), np.int64)}
    assert not run_onnx(model, empty)["hidden"].any()


def test_without_a_mask_every_token_counts():
    run = surgery.apply(["drop_unused_inputs", "pool_tokens"], encoder())
    assert run.verdict.status == "verified"
    assert "every token counts" in run.outcome.results[0].notes[0]


@pytest.mark.parametrize(
    "later",
    [
        step("rename", inputs={"attention_mask": "mask"}),
        step("change_dtype", inputs={"attention_mask": "bool"}),
        step("fix_shapes", shapes={"ids": [1, 3], "attention_mask": [1, 3]}),
        step("set_precision", dtype="float16"),
    ],
)
def test_pooling_is_verified_through_later_steps(later):
    run_verified(encoder(), PoolTokens(), later)


def test_pooling_that_forgot_the_mask_would_differ(monkeypatch):
    build = pool_tokens.PoolTokens._build
    monkeypatch.setattr(PoolTokens, "_build", lambda self, b, x, mask: build(self, b, x, None))
    assert surgery.apply(["pool_tokens"], encoder()).verdict.status == "differs"


@pytest.mark.parametrize("opset", [9, 13, 18])
@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        (None, [4 / 8, 2 / 8, 1 / 8]),
        ("sigmoid", [4 / 5, 2 / 3, 1 / 2]),
        ("none", np.log([4, 2, 1])),
    ],
)
def test_the_best_classes_come_first(activation, expected, opset):
    model = run_verified(parse(CLASSIFIER, opset), TopClasses(3, activation=activation))
    found = run_onnx(model, ODDS)
    assert list(found) == ["classes", "scores"]
    assert found["classes"].tolist() == [[1, 3, 0]]
    np.testing.assert_allclose(found["scores"], [expected], atol=1e-6)


def test_probabilities_get_no_second_softmax():
    model = parse("g (float[1,4] x) => (float[1,4] scores) { n = Neg(x) scores = Softmax(n) }")
    found = run_onnx(run_verified(model, TopClasses(1)), ODDS)
    assert found["scores"].item() == pytest.approx(0.5)


def test_each_token_gets_its_classes_and_other_outputs_stay():
    model = parse(
        """g (float[1,n,4] x) => (float[1,n,6] logits, float[1,n,4] hidden) {
            hidden = Tanh(x)
            logits = MatMul(hidden, w)
        }""",
        w=(4, 6),
    )
    result = run_verified(model, TopClasses(2))
    assert names(result.graph.output) == ["classes", "scores", "hidden"]
    assert dims(result.graph.output[0]) == [1, "n", 2]


@pytest.mark.parametrize("activation", ["softmax", "none"])
def test_nothing_is_asked_of_the_rank_of_nan(activation):
    model = parse("g (float[2,40] x) => (float[2,40] y) { y = Sqrt(x) }")
    run_verified(model, TopClasses(3, activation=activation))


def test_wrong_classes_would_differ(monkeypatch):
    build = top_classes._build
    monkeypatch.setattr(
        top_classes,
        "_build",
        lambda b, x, *rest: (build(b, b.op("Neg", x), *rest)[0], build(b, x, *rest)[1]),
    )
    assert surgery.apply([{"top_classes": {"k": 2}}], parse(CLASSIFIER)).verdict.status == "differs"


@pytest.mark.parametrize(
    ("model", "refused", "message"),
    [
        (parse(CLASSIFIER), PoolTokens(), "no floats of"),
        (encoder(), PoolTokens(mask="mask"), "no input"),
        (encoder(), PoolTokens(name="ids"), "taken"),
        (
            parse("g (float[1,4,2] x, float[1,8] mask) => (float[1,4,2] y) { y = Neg(x) }"),
            PoolTokens(),
            "no entry for each token",
        ),
        (parse(CLASSIFIER), TopClasses(5), "at most 4"),
        (parse(CLASSIFIER), TopClasses(1, scores="x"), "taken"),
        (parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), TopClasses(1), "no fixed number"),
        (parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"), TopClasses(1), "no classes"),
    ],
)
def test_refusals(model, refused, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(model, refused)
