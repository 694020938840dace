"""onnxruntime cannot run TensorRT's plugin, so a plain loop over the candidates is the judge."""

import numpy as np
import pytest

import surgery
from surgery.testing import parse
from surgery.transforms.lower.decompose import Decompose
from tests.support import run_onnx, run_unverified, with_domains

OUTPUTS = "int32[N,1] count, float[N,5,4] kept, float[N,5] best, int32[N,5] classes"
LIMITS = "iou_threshold=0.3, score_threshold=0.6, max_output_boxes=5"


def plugin(options="", inputs="float[N,12,4] boxes, float[N,12,3] scores", before="", **weights):
    call = f"count, kept, best, classes = TRT.EfficientNMS_TRT<{LIMITS}{options}>(boxes, scores)"
    return with_domains(parse(f"g ({inputs}) => ({OUTPUTS}) {{ {before} {call} }}", **weights))


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def detections(boxes, scores, agnostic, background):
    kept = []
    for box, kind in sorted(np.argwhere(scores >= 0.6).tolist(), key=lambda at: -scores[*at]):
        rivals = (boxes[other] for other, its in kept if agnostic or its == kind)
        if kind != background and all(overlap(boxes[box], rival) < 0.3 for rival in rivals):
            kept.append((box, kind))
    return kept[:5]


@pytest.mark.parametrize(
    "option", ["class_agnostic=0", "class_agnostic=1", "box_coding=1", "background_class=1"]
)
@pytest.mark.parametrize("is_raw", [0, 1])
def test_each_image_keeps_what_a_greedy_search_does(option, is_raw):
    rng = np.random.default_rng(0)
    centres, sizes = rng.uniform(0, 4, (3, 12, 2)), rng.uniform(2, 4, (3, 12, 2))
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], 2)
    logits = rng.normal(size=(3, 12, 3)) + np.reshape([1, -1, -9], (3, 1, 1))
    scores = 1 / (1 + np.exp(-logits))
    fed = np.concatenate([centres, sizes], 2) if option == "box_coding=1" else corners
    model = plugin(f", {option}, score_activation={is_raw}")
    result = run_unverified(model, Decompose(("TRT.EfficientNMS_TRT",)))
    feeds = {"boxes": fed, "scores": logits if is_raw else scores}
    found = run_onnx(result, {name: value.astype(np.float32) for name, value in feeds.items()})
    background = 1 if "background" in option else -1
    for image in range(3):
        kept = detections(corners[image], scores[image], option == "class_agnostic=1", background)
        rest = 5 - len(kept)
        assert found["count"][image] == [len(kept)]
        assert found["classes"][image].tolist() == [kind for _, kind in kept] + [0] * rest
        expected = [[*corners[image, box], scores[image, box, kind]] for box, kind in kept]
        actual = np.column_stack([found["kept"][image], found["best"][image]])
        np.testing.assert_allclose(actual, expected + [[0] * 5] * rest, atol=1e-5)


def test_a_threshold_of_zero_keeps_a_score_of_zero():
    model = plugin()
    (limit,) = (each for each in model.graph.node[0].attribute if each.name == "score_threshold")
    limit.f = 0
    result = run_unverified(model, Decompose(("TRT.EfficientNMS_TRT",)))
    feeds = {"boxes": np.tile(np.float32([0, 0, 1, 1]), (1, 12, 1))}
    assert run_onnx(result, feeds | {"scores": np.zeros((1, 12, 3), np.float32)})["count"] == 3


def test_fix_moves_it_to_a_tail_and_says_what_was_compared():
    head = "boxes = MatMul(x, A) raw = MatMul(x, B) scores = Sigmoid(raw)"
    run = surgery.fix(plugin("", "float[N,12,6] x", head, A=(6, 4), B=(6, 3)), "sentis-2.4")
    assert run.succeeded
    assert "NonMaxSuppression" not in {node.op_type for node in run.model().graph.node}
    assert run.verdict.status == "not verified"
    assert "with those in its place, the original agrees" in run.verdict.reason


def test_a_form_that_is_not_covered_is_named():
    model = plugin(anchors=(1, 12, 4))
    model.graph.node[0].input.append("anchors")
    with pytest.raises(surgery.SurgeryError, match="cannot be rewritten, as it decodes anchors"):
        surgery.fix(model, "sentis-2.4")


def test_what_lies_before_it_is_verified_in_full():
    model = plugin("", "float[N,12,4] boxes, float[N,12,3] x", "scores = Sigmoid(x)")
    assert surgery.apply([{"cut": {"outputs": ["scores"]}}], model).verdict.status == "verified"
