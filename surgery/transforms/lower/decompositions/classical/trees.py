"""Tree ensembles. All trees are walked at once, a level at a time, through tables of nodes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.blocks import indicator, scale, subtract_from
from surgery.rewrite.known import size_of
from surgery.transforms.lower.decompositions.classical import scores
from surgery.transforms.lower.decompositions.classical.forest import Forest, read_forest
from surgery.transforms.lower.decompositions.table import decomposition

INDEX = np.dtype(np.int32)


@decomposition("ai.onnx.ml.TreeEnsembleRegressor")
def regress_by_trees(node: Node, b: Builder) -> Tensor:
    scores.require_plain_scores(node)
    rows, forest = _read(node, b, "target", node.attrs.get("n_targets", 1))
    aggregate = node.attrs.get("aggregate_function", "SUM")
    if aggregate not in ("SUM", "AVERAGE"):
        raise Declined(f"its aggregate_function {aggregate} is not covered")
    base, scored = scores.numbers(node, "base_values"), set(node.attrs["target_ids"])
    if unscored := set(np.flatnonzero(base).tolist()) - scored:
        raise Declined(
            f"none of its trees is for target {min(unscored)}, so the export has gone wrong",
            "export a model for each target: onnxmltools gives all of XGBoost's trees to the first",
        )
    total = scale(b, _total(b, rows, forest), 1 if aggregate == "SUM" else 1 / forest.count)
    return _finished(b, total, base)


@decomposition("ai.onnx.ml.TreeEnsembleClassifier")
def classify_by_trees(node: Node, b: Builder) -> Results:
    labels, transform = scores.class_labels(node), scores.post_transform(node)
    rows, forest = _read(node, b, "class", len(labels))
    base, scored = scores.numbers(node, "base_values"), set(node.attrs["class_ids"])
    if len(labels) == 2 and scored == {0} and base.size < 2:
        forest = replace(forest, values=forest.values[:, :1])
        label, both = _one_score_for_two(b, rows, forest, base, transform, labels)
        return [label, both]
    if len(labels) < 3 or base.size not in (0, len(labels)):
        raise Declined("runtimes differ on how it scores its classes")
    unit = _vote(forest, base)
    votes = _total(b, rows, replace(forest, values=forest.values / unit))
    raw = _finished(b, scale(b, votes, unit), base)
    label = scores.best_label(b, raw if base.any() else votes, labels)
    return [label, scores.transformed(b, raw, transform)]


def _one_score_for_two(
    b: Builder, rows: Tensor, forest: Forest, base: Array, transform: str, labels: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """The score is the second class's: a probability if no leaf is negative, and else a margin."""
    if (forest.values < 0).any():
        score = _finished(b, _total(b, rows, forest), base)
        both = scores.transformed(b, b.concat([b.op("Neg", score), score], 1), transform)
        return scores.either_label(b, score, 0, labels), both
    if transform != "NONE" or base.any():
        raise Declined("runtimes differ on how it scores its classes")
    unit = _vote(forest, base)
    votes = _total(b, rows, replace(forest, values=forest.values / unit))
    score = b.cast(scale(b, votes, unit), np.float32)
    label = scores.either_label(b, votes, _half_in_votes(unit), labels)
    return label, b.concat([subtract_from(b, 1, score), score], 1)


def _vote(forest: Forest, base: Array) -> float:
    """What a pure leaf of a random forest adds. Counted in those, ties are exact on any device."""
    is_share = forest.values.any() and forest.values.min() >= 0 and not base.any()
    return float(forest.values.max()) if is_share else 1.0


def _half_in_votes(unit: float) -> float:
    """A whole number where the votes can split evenly, so that the first class wins that tie."""
    half = 0.5 / unit
    return round(half) if math.isclose(half, round(half), rel_tol=2.0**-23) else half


def _read(node: Node, b: Builder, prefix: str, targets: int) -> tuple[Tensor, Forest]:
    dtype = scores.float_type(node.inputs[0])
    rows = scores.as_rows(b, node.inputs[0], dtype)
    return rows, read_forest(node, prefix, size_of(rows, 1), targets, dtype)


def _finished(b: Builder, total: Tensor, base: Array) -> Tensor:
    shifted = b.op("Add", total, b.constant(base, total.dtype)) if base.any() else total
    return b.cast(shifted, np.float32)


def _total(b: Builder, rows: Tensor, forest: Forest) -> Tensor:
    """The sum over the trees, for each row and target."""
    leaves = _walk(b, rows, forest)
    feeds = np.zeros((forest.count, forest.values.shape[1]), bool)
    np.logical_or.at(feeds, forest.trees, forest.values != 0)
    if feeds.sum(1).max() > 1:
        return b.reduce("ReduceSum", b.op("Gather", forest.values, leaves), [1], keepdims=False)
    # Boosting grows each tree for one target, so a leaf needs one number.
    found = b.op("Gather", forest.values.sum(1), leaves)
    if feeds.shape[1] == 1:
        return b.reduce("ReduceSum", found, [1], keepdims=True)
    return b.op("MatMul", found, feeds.astype(forest.values.dtype))


def _walk(b: Builder, rows: Tensor, forest: Forest) -> Tensor:
    """The leaf that each row reaches in each tree."""
    if forest.columns.max() >= size_of(rows, 1):
        rows = b.concat([rows, b.op("Neg", rows)], 1)
    tables = [forest.columns.astype(INDEX), forest.thresholds, forest.children.astype(INDEX)]
    if forest.inclusive.any():
        tables.append(forest.inclusive.astype(INDEX))
    columns, *others = (b.constant(table) for table in tables)
    column, *roots = (b.constant(table[: forest.count]) for table in tables)
    at = _next_node(b, b.op("Gather", rows, column, axis=1), *roots)
    for _ in range(forest.depth - 1):
        value = b.op("GatherElements", rows, b.op("Gather", columns, at), axis=1)
        at = _next_node(b, value, *(b.op("Gather", table, at) for table in others))
    return at


def _next_node(
    b: Builder, value: Tensor, threshold: Tensor, child: Tensor, inclusive: Tensor | None = None
) -> Tensor:
    at = b.op("Add", indicator(b, "Greater", value, threshold, INDEX), child)
    if inclusive is None:
        return at
    return b.op("Add", at, b.op("Mul", indicator(b, "Equal", value, threshold, INDEX), inclusive))
