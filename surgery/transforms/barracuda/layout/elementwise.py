"""Ops that work element by element. Integers and truth values are held as floats."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Constant, DType, Node, Tensor, is_float
from surgery.core.graph.ops import COMPARISONS
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite import Builder
from surgery.rewrite.blocks import indicator
from surgery.rewrite.rounding import declare_skipped_rounding
from surgery.transforms.barracuda.layout import views
from surgery.transforms.barracuda.layout.canvas import TO_NCHW, Canvas
from surgery.transforms.barracuda.layout.importers import ACTIVATIONS
from surgery.transforms.barracuda.layout.movement import join, moved
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import Lowered, NhwcShape, Sheet, Unfit, View
from surgery.transforms.barracuda.operands import spread_mask

Computation: TypeAlias = Callable[..., Tensor]

COMMUTATIVE = {"Add": "Add", "And": "Mul", "Max": "Max", "Min": "Min", "Mul": "Mul"}
COMMUTATIVE |= {"Or": "Max", "Sum": "Add"}


def combine(
    operands: Sequence[Lowered], compute: Computation, scene: Scene, *, as_maps: bool = False
) -> View:
    """Bring the operands, one of them a view, into one order, and pass them to `compute`."""
    canvas, arrays = scene.canvas, [views.contents(operand) for operand in operands]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    views.require_room(shape)
    live = [x for x in operands if isinstance(x, View)]
    main = max(live, key=lambda view: (view.sheet.batched, view.places.size))
    nhwc, places = _own_order(main, live, shape) or _order_by_axes(main, live, shape)
    aligned: list[Sheet | Array] = []
    for operand, array in zip(operands, arrays, strict=True):
        if array.size == 1 and not isinstance(operand, View):
            aligned.append(array.reshape(1, 1, 1, 1))
            continue
        laid = np.empty(places.size, array.dtype)
        laid[places] = array
        laid = laid.reshape(-1, *nhwc[1:])
        if main.sheet.batched and not (isinstance(operand, View) and operand.sheet.batched):
            laid = views.one_sample(laid)
        laid = views.shrunk(laid)
        aligned.append(canvas.arrange(operand.sheet, laid) if isinstance(operand, View) else laid)
    has_map = any(isinstance(x, Sheet) and x.tensor.rank == 4 for x in aligned)
    as_maps = as_maps or has_map or nhwc[1:3] != (1, 1)
    result = compute(*(_spelt(x, scene, as_maps=as_maps) for x in aligned))
    # Where every operand repeats along an axis, so does the result, and it is computed once.
    shapes = (x.nhwc if isinstance(x, Sheet) else x.shape for x in aligned)
    sheet = main.sheet.with_tensor(result, np.broadcast_shapes(*shapes))
    if sheet.nhwc != nhwc:
        places = np.broadcast_to(sheet.places(), (sheet.samples, *nhwc[1:])).ravel()[places]
    return View(sheet, places)


def _own_order(
    main: View, live: Sequence[View], shape: tuple[int, ...]
) -> tuple[NhwcShape, Array] | None:
    """The order that the main operand has in memory, unless a view would have to be repeated."""
    size, sheet = math.prod(shape), main.sheet
    if any(view.places.size not in (1, size) for view in live) or main.places.size < size:
        return None
    places = views.ranks_of(main.places).reshape(shape)
    if places.max() + 1 < size:
        return None
    if size % sheet.samples:
        raise Unfit("takes part of a free batch")
    size //= sheet.samples
    lines = views.used_lines(sheet, main.places % sheet.size)
    if lines is None or math.prod(map(len, lines)) != size:
        return (1, 1, 1, size), places
    rows, height, width, channels = map(len, lines)
    return (1, rows * height, width, channels), places


def _order_by_axes(
    main: View, live: Sequence[View], shape: tuple[int, ...]
) -> tuple[NhwcShape, Array]:
    """An order in which the axes that operands repeat along stay apart, where there is room."""
    order = views.axes_by_stride(main.at(np.broadcast_to(main.places, shape)))
    sizes = {axis: shape[axis] for axis in order if shape[axis] > 1}
    if main.sheet.batched:
        first = next(iter(sizes), None)
        if first is None or sizes[first] % views.SAMPLES:
            raise Unfit("takes part of a free batch")
        sizes[first] //= views.SAMPLES

    def repeats(axis: int) -> list[bool]:
        return [np.broadcast_to(view.places, shape).strides[axis] == 0 for view in live]

    axes = [axis for axis, size in sizes.items() if size > 1]
    groups = itertools.groupby(axes, repeats if len(axes) > 3 else None)
    dims = [1, 1, 1, *(math.prod(sizes[axis] for axis in group) for _, group in groups)]
    counted = views.count_to(math.prod(shape)).reshape([shape[axis] for axis in order])
    return (1, math.prod(dims[:-2]), *dims[-2:]), counted.transpose(np.argsort(order))


def _spelt(operand: Sheet | Array, scene: Scene, *, as_maps: bool) -> Tensor:
    if isinstance(operand, Sheet):
        return scene.canvas.as_map(operand) if as_maps else operand.tensor
    # 1.0 reads a constant [1, C] as a column.
    return scene.canvas.constant(operand.transpose(TO_NCHW) if as_maps else operand.ravel())


def _combine_inputs(node: Node, scene: Scene, compute: Computation) -> View:
    tensors = node.inputs[:1] if node.op == "Clip" else node.inputs
    operands = [scene.value(tensor) for tensor in tensors]
    if not any(isinstance(x, View) for x in operands):
        index = max(range(len(tensors)), key=lambda i: len(scene.batch.axes(tensors[i])))
        operands[index] = scene.view(tensors[index])
    # 1.0 takes a result's rank from the first operand, so a constant there must have the full one.
    constant_first = node.op in ("Div", "Pow") and not isinstance(operands[0], View)
    return combine(operands, compute, scene, as_maps=constant_first)


def formula(*ops: str) -> Callable[[Computation], Computation]:
    """Lower these ops by `compute(node, canvas, *operands)`, whose operands are in one order."""

    def register(compute: Computation) -> Computation:
        @lowers(*ops)
        def lower(node: Node, scene: Scene) -> View:
            return _combine_inputs(node, scene, partial(compute, node, scene.canvas))

        return compute

    return register


@formula(*" ".join(ACTIVATIONS.values()).split())
def activation(node: Node, canvas: Canvas, x: Tensor) -> Tensor:
    return canvas.b.op(node.op, x, **node.attrs)


@lowers("Clip")
def clip(node: Node, scene: Scene) -> View:
    limit, bounds = float(np.finfo(np.float32).max), {}
    for index, (name, default) in enumerate([("min", -limit), ("max", limit)], 1):
        given = node.input(index)
        bounds[name] = float(scene.fixed(given).item() if given else node.attrs.get(name, default))
    bounds["min"] = min(bounds.values())  # where they cross, Barracuda lets the lower one win
    return _combine_inputs(node, scene, lambda x: scene.canvas.b.op("Clip", x, **bounds))


@formula(*COMMUTATIVE)
def commutative(node: Node, canvas: Canvas, *operands: Tensor) -> Tensor:
    return reduce(partial(_commute, canvas.b, COMMUTATIVE[node.op]), _live_first(operands))


@formula("Sub")
def subtract(node: Node, canvas: Canvas, x: Tensor, y: Tensor) -> Tensor:
    b = canvas.b
    return b.op("Add", b.op("Neg", y), x) if isinstance(x, Constant) else b.op("Sub", x, y)


@formula("Div", "Pow")
def divide_or_raise(node: Node, canvas: Canvas, x: Tensor, y: Tensor) -> Tensor:
    result = canvas.b.op(node.op, x, y)
    natural = isinstance(y, Constant) and ((y.value >= 0) & (y.value % 1 == 0)).all()
    exact = is_float(node.outputs[0].dtype) or (node.op == "Pow" and natural)
    return result if exact else truncate(canvas.b, result)


@lowers(*COMPARISONS, "Xor")
def compare(node: Node, scene: Scene) -> View:
    b = scene.canvas.b

    def compute(x: Tensor, y: Tensor) -> Tensor:
        if node.op in ("Equal", "Xor"):  # opset 9 has Equal for integers alone
            ordered = b.op("Add", _less(b, x, y), _less(b, y, x))
        else:
            ordered = _less(b, x, y) if node.op in ("Less", "GreaterOrEqual") else _less(b, y, x)
        if not node.op.endswith("Equal"):
            return ordered
        holds = _not(b, ordered)
        # NaN is neither less nor greater than a number, and yet it is not equal.
        for tensor, operand in dict(zip(node.inputs, (x, y), strict=True)).items():
            if scene.may_hold_nan(tensor):
                holds = b.op("Mul", holds, _is_number(operand, scene.canvas))
        return holds

    return _combine_inputs(node, scene, compute)


@formula("Not")
def logical_not(node: Node, canvas: Canvas, x: Tensor) -> Tensor:
    return _not(canvas.b, x)


@lowers("Where")
def where(node: Node, scene: Scene) -> Lowered:
    mask, *branches = map(scene.value, node.inputs)
    doubtful = list(filter(scene.may_hold_nan, node.inputs[1:]))
    if doubtful and not isinstance(mask, View):
        return _moved_by_mask(mask, branches, scene.shape(node.outputs[0]), scene)
    if scene.canvas.version == "1.0":
        for tensor in doubtful:
            scene.original.assume(node.name, tensor, NOT_NAN)
    return _combine_inputs(node, scene, partial(_select, scene.canvas))


def _moved_by_mask(
    mask: Array, branches: Sequence[Lowered], shape: tuple[int, ...], scene: Scene
) -> Lowered:
    """Nothing is computed, so a NaN that the mask leaves out is gone."""
    whole = [moved(x, lambda a: np.broadcast_to(a, shape)[..., None]) for x in branches]
    pairs = join(whole, len(shape), scene)
    return moved(pairs, lambda both: np.where(mask, both[..., 0], both[..., 1]))


def _select(canvas: Canvas, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    b = canvas.b
    if canvas.version != "1.0" and not isinstance(mask, Constant):
        return b.op("Where", spread_mask(b, b.op("Greater", mask, 0.5), x, y), x, y)
    # Unlike a product with the mask, this lets infinities through.
    kept = _commute(b, "Min", x, infinity(mask, np.inf, canvas))
    return _commute(b, "Max", kept, _commute(b, "Min", y, infinity(mask, -np.inf, canvas)))


@formula("PRelu")
def prelu(node: Node, canvas: Canvas, x: Tensor, slope: Tensor) -> Tensor:
    """The fast CPU workers get their own PRelu wrong on feature maps."""
    b = canvas.b
    return b.op("Sub", b.op("Relu", x), b.op("Mul", b.op("Relu", b.op("Neg", x)), slope))


@lowers("Cast")
def cast(node: Node, scene: Scene) -> Lowered:
    b, value = scene.canvas.b, scene.value(node.inputs[0])
    source, result = node.inputs[0].dtype, node.outputs[0].dtype
    if not isinstance(value, View):
        return value.astype(result)
    if result == np.bool_ and source != np.bool_:
        may_be_nan = scene.may_hold_nan(node.inputs[0])
        return combine([value], lambda x: _is_nonzero(b, x, may_be_nan), scene)
    if is_float(source) and not is_float(result):
        return combine([value], lambda x: truncate(b, x), scene)
    if result == np.float16 and source != np.float16:
        declare_skipped_rounding(node, scene.original)
    return value


def truncate(b: Builder, x: Tensor) -> Tensor:
    """Round towards zero."""
    above, below = b.op("Relu", x), b.op("Relu", b.op("Neg", x))
    return b.op("Sub", b.op("Floor", above), b.op("Floor", below))


def wrap(b: Builder, dtype: DType, x: Tensor) -> Tensor:
    """A whole number as this narrow type holds it. Scaling by a power of two never rounds."""
    limits = np.iinfo(dtype)
    span = 2**limits.bits
    rest = b.op("Sub", x, b.op("Mul", b.op("Floor", b.op("Mul", x, 1 / span)), span))
    if limits.min == 0:
        return rest
    return b.op("Sub", rest, b.op("Mul", indicator(b, "Greater", rest, limits.max), span))


def _is_number(x: Tensor, canvas: Canvas) -> Tensor:
    if isinstance(x, Constant):
        return canvas.constant(~np.isnan(x.value))
    b = canvas.b
    return b.op("Max", indicator(b, "Less", x, 1), indicator(b, "Greater", x, 0))


def _is_nonzero(b: Builder, x: Tensor, may_be_nan: bool) -> Tensor:
    size = b.op("Abs", x)
    nonzero = indicator(b, "Greater", size, 0)
    return b.op("Max", nonzero, _not(b, indicator(b, "Less", size, 1))) if may_be_nan else nonzero


def _live_first(operands: Sequence[Tensor]) -> list[Tensor]:
    return sorted(operands, key=lambda x: isinstance(x, Constant))


def _commute(b: Builder, op: str, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(x, Constant) and isinstance(y, Constant):
        return b.constant(np.minimum(x.value, y.value))  # `where` alone gets here, with a Min
    return b.op(op, *_live_first([x, y]))


def infinity(mask: Tensor, where_true: float, canvas: Canvas) -> Tensor:
    """That infinity where the mask holds, and the other one elsewhere."""
    if isinstance(mask, Constant):
        return canvas.constant((mask.value - 0.5) * where_true)
    return canvas.b.op("Mul", canvas.b.op("Sub", mask, 0.5), where_true)


def _less(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    holds = b.op("Greater", y, x) if isinstance(x, Constant) else b.op("Less", x, y)
    return b.cast(holds, np.float32)


def _not(b: Builder, x: Tensor) -> Tensor:
    return b.op("Add", b.op("Neg", x), 1)
