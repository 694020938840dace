"""Matrix products."""

from typing import TypeAlias

from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder
from surgery.rewrite.blocks import scale, take
from surgery.rewrite.known import rank_of, size_of
from surgery.transforms.lower.decompositions.table import decomposition

Labelled: TypeAlias = tuple[Tensor, str]  # a tensor, and a letter for each of its axes

ELLIPSIS_LABELS = "0123456789"
ADDED_ROW, ADDED_COLUMN = "<>"  # label the axes of size 1 that make a vector a matrix


@decomposition("Gemm")
def gemm(node: Node, b: Builder) -> Tensor:
    left = _transposed(b, node.inputs[0]) if node.attrs.get("transA") else node.inputs[0]
    right = _transposed(b, node.inputs[1]) if node.attrs.get("transB") else node.inputs[1]
    y = scale(b, b.op("MatMul", left, right), node.attrs.get("alpha", 1))
    bias, beta = node.input(2), node.attrs.get("beta", 1)
    return b.op("Add", y, scale(b, bias, beta)) if bias and beta else y


@decomposition("Einsum")
def einsum(node: Node, b: Builder) -> Tensor:
    terms, result = parse_equation(node)
    done, *waiting = (_diagonal(b, term) for term in zip(node.inputs, terms, strict=True))
    while waiting:
        following = waiting.pop(0)
        needed = result + "".join(labels for _, labels in waiting)
        done = _summed(b, done, needed + following[1])
        done = _multiplied(b, done, _summed(b, following, needed + done[1]), needed)
    return _arranged(b, _summed(b, done, result), result)


def _transposed(b: Builder, matrix: Tensor) -> Tensor:
    value = matrix.value
    return b.transpose(matrix, [1, 0]) if value is None else b.constant(value.T)


def parse_equation(node: Node) -> tuple[list[str], str]:
    """The labels of each input and of the result, with digits for the axes of an ellipsis."""
    given, arrow, result = node.attrs["equation"].replace(" ", "").partition("->")
    terms, widest = [], ""
    for term, tensor in zip(given.split(","), node.inputs, strict=True):
        count = rank_of(tensor) - len(term.replace("...", ""))
        digits = ELLIPSIS_LABELS[len(ELLIPSIS_LABELS) - count :]
        terms.append(term.replace("...", digits))
        widest = max(widest, digits, key=len)
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    return terms, result.replace("...", widest)


def _diagonal(b: Builder, term: Labelled) -> Labelled:
    """The entries at which the axes that share a label have the same index."""
    tensor, labels = term
    label = next((label for label in labels if labels.count(label) > 1), None)
    if label is None:
        return term
    first, second = labels.index(label), labels.rindex(label)
    others = [axis for axis in range(len(labels)) if axis not in (first, second)]
    size, kept = size_of(tensor, first), [0] * len(others)
    flat = b.op("Reshape", b.transpose(tensor, [*others, first, second]), [*kept, size * size])
    picked = take(b, flat, len(others), range(0, size * size, size + 1))
    return _diagonal(b, (picked, "".join(labels[axis] for axis in others) + label))


def _summed(b: Builder, term: Labelled, needed: str) -> Labelled:
    tensor, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    kept = "".join(label for label in labels if label in needed)
    return (b.reduce("ReduceSum", tensor, axes, keepdims=False) if axes else tensor), kept


def _arranged(b: Builder, term: Labelled, order: str) -> Tensor:
    """The axes in this order, with size 1 for each label that the term lacks."""
    tensor, labels = term
    tensor = b.transpose(tensor, [labels.index(label) for label in order if label in labels])
    missing = [axis for axis, label in enumerate(order) if label not in labels]
    return b.unsqueeze(tensor, missing) if missing else tensor


def _multiplied(b: Builder, left: Labelled, right: Labelled, needed: str) -> Labelled:
    """One MatMul over the last shared label. Other labels broadcast, so no size need be known."""
    every = "".join(dict.fromkeys(left[1] + right[1]))
    inner = _last_unshared(every, needed)
    if not inner:
        return b.op("Mul", _arranged(b, left, every), _arranged(b, right, every)), every
    row = _last_unshared(left[1], right[1]) or ADDED_ROW
    column = _last_unshared(right[1], left[1]) or ADDED_COLUMN
    batch = "".join(label for label in every if label not in row + inner + column)
    right_batch = batch if set(batch) & set(right[1]) else ""
    rows = _arranged(b, left, batch + row + inner)
    columns = _arranged(b, right, right_batch + inner + column)
    product = b.op("MatMul", rows, columns)
    labels = batch + row + column
    added = [axis for axis, label in enumerate(labels) if label not in every]
    tensor = b.squeeze(product, added) if added else product
    return _summed(b, (tensor, "".join(label for label in labels if label in every)), needed)


def _last_unshared(labels: str, others: str) -> str:
    return next((label for label in reversed(labels) if label not in others), "")
