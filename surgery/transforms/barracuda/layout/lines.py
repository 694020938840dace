"""Ops that work along some axes of a tensor: reductions, Softmax and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.graph import Array, Node, is_float
from surgery.rewrite.blocks import scale
from surgery.transforms.barracuda.layout.elementwise import combine, truncate
from surgery.transforms.barracuda.layout.movement import moved
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import Lowered, Sheet, Unfit, View
from surgery.transforms.lower.flatten_softmax import softmax_axes

GLOBAL_POOLS = {"ReduceMax": "GlobalMaxPool", "ReduceMean": "GlobalAveragePool"}


@dataclass(frozen=True)
class Lines:
    """A view as a table with one line per row, both rows and columns in the order of memory."""

    sheet: Sheet
    table: Array
    rows: Array  # the table's row for each index of the other axes, and in their shape
    columns: Array  # the index along the line that each column stands for

    @classmethod
    def of(cls, view: View, axes: Sequence[int]) -> "Lines":
        places = np.moveaxis(view.places, axes, range(-len(axes), 0))
        others = places.shape[: places.ndim - len(axes)]
        table = places.reshape(math.prod(others), -1)
        if len(table) % view.sheet.samples or np.ptp(table[0] // view.sheet.size):
            raise Unfit("works across the samples of a free batch")
        rows, columns = np.argsort(table[:, 0], kind="stable"), np.argsort(table[0], kind="stable")
        return cls(view.sheet, table[rows][:, columns], np.argsort(rows).reshape(others), columns)

    @property
    def per_sample(self) -> int:
        return len(self.table) // self.sheet.samples

    def on_channels(self, scene: Scene) -> Sheet:
        nhwc = self.sheet.map_shape(self.per_sample, len(self.columns))
        return scene.canvas.arrange(self.sheet, self.table.reshape(-1, *nhwc[1:]))

    def on_width(self) -> Array | None:
        """The places as [N, H, W, C] with the lines along W, if that is how memory has them."""
        inner = int(np.searchsorted(self.table[:, 0], self.table[0, min(1, len(self.columns) - 1)]))
        if inner < 2 or self.per_sample % inner:
            return None
        return self.table.reshape(self.sheet.samples, -1, inner, len(self.columns)).swapaxes(2, 3)

    def result(self, sheet: Sheet) -> View:
        """View a sheet that holds one new line for each row. That line is the last axis."""
        return View(sheet, sheet.places().reshape(len(self.table), -1)[self.rows])


def reduced(op: str, view: View, axes: Sequence[int], scene: Scene) -> View:
    """The reduction, with its axes kept."""
    canvas, lines = scene.canvas, Lines.of(view, axes)
    across = lines.on_width()
    if across is not None and across.shape[1] == 1 and op in GLOBAL_POOLS:
        nhwc = view.sheet.map_shape(*across.shape[2:])
        sheet = canvas.arrange(view.sheet, across.reshape(-1, *nhwc[1:]))
        tensor = canvas.b.op(GLOBAL_POOLS[op], canvas.as_map(sheet))
        result = sheet.with_tensor(tensor, (1, 1, 1, nhwc[3]))
    elif across is not None and canvas.version != "1.0":
        sheet = canvas.arrange(view.sheet, across)
        tensor = canvas.b.reduce(op, canvas.as_map(sheet), [3], keepdims=True)
        result = sheet.with_tensor(tensor, (*sheet.nhwc[:2], 1, sheet.nhwc[3]))
    else:
        sheet = lines.on_channels(scene)
        tensor = canvas.b.reduce(op, sheet.tensor, [1], keepdims=True)
        result = sheet.with_tensor(tensor, (*sheet.nhwc[:3], 1))
    shape = [1 if axis in axes else size for axis, size in enumerate(view.places.shape)]
    return View(result, lines.result(result).places.reshape(shape))


@lowers("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", *GLOBAL_POOLS.values())
def reduction(node: Node, scene: Scene) -> Lowered:
    view = scene.view(node.inputs[0])
    op, axes, rank = node.op, node.operand(1, "axes", []), view.places.ndim
    if op in GLOBAL_POOLS.values():
        op, axes = "ReduceMax" if op == "GlobalMaxPool" else "ReduceMean", range(2, rank)
    if axes is None:
        raise Unfit("computes its axes")
    if not axes and node.attrs.get("noop_with_empty_axes"):
        return view
    result = reduced(op, view, sorted({axis % rank for axis in axes or range(rank)}), scene)
    if op == "ReduceMean" and not is_float(node.outputs[0].dtype):
        result = combine([result], lambda x: truncate(scene.canvas.b, x), scene)
    return result.reshaped(*scene.shape(node.outputs[0]))


@lowers("LogSoftmax", "Softmax")
def softmax(node: Node, scene: Scene) -> View:
    b, x = scene.canvas.b, scene.view(node.inputs[0])
    axes = softmax_axes(node, scene.original.opset)
    if not axes or not set(axes) <= set(range(x.places.ndim)):
        raise Unfit("has an axis that its input lacks")
    lines = Lines.of(x, axes)
    # Barracuda's own LogSoftmax takes the logarithm last, so unlikely classes come out infinite.
    if node.op == "Softmax" and lines.per_sample == 1:
        row = lines.on_channels(scene)
        flat = scene.canvas.reshape(row.tensor, row.nhwc[3:])
        result = lines.result(row.with_tensor(b.op("Softmax", flat, axis=1)))
        places = result.places[..., np.argsort(lines.columns)]
        places = places.reshape(*lines.rows.shape, *(x.places.shape[a] for a in axes))
        return result.at(np.moveaxis(places, range(-len(axes), 0), axes))
    peak = reduced("ReduceMax", x, axes, scene)
    shifted = combine([x, peak], lambda x, y: b.op("Sub", x, y), scene)
    powers = combine([shifted], lambda x: b.op("Exp", x), scene)
    total = reduced("ReduceSum", powers, axes, scene)
    if node.op == "Softmax":
        return combine([powers, total], lambda x, y: b.op("Div", x, y), scene)
    return combine([shifted, total], lambda x, y: b.op("Sub", x, b.op("Log", y)), scene)


@lowers("Gemm")
def gemm(node: Node, scene: Scene) -> Lowered:
    return moved(_gemm(node, scene), lambda z: z.reshape(scene.shape(node.outputs[0])))


def _gemm(node: Node, scene: Scene) -> View:
    b, attrs = scene.canvas.b, node.attrs
    x, y = _factors(node, scene)
    x = moved(x, np.atleast_2d)
    x = moved(x, _turned) if attrs.get("transA") else x
    y = moved(y, _turned) if attrs.get("transB") else y
    alpha, beta = attrs.get("alpha", 1.0), attrs.get("beta", 1.0)
    bias = scene.value(node.inputs[2]) if node.input(2) else np.zeros(1, np.float32)
    if not isinstance(bias, View):
        bias = beta * bias
        one_row = math.prod(bias.shape[:-1]) == 1
        if isinstance(x, View) and not isinstance(y, View) and y.ndim == 2 and one_row:
            return dense(x, alpha * y, bias.ravel(), scene)
    elif beta != 1:
        bias = combine([bias], lambda x: scale(b, x, beta), scene)
    product = _product(x, y, scene)
    return combine([product, bias], lambda p, c: b.op("Add", scale(b, p, alpha), c), scene)


@lowers("MatMul")
def matmul(node: Node, scene: Scene) -> Lowered:
    x, y = _factors(node, scene)
    x = moved(x, np.atleast_2d)
    y = moved(y, lambda matrix: matrix[:, None] if matrix.ndim == 1 else matrix)
    return moved(_product(x, y, scene), lambda z: z.reshape(scene.shape(node.outputs[0])))


def _turned(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _factors(node: Node, scene: Scene) -> tuple[Lowered, Lowered]:
    x, y = scene.value(node.inputs[0]), scene.value(node.inputs[1])
    return x if isinstance(y, View) else scene.view(node.inputs[0]), y


def _product(x: Lowered, y: Lowered, scene: Scene) -> View:
    """The matrix product of operands of rank 2 or more, one of them a view."""
    if isinstance(x, View) and not isinstance(y, View) and y.ndim == 2:
        return dense(x, y, 0, scene)
    if isinstance(y, View) and not isinstance(x, View) and x.ndim == 2:
        turned = dense(y.at(y.places.swapaxes(-1, -2)), x.T, 0, scene)
        return turned.at(turned.places.swapaxes(-1, -2))
    b = scene.canvas.b
    if isinstance(x, View) and isinstance(y, View) and scene.canvas.version >= "2.0":
        stack = np.broadcast_shapes(x.places.shape[:-2], y.places.shape[:-2])
        samples = x.sheet.samples
        if samples == y.sheet.samples and math.prod(stack) % samples == 0:
            factors = [scene.present(_stacked(view, stack)) for view in (x, y)]
            size = x.places.shape[-2], y.places.shape[-1]
            shape = (samples, math.prod(stack) // samples, *size)
            result = scene.admit(b.op("MatMul", *factors), shape, batched=x.sheet.batched)
            return result.reshaped(*stack, *size)
    rows = moved(x, lambda matrix: matrix[..., None, :])
    columns = moved(y, lambda matrix: matrix.swapaxes(-1, -2)[..., None, :, :])
    pair = [rows, columns] if isinstance(rows, View) else [columns, rows]
    terms = combine(pair, lambda *xs: b.op("Mul", *xs), scene)
    total = reduced("ReduceSum", terms, [terms.places.ndim - 1], scene)
    return total.at(total.places[..., 0])


def _stacked(view: View, stack: tuple[int, ...]) -> View:
    """The view's matrices, broadcast to `stack`, as [samples, matrices, rows, columns]."""
    size = view.places.shape[-2:]
    places = np.broadcast_to(view.places, stack + size)
    return view.at(places.reshape(view.sheet.samples, -1, *size))


