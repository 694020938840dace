"""Whole models in the form that scikit-learn's, XGBoost's and LightGBM's exporters give them."""

import itertools
import json

import numpy as np
import onnx
import pytest

import surgery
from surgery import SurgeryError
from surgery.testing import findings, ops, parse, run_fixed
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.decompositions.classical import scores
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


def regressor(tables, kind="float", opset=13):
    call = f"y = ai.onnx.ml.TreeEnsembleRegressor{attributes(**tables)}(x)"
    return with_domains(parse(f"g ({kind}[N,3] x) => (float[N,?] y) {{ {call} }}", opset))


def lowered(model):
    return run_unverified(model, Decompose((f"ai.onnx.ml.{model.graph.node[0].op_type}",)))


def rows_of(*values):
    return np.array(list(itertools.product(values, repeat=3)), np.float32)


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


def test_a_leaf_that_repeats_its_weight_counts_once():
    """skl2onnx lists a leaf's number once for each class, for `decision_leaf`."""
    twice = {name: 2 * table for name, table in BOOSTED.items() if name.startswith("target_")}
    feeds = {"x": rows_of(-1, 0.2, 1)}
    found = run_onnx(lowered(regressor(BOOSTED | twice)), feeds)["y"]
    np.testing.assert_allclose(found, run_onnx(regressor(BOOSTED), feeds)["y"], atol=1e-6)


def test_trees_of_doubles_keep_their_ties_on_a_target_that_has_only_floats():
    model, feeds = regressor(BOOSTED, "double"), {"x": np.float64(rows_of(-1, -0.5, 0, 0.5, 1))}
    result = lowered(model)
    for table in result.graph.initializer:
        values = onnx.numpy_helper.to_array(table)
        rounded = values.astype(np.float32).astype(values.dtype)
        table.CopyFrom(onnx.numpy_helper.from_array(rounded, table.name))
    np.testing.assert_allclose(run_onnx(result, feeds)["y"], run_onnx(model, feeds)["y"], atol=1e-6)
    assert surgery.fix(model, "sentis-2.4").verdict.status == "verified"


def test_a_split_at_infinity_is_one_for_missing_values():
    """scikit-learn parts NaN from all numbers in this way."""
    modes = ["LEAF" if mode == "LEAF" else "BRANCH_LEQ" for mode in BOOSTED["nodes_modes"]]
    model = regressor(BOOSTED | {"nodes_modes": modes, "nodes_missing_value_tracks_true": [0] * 56})
    (levels,) = (each for each in model.graph.node[0].attribute if each.name == "nodes_values")
    levels.floats[0] = np.inf
    feeds = {"x": rows_of(-np.inf, 0, np.inf, np.nan)}
    found = run_onnx(lowered(model), feeds)["y"]
    np.testing.assert_allclose(found, run_onnx(model, feeds)["y"], atol=1e-6)
    assert "NaN" in surgery.fix(model, "barracuda-3.0").verdict.conditions[0]


def test_trees_in_lightgbms_old_opset_become_code_with_no_condition():
    assert surgery.fix(regressor(BOOSTED, opset=8), "no-runtime").verdict.status == "verified"


VECTORS = np.random.default_rng(0).normal(size=(40, 3)).round(2)
COEFFICIENTS = np.repeat([100.0, -100.0], 20)


def support_machine(kernel):
    """With a small gamma, its terms are far larger than their sum."""
    machine = attributes(
        n_supports=40,
        support_vectors=VECTORS.ravel().tolist(),
        coefficients=COEFFICIENTS.tolist(),
        rho=[0.5],
        kernel_type=kernel,
        kernel_params=[0.0001, 0.0, 3.0],
    )
    call = f"y = ai.onnx.ml.SVMRegressor{machine}(x)"
    return with_domains(parse(f"g (float[N,3] x) => (float[N,1] y) {{ {call} }}"))


def test_a_linear_kernel_is_one_layer():
    result, rows = lowered(support_machine("LINEAR")), rows_of(0, 1, 7)
    assert ops(result) == ["Gemm"]
    expected = rows @ VECTORS.T @ COEFFICIENTS + 0.5
    np.testing.assert_allclose(run_onnx(result, {"x": rows})["y"][:, 0], expected, rtol=1e-5)


def test_an_svm_is_blamed_for_a_fault_and_not_for_the_rounding_of_the_original(monkeypatch):
    assert surgery.fix(support_machine("RBF"), "sentis-2.4").verdict.status == "verified"
    affine = scores.affine
    monkeypatch.setattr(scores, "affine", lambda b, x, w, bias: affine(b, x, w * 1.01, bias))
    assert surgery.fix(support_machine("RBF"), "sentis-2.4").verdict.status == "differs"


@pytest.mark.parametrize("op", ["SVMClassifier", "SVMRegressor"])
def test_an_svm_on_overlapping_classes_is_verified_and_a_small_fault_in_it_is_not(monkeypatch, op):
    """As libsvm trains it with C=10: many vectors, each with a coefficient at that bound."""
    rng, count = np.random.default_rng(3), 400
    near = rng.normal(size=(count, 3))
    vectors = np.concatenate([near, near + rng.normal(0, 0.01, near.shape)])
    coefficients = np.repeat([10.0, -10.0], count)
    if op == "SVMClassifier":
        results, own = "label, y", {"classlabels_ints": [0, 1], "vectors_per_class": [count] * 2}
    else:
        order = rng.permutation(2 * count)
        vectors, coefficients = vectors[order], coefficients[order]
        results, own = "y", {"n_supports": 2 * count}
    own |= {"support_vectors": vectors.ravel().tolist(), "coefficients": coefficients.tolist()}
    machine = attributes(rho=[0.1], kernel_type="RBF", kernel_params=[0.25, 0.0, 3.0], **own)
    body = f"{results} = ai.onnx.ml.{op}{machine}(x)"
    model = with_domains(parse(f"g (float[N,3] x) => (float[N,?] y) {{ {body} }}"))
    assert surgery.fix(model, "sentis-2.4").verdict.status == "verified"
    affine = scores.affine
    monkeypatch.setattr(scores, "affine", lambda b, x, w, bias: affine(b, x, w, bias + 0.001))
    assert surgery.fix(model, "sentis-2.4").verdict.status == "differs"


