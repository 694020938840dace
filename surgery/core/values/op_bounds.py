"""The bounds of a node's first result, from those of its inputs.

A rule works in real numbers, with room for a kernel's own error. `Intervals` fits what it finds to
the result's type. None says that the result is finite if the inputs are, and nothing more.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import CASTS, PICKS
from surgery.core.values.bounds import (
    ANYTHING,
    Bounds,
    absolute,
    added,
    divided,
    exactly,
    larger,
    multiplied,
    negated,
    smaller,
    spanning,
    union,
    widened,
)

BoundsRule: TypeAlias = Callable[..., Bounds | None]  # takes the node, then each input's bounds

LONGEST_AXIS = 2**31 - 1
KERNEL_ERROR = 1e-5  # of a function such as Exp, as a share of its value
ROUNDING_ERROR = 2**-23
ZERO, ONE = exactly(0), exactly(1)

# Finite inputs give finite results.
FINITE_OPS = (
    *("Asinh", "Celu", "Col2Im", "ConvTranspose", "DFT", "Einsum", "GRU", "GridSample"),
    *("GroupNormalization", "InstanceNormalization", "LRN", "LSTM", "LayerNormalization"),
    *("LpNormalization", "LpPool", "MaxUnpool", "RMSNormalization", "RNN", "RandomNormal"),
    *("RandomNormalLike", "RoiAlign", "STFT", "Selu", "Shrink", "Swish", "Tan"),
    "DynamicQuantizeLinear",
)
SQUASHED = {
    "Atan": (-1.5708, 1.5708),
    "Erf": (-1, 1),
    "HardSigmoid": (0, 1),
    "Sigmoid": (0, 1),
    "Tanh": (-1 - KERNEL_ERROR, 1 + KERNEL_ERROR),
}
# Each is monotonic from its first number to its second, and NaN outside them.
MONOTONIC: dict[str, tuple[Callable[[float], float], float, float]] = {
    "Acos": (np.arccos, -1, 1),
    "Acosh": (np.arccosh, 1, math.inf),
    "Asin": (np.arcsin, -1, 1),
    "Atanh": (np.arctanh, -1, 1),
    "Exp": (np.exp, -math.inf, math.inf),
    "Log": (np.log, 0, math.inf),
    "Sinh": (np.sinh, -math.inf, math.inf),
    "Sqrt": (np.sqrt, 0, math.inf),
}
COPIES = PICKS | {"Compress", "DepthToSpace", "ReverseSequence", "SpaceToDepth", "TopK", "Unique"}

RULES: dict[str, BoundsRule] = {
    **dict.fromkeys(COPIES | CASTS, lambda node, x, *_: x),
    **dict.fromkeys(FINITE_OPS, lambda node, *_: None),
    **dict.fromkeys(("Bernoulli", "EyeLike", "Hardmax"), lambda node, _: union(ZERO, ONE)),
    "Abs": lambda node, x: absolute(x),
    "Add": lambda node, a, b: added(a, b),
    "Concat": lambda node, *parts: union(*parts),
    "Max": lambda node, *operands: larger(*operands),
    "Min": lambda node, *operands: smaller(*operands),
    "Neg": lambda node, x: negated(x),
    "OneHot": lambda node, indices, depth, values: values,
    "Reciprocal": lambda node, x: widened(divided(ONE, x), KERNEL_ERROR),
    "Relu": lambda node, x: larger(x, ZERO),
    "Sign": lambda node, x: spanning([-1 if x.low < 0 else 0, 1], x)._replace(whole=True),
    "Trilu": lambda node, x, *_: union(x, ZERO),
}


def _rule(*ops: str) -> Callable[[BoundsRule], BoundsRule]:
    def register(rule: BoundsRule) -> BoundsRule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def positions_in(tensor: Tensor, axis: int | None = None) -> Bounds:
    """An index along one axis, or along any."""
    sizes = _sizes(tensor)
    return Bounds(0, max(sizes[axis] if axis is not None and tensor.shape else max(sizes), 1) - 1)


def _sizes(tensor: Tensor) -> list[int]:
    return [dim if isinstance(dim, int) else LONGEST_AXIS for dim in tensor.shape or ("?",)]


def _most_entries(tensor: Tensor) -> int:
    return LONGEST_AXIS if tensor.size is None else tensor.size


def _setting(node: Node, index: int, attribute: str, default: float, given: Bounds) -> Bounds:
    return given if node.input(index) else exactly(node.attrs.get(attribute, default))


def _needing_finite(x: Bounds, low: float, high: float) -> Bounds:
    return Bounds(low, high, finite=x.finite)


def _total(term: Bounds, most: int, least: int = 1) -> Bounds:
    """A sum of `least` to `most` terms. Each addition may round, unless the numbers are whole."""
    exact = multiplied(term, Bounds(least, max(most, least), whole=True))
    if not term.finite:
        exact = exact._replace(ordered=not added(term, term).may_be_nan)
    if exact.whole and (exact.magnitude <= 2**11 or isinstance(exact.magnitude, int)):
        return exact
    return widened(exact, min(most * ROUNDING_ERROR + KERNEL_ERROR, 0.5))


@_rule(*SQUASHED)
def _squashed(node: Node, x: Bounds) -> Bounds:
    return Bounds(*SQUASHED[node.op], finite=not x.may_be_nan)


@_rule("Cos", "Sin", "Softsign")
def _within_one(node: Node, x: Bounds) -> Bounds:
    return _needing_finite(x, -1, 1)


@_rule(*MONOTONIC)
def _monotonic(node: Node, x: Bounds) -> Bounds:
    function, first, last = MONOTONIC[node.op]
    ends = [float(function(float(min(max(end, first), last)))) for end in (x.low, x.high)]
    found = spanning(ends, x, makes_nan=x.low < first or x.high > last)._replace(whole=False)
    if node.op in ("Exp", "Sinh"):
        found = _unless_overflowing(found._replace(finite=not x.may_be_nan))
    elif (node.op == "Log" and x.allows(0)) or (node.op == "Atanh" and x.magnitude >= 1):
        found = found._replace(finite=False)
    return widened(found, KERNEL_ERROR)


def _unless_overflowing(x: Bounds) -> Bounds:
    """Unlike a product, an exponential does overflow on everyday numbers."""
    fits = x.magnitude < 1e38
    return x if fits else x._replace(finite=False, ordered=not x.may_be_nan)


@_rule("Cosh")
def _cosh(node: Node, x: Bounds) -> Bounds:
    found = Bounds(1, float(np.cosh(x.magnitude)), finite=not x.may_be_nan)
    return widened(_unless_overflowing(found), KERNEL_ERROR)


@_rule("Ceil", "Floor", "Round")
def _rounded(node: Node, x: Bounds) -> Bounds:
    function = getattr(np, node.op.lower())
    return x._replace(low=float(function(x.low)), high=float(function(x.high)), whole=True)


@_rule("Clip")
def _clipped(node: Node, x: Bounds, low: Bounds = ANYTHING, high: Bounds = ANYTHING) -> Bounds:
    if node.input(1) or "min" in node.attrs:
        x = larger(x, _setting(node, 1, "min", 0, low))
    if node.input(2) or "max" in node.attrs:
        x = smaller(x, _setting(node, 2, "max", 0, high))
    return x


@_rule("Elu", "Gelu", "HardSwish", "Mish", "Softplus")
def _rectified_softly(node: Node, x: Bounds) -> Bounds:
    dip = 0 if node.op == "Softplus" else abs(node.attrs.get("alpha", 1))
    return widened(_needing_finite(x, -dip, max(x.high, 0) + max(dip, 1)), KERNEL_ERROR)


@_rule("LeakyRelu", "PRelu")
def _leaky(node: Node, x: Bounds, slope: Bounds = ANYTHING) -> Bounds:
    below = multiplied(smaller(x, ZERO), _setting(node, 1, "alpha", 0.01, slope))
    return union(larger(x, ZERO), widened(below, KERNEL_ERROR))


@_rule("ThresholdedRelu")
def _thresholded(node: Node, x: Bounds) -> Bounds:
    return union(x, ZERO)


@_rule("Dropout")
def _dropout(node: Node, x: Bounds, *_: Bounds) -> Bounds | None:
    return None if node.input(2) else x


@_rule("Sub")
def _difference(node: Node, a: Bounds, b: Bounds) -> Bounds:
    found, peak = added(a, negated(b)), node.inputs[1].producer
    is_own_peak = peak and peak.op == "ReduceMax" and peak.inputs[0] is node.inputs[0]
    if peak and is_own_peak and peak.attrs.get("keepdims", 1) and a.finite:
        return found._replace(high=0)
    return found


@_rule("Mul")
def _product(node: Node, a: Bounds, b: Bounds) -> Bounds:
    return _squared(a) if node.inputs[0] is node.inputs[1] else multiplied(a, b)


def _squared(x: Bounds) -> Bounds:
    size = absolute(x)
    return size._replace(low=size.low * size.low, high=size.high * size.high)


@_rule("Div")
def _quotient(node: Node, a: Bounds, b: Bounds) -> Bounds:
    if is_float(node.inputs[0].dtype):
        return divided(a, b)
    if b.low < 1 or a.magnitude > 2**53:
        return Bounds(0 if min(a.low, b.low) >= 0 else -a.magnitude, a.magnitude)
    return divided(a, b)


@_rule("Mod")
def _remainder(node: Node, a: Bounds, b: Bounds) -> Bounds:
    signed = a if node.attrs.get("fmod") else b
    most = max(b.magnitude - 1, 0) if a.whole and b.whole and b.magnitude <= 2**24 else b.magnitude
    ends = [-most if signed.low < 0 else 0, most if signed.high > 0 else 0]
    makes_nan = is_float(node.inputs[0].dtype) and (b.allows(0) or not a.finite)
    return spanning(ends, a, b, makes_nan=makes_nan)


@_rule("Pow")
def _power(node: Node, base: Bounds, exponent: Bounds) -> Bounds:
    is_fixed = exponent.low == exponent.high
    if not (base.finite and exponent.finite):
        return ANYTHING
    if (base.low < 0 and not exponent.whole) or (base.allows(0) and exponent.low < 0):
        return ANYTHING
    size, powers = absolute(base), np.array([exponent.low, exponent.high], np.float64)
    ends = [float(end) for x in (size.low, size.high) for end in float(x) ** powers]
    if base.low < 0 and not (is_fixed and exponent.low % 2 == 0):
        ends.append(-max(ends))
    found = widened(Bounds(min(ends), max(ends)), KERNEL_ERROR)
    return found if is_fixed and abs(exponent.low) <= 4 else _unless_overflowing(found)


@_rule("Mean", "Sum")
def _sum(node: Node, *terms: Bounds) -> Bounds:
    if node.op == "Mean":
        return _average(union(*terms), len(terms))
    return _total(union(*terms), len(terms)) if terms[2:] else reduce(added, terms)


def _average(x: Bounds, count: int) -> Bounds:
    found = x._replace(whole=False, ordered=not added(x, x).may_be_nan)
    return widened(found, min(count * ROUNDING_ERROR + KERNEL_ERROR, 0.5))


def _reduced_count(node: Node) -> int:
    """The most entries that go into one result."""
    x, axes = node.inputs[0], node.operand(1, "axes")
    if not axes or not x.shape:
        return _most_entries(x)
    return min(math.prod(_sizes(x)[axis] for axis in axes), LONGEST_AXIS)


@_rule("GlobalAveragePool", "ReduceMean")
def _mean(node: Node, x: Bounds, *_: Bounds) -> Bounds:
    if not is_float(node.inputs[0].dtype) and x.magnitude * _reduced_count(node) > LONGEST_AXIS:
        return ANYTHING  # the sum may wrap around
    return _average(x, _reduced_count(node))


@_rule("AveragePool")
def _average_pool(node: Node, x: Bounds) -> Bounds:
    return _average(union(x, ZERO), math.prod(node.attrs["kernel_shape"]))


@_rule("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSum", "ReduceSumSquare")
def _reduced_sum(node: Node, x: Bounds, *_: Bounds) -> Bounds:
    if node.op == "ReduceL2":  # the squares may underflow
        x = union(absolute(x), ZERO)
        return _total(x, math.ceil(math.sqrt(_reduced_count(node))) + 1)._replace(whole=False)
    term = {"ReduceL1": absolute(x), "ReduceSumSquare": _squared(x)}.get(node.op, x)
    total = _total(term, _reduced_count(node))
    if node.op == "ReduceLogSum":
        return Bounds(finite=total.finite and total.low > 0)
    return total


@_rule("ReduceLogSumExp")
def _log_sum_exp(node: Node, x: Bounds, *_: Bounds) -> Bounds:
    most = x.high + math.log(_reduced_count(node) + 1)
    return widened(Bounds(x.low, most), KERNEL_ERROR) if x.finite else ANYTHING


@_rule("ReduceProd")
def _reduced_product(node: Node, x: Bounds, *_: Bounds) -> Bounds:
    most = max(float(np.float64(x.magnitude) ** _reduced_count(node)), x.magnitude, 1)
    found = widened(Bounds(0 if x.low >= 0 else -most, most, x.whole), KERNEL_ERROR)
    is_short = _reduced_count(node) <= 4
    return found if x.finite and (is_short or found.magnitude < 1e38) else ANYTHING


@_rule("CumSum")
def _running_total(node: Node, x: Bounds, _: Bounds) -> Bounds:
    axis, sizes = node.operand(1, "axis"), _sizes(node.inputs[0])
    count = sizes[axis] if isinstance(axis, int) and node.inputs[0].shape else max(sizes)
    return union(_total(x, count), ZERO) if node.attrs.get("exclusive") else _total(x, count)


@_rule("Conv", "Gemm", "MatMul")
def _dot_products(node: Node, x: Bounds, weights: Bounds, bias: Bounds = ZERO) -> Bounds:
    if not (x.finite and weights.finite):
        return ANYTHING
    if node.op == "Conv":
        count = math.prod(_sizes(node.inputs[1])[1:] or [LONGEST_AXIS])
    else:
        count = _sizes(node.inputs[0])[0 if node.attrs.get("transA") else -1]
    total = _total(union(multiplied(x, weights), ZERO), count)
    if node.op == "Gemm":
        total = multiplied(total, exactly(node.attrs.get("alpha", 1)))
        bias = multiplied(bias, exactly(node.attrs.get("beta", 1)))
    found = added(total, union(bias, ZERO)) if node.input(2) else total
    return found if node.op == "MatMul" else widened(found, KERNEL_ERROR)


@_rule("BatchNormalization")
def _batch_norm(node: Node, *operands: Bounds) -> Bounds | None:
    return None if operands[4].low + node.attrs.get("epsilon", 1e-5) > 0 else ANYTHING


@_rule("Softmax")
def _softmax(node: Node, x: Bounds) -> Bounds:
    """A row that is all minus infinity gives NaN."""
    return _needing_finite(x, 0, 1)


@_rule("LogSoftmax")
def _log_softmax(node: Node, x: Bounds) -> Bounds:
    return Bounds(high=KERNEL_ERROR) if x.finite else ANYTHING


@_rule("Where")
def _chosen(node: Node, _: Bounds, x: Bounds, y: Bounds) -> Bounds:
    test = node.inputs[0].producer
    if test and test.op == "IsNaN" and test.inputs[0] is node.inputs[2]:
        y = y._replace(ordered=True)
    return union(x, y)


@_rule("Pad")
def _padded(node: Node, x: Bounds, _: Bounds = ZERO, value: Bounds = ZERO, *__: Bounds) -> Bounds:
    return union(x, _setting(node, 2, "value", 0, value))


@_rule("Resize", "Upsample")
def _resized(node: Node, x: Bounds, *_: Bounds) -> Bounds | None:
    crops = node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops and not math.isfinite(node.attrs.get("extrapolation_value", 0)):
        return ANYTHING
    return x if node.attrs.get("mode", "nearest") == "nearest" and not crops else None


@_rule("Scatter", "ScatterElements", "ScatterND")
def _scattered(node: Node, x: Bounds, _: Bounds, updates: Bounds) -> Bounds | None:
    return None if node.attrs.get("reduction") in ("add", "mul") else union(x, updates)


@_rule("ConstantOfShape")
def _filled(node: Node, _: Bounds) -> Bounds:
    return exactly(float(np.ravel(node.attrs.get("value", 0))[0]))


@_rule("RandomUniform", "RandomUniformLike")
def _uniform(node: Node, *_: Bounds) -> Bounds:
    return Bounds(node.attrs.get("low", 0), node.attrs.get("high", 1))


@_rule("DequantizeLinear")
def _dequantised(node: Node, x: Bounds, step: Bounds, zero: Bounds = ZERO) -> Bounds:
    levels = added(x, negated(zero)) if node.input(2) else x
    return widened(multiplied(levels, step), KERNEL_ERROR)


@_rule("Range")
def _range(node: Node, start: Bounds, limit: Bounds, step: Bounds) -> Bounds | None:
    if is_float(node.inputs[0].dtype):
        return None
    if step.low > 0:
        return Bounds(start.low, max(limit.high - 1, start.low))
    return union(start, limit)


@_rule("Shape")
def _shape(node: Node, _: Bounds) -> Bounds:
    dims = (node.inputs[0].shape or ("?",))[node.attrs.get("start", 0) : node.attrs.get("end")]
    return Bounds(0, LONGEST_AXIS) if node.inputs[0].shape is None else _of_dims(dims)


def _of_dims(dims: Iterable[int | str]) -> Bounds:
    each = [Bounds(dim, dim) if isinstance(dim, int) else Bounds(0, LONGEST_AXIS) for dim in dims]
    return union(*each or [ZERO])


@_rule("Size")
def _size(node: Node, _: Bounds) -> Bounds:
    return Bounds(0, _most_entries(node.inputs[0]))


@_rule("ArgMax", "ArgMin")
def _index_of_extreme(node: Node, _: Bounds) -> Bounds:
    return positions_in(node.inputs[0], node.attrs.get("axis", 0))


@_rule("Multinomial", "NonMaxSuppression", "NonZero")
def _indices(node: Node, *_: Bounds) -> Bounds:
    return positions_in(node.inputs[1 if node.op == "NonMaxSuppression" else 0])
