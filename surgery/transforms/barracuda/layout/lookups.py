"""Gather. By constant indices it moves elements, and by computed ones it looks them up."""

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite.blocks import indicator
from surgery.transforms.barracuda.layout.elementwise import combine, infinity
from surgery.transforms.barracuda.layout.lines import Lines, dense, reduced
from surgery.transforms.barracuda.layout.movement import moved
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import Lowered, View, contents, count_to

MOST_COMPARISONS = 2**22


def is_too_large(node: Node) -> bool:
    """Whether it is a Gather whose every index would be compared with too many computed values."""
    if node.op != "Gather" or any(tensor.value is not None for tensor in node.inputs):
        return False
    return (node.inputs[0].size or 1) * (node.inputs[1].size or 1) > MOST_COMPARISONS


@lowers("Gather")
def gather(node: Node, scene: Scene) -> Lowered:
    b, data, indices = scene.canvas.b, scene.value(node.inputs[0]), scene.value(node.inputs[1])
    shape = scene.shape(node.inputs[0])
    axis = node.attrs.get("axis", 0) % len(shape)
    if not isinstance(indices, View):
        return moved(data, lambda x: x.take(scene.fixed(node.inputs[1]), axis))

    def from_front(x: Tensor) -> Tensor:
        return b.op("Add", x, b.op("Mul", indicator(b, "Less", x, 0), shape[axis]))

    column = combine([indices.at(indices.places[..., None])], from_front, scene)
    table = moved(data, lambda x: np.moveaxis(x, axis, 0).reshape(shape[axis], -1))
    # 1.0 picks a constant's rows by a product, which an infinity in any row would spoil.
    if isinstance(table, View) or (scene.canvas.version == "1.0" and not np.isfinite(table).all()):
        scene.original.assume(node.name, node.inputs[0], NOT_NAN)
        rows = _computed_rows(column, table, scene)
    else:
        rows = _constant_rows(column, table, scene)
    rank = indices.places.ndim
    places = rows.places.reshape(indices.places.shape + shape[:axis] + shape[axis + 1 :])
    return rows.at(np.moveaxis(places, range(rank), range(axis, axis + rank)))


def _constant_rows(column: View, table: Array, scene: Scene) -> View:
    canvas, b = scene.canvas, scene.canvas.b
    if canvas.version == "1.0":
        return dense(_one_hot(column, len(table), scene), table, 0, scene)
    lines = Lines.of(column, [-1])
    # Floor and Abs change no valid index, and show that each is whole and not negative.
    flat = b.op("Floor", b.op("Abs", canvas.reshape(lines.on_channels(scene).tensor, ())))
    found = b.op("Gather", canvas.constant(table), b.cast(flat, np.int32), axis=0)
    return lines.result(column.sheet.with_tensor(found, (lines.per_sample, 1, 1, table.shape[1])))


def _computed_rows(column: View, table: Lowered, scene: Scene) -> View:
    """The largest of the rows, once all but the wanted one are minus infinity."""
    canvas, chosen = scene.canvas, _one_hot(column, len(contents(table)), scene)

    def masked(mask: Tensor, x: Tensor) -> Tensor:
        return canvas.b.op("Min", infinity(mask, np.inf, canvas), x)

    pairs = combine([chosen.at(chosen.places[..., None]), table], masked, scene)
    return reduced("ReduceMax", pairs, [pairs.places.ndim - 2], scene)


def _one_hot(column: View, count: int, scene: Scene) -> View:
    b = scene.canvas.b

    def near(x: Tensor, classes: Tensor) -> Tensor:
        return indicator(b, "Less", b.op("Abs", b.op("Sub", x, classes)), 0.5)

    return combine([column, count_to(count)], near, scene)