def single(inputs, call):
    return with_domains(parse(f"g ({inputs}) => (y) {{ y = {call} }}"))


TEXT = single("string[N] x", 'ai.onnx.ml.OneHotEncoder<cats_strings=["a", "b"]>(x)')


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (TEXT, "its categories are text; turn the text into numbers"),
        (regressor(BOOSTED | {"post_transform": "PROBIT"}), "post_transform PROBIT is not covered"),
        (
            regressor(BOOSTED | {"n_targets": 2, "base_values": [1.0, 2.0]}),
            "none of its trees is for target 1",
        ),
        (single("float[N,3] x", "com.microsoft.DynamicQuantizeLSTM(x)"), "from the float model"),
        (single("float[N,3] x", "com.microsoft.Quantile(x)"), "the step cut"),
    ],
)
def test_a_refusal_says_why(model, advice):
    (found,) = findings(model, "sentis-2.4", "unsupported-op")
    assert advice in found.help


def test_a_sample_of_text_is_compared(tmp_path):
    np.savez(tmp_path / "words.npz", x=np.array(["b", "a", "c"]))
    run = surgery.apply(["resave"], TEXT, inputs=[tmp_path / "words.npz"])
    assert run.verdict.status == "verified"


@pytest.mark.parametrize("opset", [8, 9, 13])
def test_trees_keep_a_free_batch_at_the_opsets_of_their_exporters(opset):
    result = run_fixed(regressor(BOOSTED, opset=opset), "sentis-2.4")
    assert run_onnx(result, {"x": rows_of(-1, 1)})["y"].shape == (8, 1)


def test_sentis_is_kept_from_merging_the_scaler_of_one_feature_before_trees():
    tables = attributes(**BOOSTED | {"nodes_featureids": [0] * len(BOOSTED["nodes_featureids"])})
    text = f"""g (float[N,1] x) => (float[N,1] y) {{
        s = ai.onnx.ml.Scaler<offset=[4.7], scale=[0.3]>(x)
        y = ai.onnx.ml.TreeEnsembleRegressor{tables}(s)
    }}"""
    assert ops(run_fixed(with_domains(parse(text)), "sentis-2.4"))[:3] == ["Sub", "Max", "Mul"]


def test_sentis_is_kept_from_inverting_the_divisor_of_one_feature_before_trees():
    tables = attributes(**BOOSTED | {"nodes_featureids": [0] * len(BOOSTED["nodes_featureids"])})
    text = f"""g (float[N,1] x) => (float[N,1] y) {{
        d = Sub(x, mean) s = Div(d, spread) y = ai.onnx.ml.TreeEnsembleRegressor{tables}(s)
    }}"""
    model = with_domains(parse(text, mean=np.float32([4.7]), spread=np.float32([7.7])))
    assert ops(run_fixed(model, "sentis-2.4"))[:3] == ["Sub", "Div", "Squeeze"]


def forest_of_two_classes(count, weight=None):
    """Tree `i` votes for the second class where the one feature is above `i`."""
    tables = {
        "nodes_treeids": np.repeat(range(count), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * count,
        "nodes_featureids": [0] * 3 * count,
        "nodes_values": np.repeat(np.arange(count, dtype=float), 3).tolist(),
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "class_treeids": np.repeat(range(count), 2).tolist(),
        "class_nodeids": [1, 2] * count,
        "class_ids": [0] * 2 * count,
        "class_weights": [0.0, weight or 1 / count] * count,
    }
    call = f"ai.onnx.ml.TreeEnsembleClassifier{attributes(classlabels_int64s=[0, 1], **tables)}(x)"
    return with_domains(
        parse(f"g (float[N,1] x) => (int64[N] y, float[N,2] p) {{ y, p = {call} }}")
    )


@pytest.mark.parametrize("count", [10, 20, 50, 500])
def test_an_even_vote_goes_to_the_first_class_as_in_scikit_learn(count):
    rows = {"x": np.float32([[-1], [0], [1]]) + count // 2}
    run = surgery.fix(forest_of_two_classes(count), "sentis-2.4", inputs=[rows])
    assert run.verdict.status == "verified"
    assert run_onnx(run.model(), rows)["y"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("votes", [-1, 1])
def test_one_vote_more_or_less_is_no_tie(monkeypatch, votes):
    monkeypatch.setattr(walking, "_half_in_votes", lambda unit: round(0.5 / unit) + votes)
    rows = {"x": np.float32([[49], [50], [51]])}
    run = surgery.fix(forest_of_two_classes(100), "sentis-2.4", inputs=[rows])
    assert run.verdict.status == "differs"


def test_a_slim_majority_of_many_trees_is_no_tie(monkeypatch):
    model, rows = forest_of_two_classes(1024, 0.50002 / 512), {"x": np.float32([[512]])}
    assert run_onnx(lowered(model), rows)["y"].tolist() == [1]
    monkeypatch.setattr(walking, "_half_in_votes", lambda _: 512)
    assert surgery.fix(model, "sentis-2.4", inputs=[rows]).verdict.status == "differs"
