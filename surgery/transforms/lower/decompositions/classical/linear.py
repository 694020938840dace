"""Linear models."""

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import subtract_from
from surgery.transforms.lower.decompositions.classical import scores
from surgery.transforms.lower.decompositions.table import decomposition


@decomposition("ai.onnx.ml.LinearRegressor")
def regress_linearly(node: Node, b: Builder) -> Tensor:
    scores.require_plain_scores(node)
    return _product(node, b, node.attrs.get("targets", 1))


@decomposition("ai.onnx.ml.LinearClassifier")
def classify_linearly(node: Node, b: Builder) -> Results:
    labels, count = scores.class_labels(node), len(scores.numbers(node, "intercepts"))
    if count == 1 and len(labels) == 2:
        scores.require_plain_scores(node)
        score = _product(node, b, 1)
        both = b.concat([subtract_from(b, 1, score), score], 1)
        return [scores.either_label(b, score, 0, labels), both]
    if count != len(labels) or count < 2:
        raise Declined("it does not have an intercept for each class")
    raw = _product(node, b, count)
    shares = scores.transformed(b, raw, scores.post_transform(node))
    return [scores.best_label(b, raw, labels), shares]


def _product(node: Node, b: Builder, count: int) -> Tensor:
    coefficients = scores.numbers(node, "coefficients")
    intercepts = scores.numbers(node, "intercepts")
    if count < 1 or not coefficients.size or coefficients.size % count:
        raise Declined("its coefficients do not fill a matrix")
    rows, matrix = scores.as_rows(b, node.inputs[0]), coefficients.reshape(count, -1)
    return scores.affine(b, rows, matrix, intercepts if intercepts.size == count else np.zeros(1))
