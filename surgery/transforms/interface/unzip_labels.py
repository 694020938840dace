"""A classifier's maps and text, which no importer holds, as plain tensors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change, Converted
from surgery.core.contract.labels import Labelled
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import RESHAPES
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Program
from surgery.rewrite import Builder

ZIP_MAP = "ai.onnx.ml.ZipMap"
LOOKUPS = ("ai.onnx.ml.ArrayFeatureExtractor", "Gather")
# By op, its attribute of text and the one of numbers that takes its place.
TEXT_ATTRIBUTES = {
    "ai.onnx.ml.LabelEncoder": ("values_strings", "values_int64s"),
    "ai.onnx.ml.LinearClassifier": ("classlabels_strings", "classlabels_ints"),
    "ai.onnx.ml.SVMClassifier": ("classlabels_strings", "classlabels_ints"),
    "ai.onnx.ml.TreeEnsembleClassifier": ("classlabels_strings", "classlabels_int64s"),
}


@transform("unzip_labels")
class UnzipLabels:
    """Make the outputs of a scikit-learn, XGBoost or LightGBM classifier plain tensors.

    A ZipMap's probabilities become a row for each example, and a label of text becomes its
    position. The manifest's `labels` lists, for each such output, what the positions stand for.
    """

    def apply(self, program: Program) -> list[Change]:
        labels: dict[str, Sequence[int | str]] = {}
        conversions = {}
        for output in labelled_outputs(program):
            half = program.half_with(output)
            if zip_map := _zip_map_behind(output):
                labels[output.name] = _unzip(half, zip_map, output)
                conversions[output.name] = partial(_as_rows, labels[output.name])
            else:
                labels[output.name] = _number(half, output)
                conversions[output.name] = partial(_as_positions, labels[output.name])
            half.forget_unused_domains()
        for half in program.halves:
            for unread in _unread_labels(half):
                _number(half, unread)
        return [Converted(outputs=conversions), Labelled(labels)]


def labelled_outputs(program: Program) -> list[Tensor]:
    return [t for t in program.outputs if _zip_map_behind(t) or _is_text(t)]


def _unread_labels(program: Program) -> list[Tensor]:
    """An ensemble, such as AdaBoost, reads only its members' probabilities."""
    labels = (node.outputs[0] for node in program.graph.nodes if _holds_labels(node))
    return [t for t in labels if _is_text(t) and not t.consumers and t not in program.graph.outputs]


def _is_text(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "O"


def _zip_map_behind(output: Tensor) -> Node | None:
    node = output.producer
    while node and node.full_op == "Identity":
        node = node.inputs[0].producer
    return node if node and node.full_op == ZIP_MAP else None


def _unzip(program: Program, zip_map: Node, output: Tensor) -> list[int | str]:
    labels = zip_map.attrs.get("classlabels_strings") or zip_map.attrs["classlabels_int64s"]
    b, scores, last = Builder(program, output.name), zip_map.inputs[0], output.producer
    assert last
    rows = b.unsqueeze(scores, [0]) if scores.rank == 1 else scores
    output.declared = output.other_type = None
    program.graph.nodes.remove(last)
    b.replace(last, [rows])
    return list(labels)


def _number(program: Program, output: Tensor) -> list[str]:
    """Put positions where the text comes from. Only this output may read it."""
    text, node = output, output.producer
    while node and not _holds_labels(node) and _only_moves_text(node):
        text.declared = None
        if node.op == "Cast":
            node.attrs["to"] = onnx_dtype(np.int64)
        text, node = node.inputs[0], node.inputs[0].producer
        if len(text.consumers) > 1 or text in program.graph.outputs:
            node = None
    if not node or not _holds_labels(node):
        message = f'"{output.name}" is text that does not come straight from a list of labels'
        raise SurgeryError(message, "leave it out with drop_outputs or --keep")
    text.declared = None
    if node.full_op in LOOKUPS:
        table = np.asarray(node.inputs[0].value)
        labels, positions = _positions_of([_decoded(label) for label in table.flat])
        numbers = np.reshape(positions, table.shape)
        node.inputs[0] = Builder(program, node.name).constant(numbers, np.int64)
        return labels
    old, new = TEXT_ATTRIBUTES[node.full_op]
    listed = node.attrs.pop(old)
    if node.op == "LabelEncoder":
        listed = [*listed, node.attrs.pop("default_string", "_Unused")]
    labels, node.attrs[new] = _positions_of(listed)
    if node.op == "LabelEncoder":
        node.attrs["default_int64"] = node.attrs[new].pop()
    return labels


def _holds_labels(node: Node) -> bool:
    if node.full_op in LOOKUPS:
        return isinstance(node.inputs[0], Constant)
    return node.full_op in TEXT_ATTRIBUTES and TEXT_ATTRIBUTES[node.full_op][0] in node.attrs


def _only_moves_text(node: Node) -> bool:
    return node.full_op in RESHAPES | {"Cast", "Identity"} and _is_text(node.inputs[0])


def _decoded(label: bytes | str) -> str:
    return label.decode() if isinstance(label, bytes) else label


def _positions_of(listed: Sequence[str]) -> tuple[list[str], list[int]]:
    places = {label: place for place, label in enumerate(dict.fromkeys(listed))}
    return list(places), [places[label] for label in listed]


def _as_rows(labels: Sequence[int | str], maps: Sequence[dict[int | str, float]]) -> Array:
    rows = [[shares[label] for label in labels] for shares in maps]
    return np.array(rows, np.float32).reshape(len(maps), len(labels))


def _as_positions(labels: Sequence[int | str], text: Array) -> Array:
    return np.array([labels.index(label) for label in text.flat], np.int64).reshape(text.shape)
