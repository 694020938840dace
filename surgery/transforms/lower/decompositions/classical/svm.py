"""Support vector machines, as libsvm computes them."""

import itertools

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.values.conditions import FINITE, NOT_NAN, Assumption, within
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import chain, clip, indicator, scale, shift, subtract_from, take
from surgery.transforms.lower.decompositions.classical import scores
from surgery.transforms.lower.decompositions.table import decomposition

LEAST_CHANCE = 1e-7
COUPLING_ERROR = 0.005  # over the number of classes; libsvm stops below that
COUPLING_ROUNDS = 6  # of 200,000 drawn rows with up to ten classes, none needed more than five
ROUNDS_FOR_TWO = 3  # where one chance decides all, and two rounds settle any


@decomposition("ai.onnx.ml.SVMRegressor")
def regress_by_support(node: Node, b: Builder) -> Tensor:
    scores.require_plain_scores(node)
    coefficients, count = scores.numbers(node, "coefficients"), node.attrs.get("n_supports", 0)
    rho = scores.numbers(node, "rho")[:1]
    if count:
        score = _margins(node, b, count, coefficients[None], rho)
    else:
        score = scores.affine(b, scores.as_rows(b, node.inputs[0]), coefficients[None], rho)
    if node.attrs.get("one_class"):
        return shift(b, scale(b, indicator(b, "Greater", score, 0), 2), -1)
    return score


@decomposition("ai.onnx.ml.SVMClassifier")
def classify_by_support(node: Node, b: Builder) -> Results:
    """Each pair of classes holds a contest, which the first wins if its margin is above zero."""
    scores.require_plain_scores(node)
    labels, counts = scores.class_labels(node), node.attrs.get("vectors_per_class", ())
    if len(counts) != len(labels) or len(labels) < 2:
        raise Declined("it does not have support vectors for each class")
    coefficients = scores.numbers(node, "coefficients")
    if len(labels) == 2 and np.all(coefficients >= 0):
        raise Declined("none of its coefficients is negative, which no trained one's are")
    pairs = np.array(list(itertools.combinations(range(len(labels)), 2)))
    weights = _by_pair(coefficients, counts, pairs)
    margins = _margins(node, b, sum(counts), weights, scores.numbers(node, "rho"))
    first, second = np.eye(len(labels))[pairs.T]
    votes = scores.affine(b, indicator(b, "Greater", margins, 0), (first - second).T, second.sum(0))
    label = scores.best_label(b, votes, labels)
    if node.attrs.get("prob_a"):
        return [label, _coupled(b, _chances(node, b, margins), pairs, len(labels))]
    return [label, b.concat([b.op("Neg", margins), margins], 1) if len(labels) == 2 else margins]


def _margins(node: Node, b: Builder, count: int, weights: Array, rho: Array) -> Tensor:
    """`weights` has a row for each margin. A linear kernel's vectors add up to one for each."""
    rows, vectors = scores.as_rows(b, node.inputs[0]), scores.numbers(node, "support_vectors")
    if count < 1 or count != weights.shape[1] or not vectors.size or vectors.size % count:
        raise Declined("its support vectors do not fill a matrix")
    vectors = vectors.reshape(count, -1).astype(np.float32)
    if (kind := node.attrs.get("kernel_type", "LINEAR")) == "LINEAR":
        b.assume(rows, FINITE)
        return scores.affine(b, rows, weights @ vectors.astype(np.float64), rho)
    order = _mixed_order(weights)
    return scores.affine(b, _kernel(node, b, kind, rows, vectors[order]), weights[:, order], rho)


