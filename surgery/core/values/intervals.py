"""What each tensor of a graph can hold, by interval arithmetic.

Three things are taken for granted. An input that nobody has given a range holds finite numbers, and
so do trained weights. And only a filter, such as NonZero, leaves a free axis empty.
"""

import math
from collections.abc import Mapping

import ml_dtypes
import numpy as np

from surgery.core.graph import Array, Constant, DType, Graph, Node, Tensor, is_float
from surgery.core.graph.ops import CASTS, CONVOLUTIONS, FILTERS, PICKS, PRODUCTS, RECURRENT_LAYERS
from surgery.core.values.bounds import ANYTHING, Bounds, widened
from surgery.core.values.op_bounds import RULES, positions_in

MOST_WEIGHTS_READ = 1 << 16
WEIGHT_READERS = CONVOLUTIONS | PRODUCTS | RECURRENT_LAYERS | {"Gather", "Transpose"}
# Their bounds are reached by everyday inputs, unlike those of a long sum.
TIGHT_OPS = (PICKS | CASTS).union(
    ("Abs", "Add", "ArgMax", "ArgMin", "Ceil", "Clip", "Concat", "Cos", "Erf", "Floor"),
    ("HardSigmoid", "Hardmax", "Max", "Min", "Mod", "Mul", "Neg", "Relu", "Round", "Sigmoid"),
    ("Sign", "Sin", "Softmax", "Softsign", "Sub", "Tanh", "Where"),
)


class Intervals:
    """Works out each tensor's bounds when it is first asked. `given` are those of inputs, by name.

    With `modest`, what nothing bounds is taken to be small, as a mask or a feature is. What is out
    of range even then is a sure fault; what is in range without it is surely safe.
    """

    def __init__(self, graph: Graph, given: Mapping[str, Bounds], *, modest: bool = False) -> None:
        self.given = given
        self._graph, self._modest = graph, modest
        self._known: dict[Tensor, Bounds] = {}
        self._filtered: set[Tensor] = set()

    def of(self, tensor: Tensor) -> Bounds:
        stack = [tensor]
        while tensor not in self._known:
            node = stack[-1].producer
            missing = [t for t in node.inputs if t.name and t not in self._known] if node else []
            if missing:
                stack += missing
            elif (ready := stack.pop()) not in self._known:
                with np.errstate(all="ignore"):
                    self._known[ready] = self._work_out(ready)
        return self._known[tensor]

    def may_be_empty(self, tensor: Tensor) -> bool:
        if tensor.size is not None or 0 in (tensor.shape or ()):
            return not tensor.size
        self.of(tensor)
        return tensor in self._filtered

    def _work_out(self, tensor: Tensor) -> Bounds:
        node, dtype = tensor.producer, tensor.dtype
        if node and (node.op in FILTERS or node.bodies or self._filtered.intersection(node.inputs)):
            self._filtered.add(tensor)
        if dtype is None or dtype.kind in "OSUc":
            return ANYTHING
        if dtype.kind == "b":
            return Bounds(0, 1, whole=True)
        if not node and _is_large_weight(tensor):
            found = None
        elif (values := tensor.value) is not None and values.dtype != object:
            return _of_values(values)
        elif node:
            found = self._of_result(node, node.outputs.index(tensor))
        else:  # a Loop's body may be handed anything
            found = self.given.get(tensor.name) if tensor in self._graph.inputs else ANYTHING
        if not is_float(dtype):
            return _as_integers(found or (Bounds(0, 1) if self._modest else Bounds()), dtype)
        largest = _largest(dtype) if dtype.itemsize < 4 and not node else math.inf
        found = found or (Bounds(-3, 3) if self._modest else Bounds(-largest, largest))
        return _as_floats(found, dtype, is_computed=node is not None)

    def _of_result(self, node: Node, index: int) -> Bounds | None:
        if self._modest and node.op not in TIGHT_OPS:
            return None
        if node.domain or node.op not in RULES or self._may_reduce_nothing(node):
            return ANYTHING
        operands = [self._known.get(tensor, Bounds()) for tensor in node.inputs]
        try:
            if node.op == "Softmax" and self._is_masked_in_part(node):
                return Bounds(0, 1)
            if (node.op, index) == ("TopK", 1):
                return positions_in(node.inputs[0], node.attrs.get("axis", -1))
            found = RULES[node.op](node, *operands) if index == 0 or node.op == "Split" else None
        except (ArithmeticError, LookupError, TypeError, ValueError):  # the node is malformed
            return ANYTHING
        return found or (None if all(x.finite for x in operands) else ANYTHING)

    def _is_masked_in_part(self, softmax: Node) -> bool:
        """Whether a fixed mask of minus infinity, such as a causal one, spares some of each row."""
        x = softmax.inputs[0]
        node, bounds = x.producer, self._known[x]
        if bounds.finite or bounds.may_be_nan or not node or x.dtype == np.float16:
            return False
        if softmax.attrs.get("axis", -1) not in (-1, (x.rank or 0) - 1):
            return False
        if node.op == "Where" and (chosen := node.inputs[0].value) is not None:
            _, first, second = node.inputs
            options = [(first, chosen, second.value), (second, ~chosen, first.value)]
        elif node.op == "Add":
            masks = [(a, b.value) for a, b in (node.inputs, node.inputs[::-1])]
            options = [(a, np.isfinite(mask), mask) for a, mask in masks if mask is not None]
        else:
            return False
        return any(
            self._known[scores].finite
            and fill is not None
            and not np.isposinf(fill).any()
            and np.atleast_1d(spared).any(axis=-1).all()
            for scores, spared, fill in options
        )

    def _may_reduce_nothing(self, node: Node) -> bool:
        return node.op.startswith(("Reduce", "Global")) and self.may_be_empty(node.inputs[0])


