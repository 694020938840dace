"""Whole models in the form that scikit-learn's, XGBoost's and LightGBM's exporters give them."""

import json

import numpy as np
import onnx
import pytest

import surgery
from surgery import SurgeryError
from surgery.testing import parse
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.decompositions.classical import trees as walking
from tests.support import run_onnx, run_unverified, with_domains
from tests.transforms.lower.foreign_examples import attributes, drawn, margin, trees, vote_of

NAMES = ["rock", "paper", "scissors"]
LINEAR = {"coefficients": drawn(9), "intercepts": drawn(3), "post_transform": "SOFTMAX"}
BOOSTED = trees("target", {"n_targets": 1}, margin, 8)
CLASSIFIERS = {
    "linear": f"""s = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.5]>(x)
        picked, p = ai.onnx.ml.LinearClassifier{attributes(classlabels_strings=NAMES, **LINEAR)}(s)
        label = Identity(picked)""",
    "forest": f"""label, p = ai.onnx.ml.TreeEnsembleClassifier
        {attributes(**trees("class", {"classlabels_strings": NAMES}, vote_of(10), 10))}(x)""",
    "ensemble": f"""unread, p = ai.onnx.ml.TreeEnsembleClassifier
        {attributes(**trees("class", {"classlabels_strings": NAMES}, vote_of(10), 10))}(x)
        best = ArgMax<axis=1>(p)
        row = ai.onnx.ml.ArrayFeatureExtractor(names, best) label = Reshape(row, flat)""",
    "network": """p = Softmax(x) best = ArgMax<axis=1>(p)
        row = ai.onnx.ml.ArrayFeatureExtractor(names, best) label = Reshape(row, flat)""",
}


def classifier(body):
    ports = "(float[N,3] x) => (string[N] label, seq(map(string, float)) shares)"
    zipped = f"shares = ai.onnx.ml.ZipMap{attributes(classlabels_strings=NAMES)}(p)"
    constants = {"names": np.array(NAMES, object), "flat": np.array([-1])}
    return with_domains(parse(f"g {ports} {{ {body} {zipped} }}", **constants))


def regressor(tables):
    call = f"y = ai.onnx.ml.TreeEnsembleRegressor{attributes(**tables)}(x)"
    return with_domains(parse(f"g (float[N,3] x) => (float[N,1] y) {{ {call} }}"))


@pytest.mark.parametrize("target", ["sentis-2.4", "barracuda-3.0", "no-runtime"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_gives_tensors_and_the_manifest_its_labels(tmp_path, kind, target):
    model = classifier(CLASSIFIERS[kind])
    run = surgery.fix(model, target, tmp_path)
    assert run.succeeded
    result, manifest = run.model(), json.loads(next(tmp_path.glob("*.manifest.json")).read_text())
    assert manifest["labels"] == {"label": NAMES, "shares": NAMES}
    assert not manifest["tail"]
    assert [entry.domain for entry in result.opset_import] == [""]
    for row in np.random.default_rng(0).normal(size=(10, 1, 3)).astype(np.float32):
        old, new = run_onnx(model, {"x": row}), run_onnx(result, {"x": row})
        assert NAMES[new["label"].item()] == old["label"].item()
        np.testing.assert_allclose(
            new["shares"][0], [old["shares"][0][n] for n in NAMES], atol=1e-6
        )


def test_labels_follow_their_output(tmp_path):
    steps = ["unzip_labels", {"rename": {"outputs": {"shares": "odds"}}}]
    steps.append({"drop_outputs": {"names": ["label"]}})
    assert surgery.apply(steps, classifier(CLASSIFIERS["linear"]), tmp_path).succeeded
    manifest = json.loads(next(tmp_path.glob("*.manifest.json")).read_text())
    assert manifest["labels"] == {"odds": NAMES}


def test_text_that_is_no_label_is_refused():
    model = parse("g (float[2] x) => (string[2] y) { y = Cast<to=8>(x) }")
    with pytest.raises(SurgeryError, match="does not come straight from a list of labels"):
        surgery.apply(["unzip_labels"], model)


def test_two_probabilities_settle_for_every_chance():
    machine = attributes(
        classlabels_ints=[0, 1],
        vectors_per_class=[1, 1],
        support_vectors=[1.0, -1.0],
        coefficients=[0.5, -0.5],
        rho=[0.0],
        kernel_params=[0.0] * 3,
        prob_a=[-1.0],
        prob_b=[0.0],
    )
    call = f"y, p = ai.onnx.ml.SVMClassifier{machine}(x)"
    model = with_domains(parse(f"g (float[N,1] x) => (int64[N] y, float[N,2] p) {{ {call} }}"))
    result = run_unverified(model, Decompose(("ai.onnx.ml.SVMClassifier",)))
    feeds = {"x": np.linspace(-20, 20, 4001, dtype=np.float32)[:, None]}
    np.testing.assert_allclose(run_onnx(result, feeds)["p"], run_onnx(model, feeds)["p"], atol=1e-5)


@pytest.mark.parametrize("fault", ["a threshold", "missing values"])
def test_verification_reaches_into_the_trees(monkeypatch, fault):
    """Ordinary inputs lie far from these thresholds, and hold no NaN."""
    levels = (np.array(BOOSTED["nodes_values"]) + 777).tolist()
    tables = BOOSTED | {"nodes_values": levels}
    wrong = {"nodes_values": np.add(levels, 0.01).tolist()}
    if fault == "missing values":
        wrong = {"nodes_missing_value_tracks_true": []}
    steps = [{"decompose": {"ops": ["ai.onnx.ml.TreeEnsembleRegressor"]}}]
    assert surgery.apply(steps, regressor(tables)).verdict.status == "verified"
    read = walking.read_forest

    def misread(node, *rest):
        node.attrs |= wrong
        return read(node, *rest)

    monkeypatch.setattr(walking, "read_forest", misread)
    assert surgery.apply(steps, regressor(tables)).verdict.status == "differs"


def test_a_target_that_spreads_nan_makes_an_imputer_conditional():
    call = "y = ai.onnx.ml.Imputer<imputed_value_floats=[2.0]>(x)"
    model = with_domains(parse(f"g (float[1,3] x) => (float[1,3] y) {{ {call} }}"))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("replaced_value_float", np.nan))
    assert surgery.fix(model, "sentis-2.4").verdict.status == "verified"
    assert "NaN" in surgery.fix(model, "barracuda-1.0").verdict.conditions[0]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({"nodes_falsenodeids": [0] * 56}, "leads back into itself"),
        ({"nodes_featureids": [3] * 56}, "reads feature 3"),
        ({"nodes_values": [0.0]}, "do not fit together"),
        ({"target_ids": [5] * 32}, "do not fit together"),
    ],
)
def test_damaged_trees_are_refused(damage, reason):
    with pytest.raises(SurgeryError, match=reason):
        run_unverified(
            regressor(BOOSTED | damage), Decompose(("ai.onnx.ml.TreeEnsembleRegressor",))
        )