def dense(x: View, weights: Array, bias: Array | float, scene: Scene) -> View:
    """A Gemm where each sample has one row, and otherwise a 1 x 1 Conv."""
    canvas, lines = scene.canvas, Lines.of(x, [-1])
    weights, count = weights[lines.columns], weights.shape[1]
    biases = canvas.constant(np.broadcast_to(bias, count))
    if lines.per_sample > 1:
        sheet = lines.on_channels(scene)
        kernel = canvas.constant(weights.T[:, :, None, None])
        tensor = canvas.b.op("Conv", canvas.as_map(sheet), kernel, biases, kernel_shape=[1, 1])
        return lines.result(sheet.with_tensor(tensor, (*sheet.nhwc[:3], count)))
    rows, height, width, channels = x.sheet.nhwc
    if rows == 1 and height * width > 1 and len(weights) == x.sheet.size:
        # A whole feature map is flattened as it is, which the weights' order makes up for.
        sheet = canvas.arrange(x.sheet, lines.table.reshape(-1, height, width, channels))
        weights = weights.reshape(-1, channels, count).swapaxes(0, 1).reshape(-1, count)
        if canvas.version == "2.0":  # which takes a Flatten for a change to NHWC
            flat = canvas.reshape(sheet.tensor, (len(weights),))
        else:
            flat = canvas.b.op("Flatten", sheet.tensor)
    else:
        flat = canvas.reshape(lines.on_channels(scene).tensor, (len(weights),))
    tensor = canvas.b.op("Gemm", flat, canvas.constant(weights), biases)
    return lines.result(x.sheet.with_tensor(tensor, (1, 1, 1, count)))