def _is_large_weight(tensor: Tensor) -> bool:
    if not is_float(tensor.dtype) or (tensor.size or 0) <= MOST_WEIGHTS_READ:
        return False
    is_stored = isinstance(tensor, Constant)
    return is_stored and all(node.op in WEIGHT_READERS for node in tensor.consumers)


def _of_values(values: Array) -> Bounds:
    if values.dtype.kind not in "iuf":
        values = values.astype(np.float32)
    numbers = values[~np.isnan(values)]
    if not numbers.size:
        return ANYTHING if values.size else Bounds(0, 0, whole=True)
    whole = values.dtype.kind != "f" or bool((numbers == np.trunc(numbers)).all())
    finite, ordered = bool(np.isfinite(values).all()), numbers.size == values.size
    return Bounds(numbers.min().item(), numbers.max().item(), whole, finite, ordered and not finite)


def _as_integers(found: Bounds, dtype: DType) -> Bounds:
    """What does not fit wraps around, to anywhere."""
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    if found.finite and limits.min - 1 < found.low and found.high < limits.max + 1:
        return Bounds(math.trunc(found.low), math.trunc(found.high), whole=True)
    return Bounds(int(limits.min), int(limits.max), whole=True)


def _as_floats(found: Bounds, dtype: DType, *, is_computed: bool) -> Bounds:
    """Round the ends outwards. Types of 16 bits and fewer overflow on everyday numbers."""
    is_small_count = found.whole and found.magnitude <= 256
    if dtype.itemsize < 4 and is_computed and not is_small_count:
        found = widened(found, float(_limits(dtype).eps))
    low, high = -_rounded_up(-found.low, dtype), _rounded_up(found.high, dtype)
    is_bounded = math.isfinite(low) and math.isfinite(high)
    may_overflow = is_computed and _largest(dtype) < 1e38
    finite = not found.may_be_nan and (is_bounded or (found.finite and not may_overflow))
    ordered = not finite and not found.may_be_nan and dtype.itemsize > 1
    return Bounds(low, high, found.whole, finite, ordered)


def _rounded_up(end: float, dtype: DType) -> float:
    """Many processors flush what is smaller than the smallest normal number to zero."""
    limits = _limits(dtype)
    if abs(end) > float(limits.max):
        return math.inf if end > 0 else -float(limits.max)
    if abs(end) < float(limits.tiny):
        return float(limits.tiny) if end > 0 else 0.0
    nearest = np.asarray(float(end), dtype)
    above = np.nextafter(nearest, np.asarray(limits.max, dtype))
    return float(nearest) if float(nearest) >= end else float(above)


def _limits(dtype: DType) -> "np.finfo[np.floating]":
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def _largest(dtype: DType) -> float:
    return float(_limits(dtype).max)
