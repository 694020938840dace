"""TensorRT's plugin for detections, as ONNX's NonMaxSuppression with padded results."""

from typing import Any

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.from_proto import EXPORT_AGAIN
from surgery.rewrite.blocks import length, positions, scale, take
from surgery.rewrite.builder import Builder
from surgery.rewrite.known import dtype_of, rank_of, size_of
from surgery.rewrite.node_rewrite import Declined, Results

# TensorRT goes by the name alone, and exporters give it either domain.
EFFICIENT_NMS = ("TRT.EfficientNMS_TRT", "EfficientNMS_TRT")
NO_SCORE = float(np.finfo(np.float32).min)


def efficient_nms(node: Node, b: Builder) -> Results:
    """For each image: how many boxes it keeps, then those, their scores and their classes.

    The best come first, and zeros fill the rest. TensorRT looks only at the best few thousand
    candidates, and this at all of them.
    """
    if b.program.opset < 11:
        raise Declined("its ranking needs opset 11", "run set_opset first")
    boxes, scores, most = _corners(node, b), _scores(node, b), _stated(node, "max_output_boxes")
    classes = None
    if node.attrs.get("class_agnostic"):
        classes = b.op("ArgMax", scores, axis=2, keepdims=0)
        scores = b.reduce("ReduceMax", scores, [2], keepdims=True)
    # TensorRT's comparisons include their limits, and ONNX's do not.
    overlap, score = (_just_below(_stated(node, f"{name}_threshold")) for name in ("iou", "score"))
    by_class = b.transpose(scores, [0, 2, 1])
    selected = b.op("NonMaxSuppression", boxes, by_class, [most], overlap.clip(0), score)
    image, kind, box = (b.op("Gather", selected, np.array(i), axis=1) for i in range(3))
    row = b.op("Add", b.op("Mul", image, length(b, scores, 1)), box)
    found = _picked(b, scores, b.op("Add", b.op("Mul", row, length(b, scores, 2)), kind))
    best, places = _best_of_each_image(b, found, image, scores, most)
    is_kept = b.op("Greater", best, NO_SCORE)

    def ranked(values: Tensor) -> Tensor:
        padded = b.concat([values, b.constant(np.zeros(most), np.int64)], 0)
        return b.op("Gather", padded, places)

    rows = ranked(row)
    kinds = ranked(kind) if classes is None else _picked(b, classes, rows)
    corners = b.op("Gather", b.op("Reshape", boxes, [-1, 4]), rows)
    flags, dtype = b.cast(is_kept, np.int32), dtype_of(node.inputs[0])
    return [
        b.reduce("ReduceSum", flags, [1], keepdims=True),
        b.cast(b.op("Where", b.unsqueeze(is_kept, [2]), corners, 0), dtype),
        b.cast(b.op("Where", is_kept, best, 0), dtype),
        b.op("Mul", b.cast(kinds, np.int32), flags),
    ]


def _corners(node: Node, b: Builder) -> Tensor:
    boxes = b.cast(node.inputs[0], np.float32)
    if node.input(2) or (rank_of(boxes) == 4 and size_of(boxes, 2) != 1):
        raise Declined("it decodes anchors or has a box for each class, which is not covered")
    if rank_of(boxes) == 4:
        boxes = b.squeeze(boxes, [2])
    if not node.attrs.get("box_coding"):
        return boxes
    centres, reach = take(b, boxes, 2, [0, 1]), scale(b, take(b, boxes, 2, [2, 3]), 0.5)
    return b.concat([b.op("Sub", centres, reach), b.op("Add", centres, reach)], 2)


def _scores(node: Node, b: Builder) -> Tensor:
    scores = b.cast(node.inputs[1], np.float32)
    if node.attrs.get("score_activation"):
        scores = b.op("Sigmoid", scores)
    background = np.ravel(node.attrs.get("background_class", -1))[0]  # YOLOv7 gives a list
    if background < 0:
        return scores
    is_background = np.arange(size_of(scores, 2)) == background
    return b.op("Where", is_background, np.array(NO_SCORE, np.float32), scores)


def _best_of_each_image(
    b: Builder, found: Tensor, image: Tensor, scores: Tensor, most: int
) -> list[Tensor]:
    """The highest of `found`, which holds those of all images, and their places in it."""
    padded = b.concat([found, b.constant(np.full(most, NO_SCORE), np.float32)], 0)
    owners = b.concat([image, b.constant(np.full(most, -1), np.int64)], 0)
    is_own = b.op("Equal", b.op("Reshape", positions(b, scores, 0), [-1, 1]), owners)
    return list(b.node("TopK", b.op("Where", is_own, padded, NO_SCORE), [most], outputs=2).outputs)


def _stated(node: Node, name: str) -> Any:
    if not isinstance(node.attrs.get(name), int | float):
        raise Declined(f"it lacks its attribute {name}", EXPORT_AGAIN)
    return node.attrs[name]


def _picked(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    return b.op("Gather", b.op("Reshape", x, [-1]), indices)


def _just_below(limit: float) -> Array:
    """Denormal numbers are passed over, since many processors take them for zero."""
    below = np.nextafter(np.float32(limit), np.float32(-np.inf))
    return np.array([below if limit else -np.finfo(np.float32).tiny], np.float32)
