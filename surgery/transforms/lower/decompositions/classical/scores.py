"""What the models share: rows of features going in, and labels and scores coming out."""

from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import indicator
from surgery.rewrite.known import dtype_of, rank_of

UNZIP_FIRST = "run unzip_labels first"
NUMBER_THE_TEXT = "turn the text into numbers in your own code, and export a model that takes those"


def as_rows(b: Builder, x: Tensor, dtype: np.dtype | type = np.float32) -> Tensor:
    """A lone vector of features is one row."""
    if rank_of(x) not in (1, 2):
        raise Declined("its features are neither a vector nor rows")
    return b.cast(x if x.rank == 2 else b.unsqueeze(x, [0]), dtype)


def float_type(x: Tensor) -> np.dtype:
    return np.dtype(np.float64 if dtype_of(x) == np.float64 else np.float32)


def numbers(node: Node, name: str) -> Array:
    """A list of numbers, which later versions of an op may hold as a tensor. Empty if absent."""
    return np.ravel(node.attrs.get(f"{name}_as_tensor", node.attrs.get(name, ())))


def affine(b: Builder, rows: Tensor, matrix: Array, bias: Array) -> Tensor:
    """`matrix` has a row for each result."""
    weights = b.constant(matrix, np.float32)
    shift = np.broadcast_to(bias if bias.size else 0, len(matrix))
    return b.op("Gemm", rows, weights, b.constant(shift, np.float32), transB=1)


def class_labels(node: Node) -> Sequence[int]:
    labels = node.attrs.get("classlabels_int64s") or node.attrs.get("classlabels_ints")
    if not labels or node.attrs.get("classlabels_strings"):
        raise Declined("its labels are text", UNZIP_FIRST)
    return list(labels)


def label_at(b: Builder, index: Tensor, labels: Sequence[int]) -> Tensor:
    if list(labels) == list(range(len(labels))):
        return index
    return b.op("Gather", b.constant(labels, np.int64), index)


def best_label(b: Builder, scores: Tensor, labels: Sequence[int]) -> Tensor:
    return label_at(b, b.op("ArgMax", scores, axis=1, keepdims=0), labels)


def either_label(b: Builder, score: Tensor, threshold: float, labels: Sequence[int]) -> Tensor:
    """The second label where a column of scores is above the threshold, and else the first."""
    is_above = indicator(b, "Greater", score, threshold, np.dtype(np.int64))
    return label_at(b, b.squeeze(is_above, [1]), labels)


def post_transform(node: Node) -> str:
    return str(node.attrs.get("post_transform", "NONE"))


def transformed(b: Builder, scores: Tensor, transform: str) -> Tensor:
    match transform:
        case "NONE":
            return scores
        case "LOGISTIC":
            return b.op("Sigmoid", scores)
        case "SOFTMAX":
            return b.op("Softmax", scores, axis=1)
    raise Declined(f"its post_transform {transform} is not covered")


def require_plain_scores(node: Node) -> None:
    if (transform := post_transform(node)) != "NONE":
        raise Declined(f"its post_transform {transform} is not covered")