def _mixed_order(weights: Array) -> Array:
    """The vectors of each sign and class, spread evenly, so that a running sum stays small.

    A classifier lists them class by class. In float32, a sum of all the positive terms and then
    all the negative ones loses the digits of the margin.
    """
    _, groups = np.unique(np.sign(weights), axis=1, return_inverse=True)
    places = np.zeros(weights.shape[1])
    for group in range(groups.max() + 1):
        (members,) = np.nonzero(groups.ravel() == group)
        places[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.argsort(places, kind="stable")


def _kernel(node: Node, b: Builder, kind: str, rows: Tensor, vectors: Array) -> Tensor:
    """Of each row with each support vector."""
    gamma, offset, degree = node.attrs.get("kernel_params") or (0, 0, 0)
    if kind == "RBF":
        gaps = b.op("Sub", b.unsqueeze(rows, [1]), vectors)
        squares = b.reduce("ReduceSum", b.op("Mul", gaps, gaps), [2], keepdims=False)
        return b.op("Exp", scale(b, squares, -gamma))
    b.assume(rows, FINITE)  # an infinite margin times a weight of zero would be NaN
    inner = scores.affine(b, rows, vectors * gamma, np.array([offset]))
    if kind == "SIGMOID":
        return b.op("Tanh", inner)
    if degree in range(1, 9):
        return chain(b, "Mul", [inner] * int(degree))
    return b.op("Pow", inner, degree)


def _by_pair(coefficients: Array, counts: list[int], pairs: Array) -> Array:
    """libsvm stores for each support vector a coefficient against each of the other classes."""
    owners = np.repeat(np.arange(len(counts)), counts)
    if coefficients.size != (len(counts) - 1) * len(owners):
        raise Declined("its coefficients do not suit its support vectors")
    table = coefficients.reshape(-1, len(owners))
    return np.array([table[j - 1] * (owners == i) + table[i] * (owners == j) for i, j in pairs])


def _chances(node: Node, b: Builder, margins: Tensor) -> Tensor:
    """That the first class of each pair wins."""
    b.assume(margins, NOT_NAN)
    slope, offset = (-scores.numbers(node, n).astype(np.float32) for n in ("prob_a", "prob_b"))
    chances = b.op("Sigmoid", b.op("Add", b.op("Mul", margins, slope), offset))
    return clip(b, chances, LEAST_CHANCE, 1 - LEAST_CHANCE)


def _coupled(b: Builder, chances: Tensor, pairs: Array, count: int) -> Tensor:
    """Each class's probability, by Wu, Lin and Weng's second method.

    It minimises p'Qp one class at a time. libsvm stops well short of the minimum, so the same steps
    have to be taken, and a row that would have stopped stands still.
    """
    q = _coupling_matrix(b, chances, pairs, count)
    diagonal = take(b, b.op("Reshape", q, [-1, count * count]), 1, np.arange(count) * (count + 1))
    shares: Tensor = shift(b, scale(b, diagonal, 0), 1 / count)

    def errors() -> Tensor:
        slopes = b.reduce(
            "ReduceSum", b.op("Mul", q, b.unsqueeze(shares, [1])), [2], keepdims=False
        )
        level = b.reduce("ReduceSum", b.op("Mul", slopes, shares), [1], keepdims=True)
        return b.op("Sub", slopes, level)

    def worst() -> Tensor:
        return b.reduce("ReduceMax", b.op("Abs", errors()), [1], keepdims=True)

    for _ in range(ROUNDS_FOR_TWO if count == 2 else COUPLING_ROUNDS):
        goes_on = indicator(b, "Greater", worst(), COUPLING_ERROR / count)
        for only in np.eye(count, dtype=np.float32):
            step = b.op("Div", b.op("Mul", b.op("Mul", errors(), only), goes_on), diagonal)
            moved = b.op("Sub", shares, step)
            shares = b.op("Div", moved, b.reduce("ReduceSum", moved, [1], keepdims=True))
    if count > 2:
        failure = f"shows that the probabilities have not settled in {COUPLING_ROUNDS} rounds"
        b.assume(worst(), Assumption(failure, within(0, COUPLING_ERROR / count).holds))
    return shares


def _coupling_matrix(b: Builder, wins: Tensor, pairs: Array, count: int) -> Tensor:
    losses = subtract_from(b, 1, wins)
    terms = [b.op("Mul", *factors) for factors in ((losses, losses), (wins, wins), (wins, losses))]
    (i, j), each = pairs.T, np.arange(len(pairs))
    places = np.zeros((3, len(pairs), count, count), np.float32)
    places[0, each, i, i] = places[1, each, j, j] = 1
    places[2, each, i, j] = places[2, each, j, i] = -1
    flat = b.op("MatMul", b.concat(terms, 1), places.reshape(-1, count * count))
    return b.op("Reshape", flat, [-1, count, count])
