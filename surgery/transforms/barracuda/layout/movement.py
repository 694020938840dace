"""Ops that only move elements. Most of them add no node."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from surgery.core.graph import Array, Constant, Node
from surgery.core.graph.ops import RESHAPES
from surgery.transforms.barracuda.layout import views
from surgery.transforms.barracuda.layout.canvas import ONNX_AXIS
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import SAMPLES, Lowered, Unfit, View, contents

OPEN_END = 10**9  # what tf2onnx writes for "to the end"; an axis so long would take 4 GB


def moved(value: Lowered, move: Callable[[Array], Array]) -> Lowered:
    """Do to a view's places what would be done to a constant's values."""
    if isinstance(value, View):
        return value.at(np.asarray(move(value.places)))
    return np.asarray(move(value))


@lowers(*RESHAPES, "Dropout")
def reshape(node: Node, scene: Scene) -> Lowered:
    shape = scene.shape(node.outputs[0])
    result = moved(scene.value(node.inputs[0]), lambda x: x.reshape(shape))
    if isinstance(result, View):
        scene.batch.require_whole_samples(node.outputs[0], result)
    return result


@lowers("Transpose")
def transpose(node: Node, scene: Scene) -> Lowered:
    return moved(scene.value(node.inputs[0]), lambda x: x.transpose(node.attrs.get("perm")))


@lowers("Expand")
def expand(node: Node, scene: Scene) -> Lowered:
    (x, sizes), value = node.inputs, scene.value(node.inputs[0])
    origins, shape = scene.batch.origins, scene.shape(node.outputs[0])
    if isinstance(value, View) and origins[x] and not origins[sizes] <= origins[x]:
        # A batch of 1 is repeated for the other batch, as in a sum with that many zeros.
        sheet = scene.canvas.arrange(value.sheet, value.sheet.places().reshape(SAMPLES, 1, 1, -1))
        tensor = scene.canvas.as_map(sheet)
        for other in scene.inputs_behind(sizes):
            tensor = scene.canvas.b.op("Add", tensor, scene.zero_per_sample(other))
        value = View(sheet.with_tensor(tensor), value.places)
    return moved(value, lambda x: np.broadcast_to(x, shape))


@lowers("Tile")
def tile(node: Node, scene: Scene) -> Lowered:
    return moved(scene.value(node.inputs[0]), lambda x: np.tile(x, _setting(node, 1, "repeats")))


@lowers("ConstantOfShape")
def constant_of_shape(node: Node, scene: Scene) -> Lowered:
    fill = np.ravel(node.attrs.get("value", np.float32(0)))[0]
    return np.broadcast_to(fill, scene.shape(node.outputs[0]))


@lowers("Slice")
def strided_slice(node: Node, scene: Scene) -> Lowered:
    if node in scene.batch.caps:
        x = scene.view(node.inputs[0])
        views.one_sample(x.places, x.sheet.size)  # refuses samples that are out of order
        kept = scene.canvas.b.slice(x.sheet.tensor, 0, 0, scene.batch.caps[node] * x.sheet.nhwc[0])
        return View(x.sheet.with_tensor(kept), x.places)
    if start_tensor := node.input(1):
        scene.batch.require_steady(start_tensor)
    starts, ends = _setting(node, 1, "starts"), _setting(node, 2, "ends")
    axes = _setting(node, 3, "axes", range(len(starts)))
    steps = _setting(node, 4, "steps", [1] * len(starts))
    shape = scene.shape(node.inputs[0])
    cuts = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if axis % len(shape) in scene.batch.axes(node.inputs[0]):
            open_ended = end >= OPEN_END or not isinstance(node.input(2), Constant | None)
            if not (open_ended and 0 <= start < step):
                raise Unfit("takes part of a free batch")
        # Going backwards from before the first element, ONNX starts at it and NumPy takes nothing.
        cuts[axis] = slice(max(start, -shape[axis]), end, step)
    return moved(scene.value(node.inputs[0]), lambda x: x[tuple(cuts)])


@lowers("Split")
def split(node: Node, scene: Scene) -> list[Lowered]:
    axis, value = node.attrs.get("axis", 0), scene.value(node.inputs[0])
    bounds = np.cumsum([scene.shape(output)[axis] for output in node.outputs])[:-1]
    if isinstance(value, View):
        return [value.at(part) for part in np.split(value.places, bounds, axis)]
    return [*np.split(value, bounds, axis)]


@lowers("DepthToSpace", "SpaceToDepth")
def shuffle_blocks(node: Node, scene: Scene) -> Lowered:
    """Barracuda has both, and they are much smaller than the Gather that would stand for them."""
    x, block = scene.view(node.inputs[0]), node.attrs["blocksize"]
    # Opset 9 has no mode, so the channels are reordered on the side that has the blocks in them.
    is_crd = node.attrs.get("mode", "DCR") == "CRD"
    if is_crd and node.op == "DepthToSpace":
        x = _swap_channels(x, -1, block**2)
    result = scene.canvas.b.op(node.op, scene.present(x), blocksize=block)
    y = scene.admit(result, scene.shape(node.outputs[0]), batched=x.sheet.batched)
    return _swap_channels(y, block**2, -1) if is_crd and node.op == "SpaceToDepth" else y


def _swap_channels(x: View, outer: int, inner: int) -> View:
    count, _, *size = x.places.shape
    blocks = x.places.reshape(count, outer, inner, *size).swapaxes(1, 2)
    return x.at(blocks.reshape(x.places.shape))


@lowers("Pad")
def pad(node: Node, scene: Scene) -> Lowered:
    value, rank = scene.value(node.inputs[0]), len(scene.shape(node.inputs[0]))
    mode, given = node.attrs.get("mode", "constant"), node.input(2)
    fill = scene.value(given) if given and given.size else np.array(node.attrs.get("value", 0))
    widths = np.zeros((rank, 2), int)
    axes = _setting(node, 3, "axes", range(rank))
    widths[axes] = np.reshape(_setting(node, 1, "pads"), (2, -1)).T
    if pads_tensor := node.input(1):
        scene.batch.require_steady(pads_tensor)
    if (np.minimum(widths, 0).sum(axis=1) <= np.negative(contents(value).shape)).any():
        raise Unfit("crops an axis away, and Barracuda has no empty tensors")
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)
    value, widths = moved(value, lambda x: x[kept]), np.maximum(widths, 0)
    if mode != "constant":
        return moved(value, lambda x: np.pad(x, widths, mode))
    is_spatial = rank == 4 and not widths[:2].any()
    if isinstance(value, View) and is_spatial and not isinstance(fill, View):
        pads = widths.T.ravel().tolist()
        padded = scene.canvas.b.op("Pad", scene.present(value), pads=pads, value=float(fill.item()))
        return scene.admit(padded, scene.shape(node.outputs[0]), batched=value.sheet.batched)
    for axis in np.flatnonzero(widths.any(axis=1)):
        shape = contents(value).shape
        sizes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in widths[axis]]
        ends = [_filled(fill, size, value, scene) for size in sizes]
        value = join([ends[0], value, ends[1]], int(axis), scene)
    return value


def _filled(fill: Lowered, shape: tuple[int, ...], beside: Lowered, scene: Scene) -> Lowered:
    """One number all over. If that is computed, it gets the batch of the tensor beside it."""
    if not isinstance(fill, View) or not math.prod(shape):
        return np.full(shape, contents(fill).item())
    if not isinstance(beside, View) or not beside.sheet.batched:
        return fill.at(np.full(shape, fill.places.item()))
    number = scene.canvas.as_map(scene.canvas.arrange(fill.sheet, fill.places.reshape(1, 1, 1, 1)))
    column = scene.canvas.b.op("Add", scene.zero_per_sample(beside.sheet), number)
    samples = beside.places // beside.sheet.size
    first = tuple(slice(None if a == b else 1) for a, b in zip(shape, samples.shape, strict=True))
    return View(
        beside.sheet.with_tensor(column, (1, 1, 1, 1)), np.broadcast_to(samples[first], shape)
    )


@lowers("Concat")
def concat(node: Node, scene: Scene) -> Lowered:
    axis = node.attrs["axis"] % len(scene.shape(node.outputs[0]))
    return join([scene.value(tensor) for tensor in node.inputs if tensor.size], axis, scene)


def join(parts: Sequence[Lowered], axis: int, scene: Scene) -> Lowered:
    """Concatenate along whichever axis of the sheets spares the largest part a reordering."""
    parts = [part for part in parts if contents(part).size] or parts[:1]
    live = [part for part in parts if isinstance(part, View)]
    one_sheet = len(live) == len(parts) and len({part.sheet for part in live}) == 1
    if one_sheet or not live:
        return moved(parts[0], lambda _: np.concatenate([*map(contents, parts)], axis))
    main = max(live, key=lambda part: part.places.size)
    if any(part.sheet.batched != main.sheet.batched for part in live):
        raise Unfit("joins a tensor that has a free batch to one that has none")
    order = views.axes_by_stride(main)
    if axis == 1 and main.places.ndim == 4 and main.places.shape[1] == 1:
        order = [*(a for a in order if a != axis), axis]
    outer = math.prod(main.places.shape[a] for a in order[: order.index(axis)])
    inner = math.prod(main.places.shape[a] for a in order[order.index(axis) + 1 :])
    if outer % main.sheet.samples:
        raise Unfit("joins tensors along a free batch")
    nhwc = _joining_shape(main, outer // main.sheet.samples, inner)
    sheets = []
    for part in parts:
        block = contents(part).transpose(order).reshape(main.sheet.samples, *nhwc[1:])
        if isinstance(part, View):
            sheets.append(scene.canvas.arrange(part.sheet, block))
        else:
            sheets.append(scene.spread(block, like=main.sheet))
    flat = all(sheet.tensor.rank == 2 for sheet in sheets) and nhwc[3] == -1
    tensors = [sheet.tensor if flat else scene.canvas.as_map(sheet) for sheet in sheets]
    along = nhwc.index(-1)
    sizes = [sum(sheet.nhwc[along] for sheet in sheets) if size == -1 else size for size in nhwc]
    joined = main.sheet.with_tensor(scene.canvas.b.concat(tensors, ONNX_AXIS[along]), sizes)
    shape = [-1 if a == axis else main.places.shape[a] for a in order]
    return View(joined, joined.places().reshape(shape).transpose(np.argsort(order)))


def _joining_shape(main: View, outer: int, inner: int) -> views.NhwcShape:
    """The shape of each part, with -1 for the axis along which they are joined."""
    channels = main.sheet.nhwc[3]
    if inner == 1 or (outer == 1 and channels == main.sheet.size):
        return main.sheet.map_shape(outer, -1)
    return 1, outer, -1, inner if inner % channels else channels


def _setting(node: Node, index: int, name: str, default: Sequence[int] = ()) -> list[int]:
    value = node.operand(index, name, list(default))
    if value is None:
        raise Unfit(f"computes its {name}")
    return value
