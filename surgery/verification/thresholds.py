"""The numbers at which a graph changes its behaviour: values of its inputs, and sizes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.ops import ARITHMETIC, CASTS, COMPARISONS, REARRANGEMENTS, SIZE_READERS
from surgery.core.graph.weights import is_native
from surgery.core.program import Program

BOUNDING_OPS = COMPARISONS | {"Clip", "Max", "Min"}
BOUNDING_ATTRIBUTES = {"Clip": ("min", "max"), "Shrink": ("lambd",), "ThresholdedRelu": ("alpha",)}
# Fed one number throughout, these give that number.
LEVEL_KEEPING_OPS = (REARRANGEMENTS | CASTS) | {
    *("AveragePool", "Clip", "Concat", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"),
    *("ReduceMax", "ReduceMean", "ReduceMin", "Relu"),
}
INVERSES: dict[str, Callable[[Array], Array]] = {
    "Abs": lambda y: np.concatenate([y, -y]),
    "Exp": np.log,
    "Log": np.exp,
    "Neg": np.negative,
    "Sigmoid": lambda y: np.log(y / (1 - y)),
    "Sqrt": np.square,
    "Tanh": np.arctanh,
}
MOST_DISTINCT = 8  # of a constant's values; one with more is a weight
# Beyond these, a square or a cube leaves float32's range in any model.
LEAST_VALUE, MOST_VALUE = 1e-12, 1e9
MOST_SIZE = 2**17


class Threshold(NamedTuple):
    tensor: str  # what is compared
    level: float
    is_input: bool
    input_levels: tuple[float, ...]  # at which inputs put it there, as far as that can be told


def value_thresholds(program: Program) -> list[Threshold]:
    found: dict[Threshold, None] = {}
    inputs = set(program.inputs)
    for node in (node for half in program.halves for node in half.nodes()):
        for level in filter(_is_tried, _bounds(node).tolist()):
            for compared in filter(_is_computed, node.inputs):
                with np.errstate(all="ignore"):
                    levels = _at_the_input(compared, np.array([level])).tolist()
                tried = tuple(filter(_is_tried, levels))
                found[Threshold(compared.name, level, compared in inputs, tried)] = None
    return list(found)


def compared_inputs(program: Program) -> list[tuple[str, str]]:
    """Each input that is compared with a computed tensor, and that tensor."""
    inputs = set(program.inputs)
    nodes = (node for node in program.graph.nodes if node.op in COMPARISONS)
    sides = (pair for node in nodes for pair in (node.inputs, node.inputs[::-1]))
    return [(fed.name, other.name) for fed, other in sides if fed in inputs and other.producer]


def split_levels(program: Program) -> dict[str, list[Array]]:
    """For each input whose columns trees split, the levels at which they do, a column at a time."""
    found: dict[str, list[Array]] = {}
    for node in (node for node in program.graph.nodes if "nodes_featureids" in node.attrs):
        columns = np.array(node.attrs["nodes_featureids"])
        levels = np.ravel(
            node.attrs.get("nodes_values", node.attrs.get("nodes_values_as_tensor", ()))
        )
        x = node.inputs[0]
        while (before := x.producer) and before.op in ("Cast", "Identity", "Imputer", "Scaler"):
            scale, offset = (_by_column(before, name, columns) for name in ("scale", "offset"))
            levels = levels / np.where(scale, scale, 1) + offset
            x = before.inputs[0]
        if x.shape and isinstance(width := x.shape[-1], int) and len(levels) == len(columns):
            tested = np.isfinite(levels) & (np.array(node.attrs.get("nodes_modes")) != "LEAF")
            known = found.get(x.name, [np.empty(0)] * width)
            found[x.name] = [
                np.append(known[i], levels[tested & (columns == i)]) for i in range(width)
            ]
    return found


def _by_column(node: Node, attribute: str, columns: Array) -> Array:
    return np.take(node.attrs.get(attribute) or [0], columns, mode="clip")


def _is_tried(level: float) -> bool:
    return level == 0 or LEAST_VALUE <= abs(level) <= MOST_VALUE


def size_thresholds(program: Program) -> list[int]:
    """Where a Slice of a free axis starts or ends, and what a size is compared with."""
    found: set[float] = set()
    for node in program.nodes():
        if node.op == "Slice":
            found.update(_ends_on_free_axes(node))
        elif node.op in BOUNDING_OPS and any(map(_is_a_size, node.inputs)):
            found.update(_bounds(node).tolist())
    return sorted({int(abs(size)) for size in found if 2 < abs(size) <= MOST_SIZE})


def _bounds(node: Node) -> Array:
    found = [
        node.attrs[name] for name in BOUNDING_ATTRIBUTES.get(node.op, ()) if name in node.attrs
    ]
    if node.op == "Shrink":
        found += [-value for value in found]
    for tensor in node.inputs if node.op in BOUNDING_OPS else ():
        distinct = _distinct(tensor)
        found += distinct if len(distinct) <= MOST_DISTINCT else []
    return np.array(found, np.float64)


def _at_the_input(tensor: Tensor, levels: Array) -> Array:
    while (node := tensor.producer) and node.inputs:
        source = node.inputs[0]
        if node.op in INVERSES:
            levels = np.unique(INVERSES[node.op](levels))
        elif node.op == "ReduceSum" and source.size and tensor.size:
            levels = levels * tensor.size / source.size
        elif node.op in ARITHMETIC and len(number := _distinct(node.inputs[1])) == 1:
            undo = {"Add": np.subtract, "Sub": np.add, "Mul": np.divide, "Div": np.multiply}
            levels = undo[node.op](levels, number[0])
        elif node.op in ARITHMETIC and len(number := _distinct(source)) == 1:
            source, k = node.inputs[1], number[0]
            levels = {"Add": levels - k, "Sub": k - levels, "Mul": levels / k, "Div": k / levels}[
                node.op
            ]
        elif node.op not in LEVEL_KEEPING_OPS:
            break
        tensor = source
    return levels


def _ends_on_free_axes(node: Node) -> Iterator[int]:
    starts, ends = node.operand(1, "starts") or [], node.operand(2, "ends") or []
    shape = node.inputs[0].shape
    for bounds in (starts, ends):
        axes = node.operand(3, "axes") or range(len(bounds))
        for axis, bound in zip(axes, bounds, strict=False):
            if shape is None or isinstance(shape[axis], str):
                yield bound


def _is_a_size(tensor: Tensor) -> bool:
    """Sizes come from Shape through a few nodes."""
    for _ in range(8):
        node = tensor.producer
        if node is None or not node.inputs or node.op in SIZE_READERS:
            return node is not None and tensor.value is None
        tensor = node.inputs[0]
    return False


def _is_computed(tensor: Tensor) -> bool:
    return bool(tensor.name) and not _distinct(tensor) and not _is_a_size(tensor)


def _distinct(tensor: Tensor) -> list[float]:
    """The values of a small constant."""
    is_small = is_native(tensor.dtype) and 0 < (tensor.size or 0) <= 4096
    value = tensor.value if is_small else None
    return [] if value is None else np.unique(value.astype(np.float64)).tolist()
