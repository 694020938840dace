"""Which nodes have to stay in float32 when a model goes to float16."""

import math
from collections.abc import Collection

import numpy as np

from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import ARITHMETIC, CASTS, REARRANGEMENTS
from surgery.core.program import Program
from surgery.core.values.bounds import absolute
from surgery.core.values.intervals import Intervals

HALF_MAX = float(np.finfo(np.float16).max)
# For their constants the largest float16 serves as well, unless a filler is then computed with.
BOUNDING_OPS = frozenset({"Clip", "Max", "Min"})
FILLING_OPS = frozenset({"ConstantOfShape", "Pad", "Where"})
MOVING_OPS = REARRANGEMENTS | CASTS | {"Concat", "Pad", "ScatterND", "Trilu", "Where"}
SHRINKING_OPS = frozenset({"Clip", "Div", "Log", "Reciprocal", "Sigmoid", "Sqrt", "Tanh"}).union(
    ("Hardmax", "Softmax"),
    (f"{kind}Normalization" for kind in ("Group", "Instance", "Layer", "Lp", "RMS")),
)


def overflowing_nodes(program: Program, named: Collection[Node]) -> set[Node]:
    """Those that give or read a value beyond float16's range. `named` are known to give one."""
    modest = Intervals(program.graph, program.ranges, modest=True)

    def is_huge(tensor: Tensor) -> bool:
        return tensor.dtype == np.float32 and HALF_MAX < modest.of(tensor).magnitude < math.inf

    huge: set[Tensor] = {tensor for tensor in program.graph.inputs if is_huge(tensor)}
    kept = set()
    for node in program.nodes():
        has_huge_constant = any(beyond_half(value).any() for value in _constants(node))
        reads_huge = not huge.isdisjoint(node.inputs)
        if has_huge_constant and not (reads_huge or node in named) and _may_saturate(node, program):
            continue
        reads_huge |= has_huge_constant
        gives_huge = node in named or _sums_squares(node, program)
        gives_huge |= reads_huge and not _shrinks(node, modest)
        huge.update(t for t in node.outputs if is_huge(t) or (gives_huge and t.dtype == np.float32))
        if reads_huge or not huge.isdisjoint(node.outputs):
            kept.add(node)
    return kept


def beyond_half(value: Array) -> Array:
    """float16 has the infinities."""
    return np.asarray(np.isfinite(value) & (np.abs(value) > HALF_MAX))


def _constants(node: Node) -> list[Array]:
    values = [t.value for t in node.inputs if isinstance(t, Constant) and t.dtype == np.float32]
    filler = node.attrs.get("value") if node.op == "ConstantOfShape" else None
    return [filler] if filler is not None and filler.dtype == np.float32 else values


def _may_saturate(node: Node, program: Program) -> bool:
    """A mask of -65504 overflows when it is added to a score of -16."""
    if node.op not in FILLING_OPS:
        return node.op in BOUNDING_OPS
    seen, waiting = set(node.outputs), list(node.outputs)
    while waiting:
        tensor = waiting.pop()
        if tensor in program.graph.outputs:
            return False
        for reader in tensor.consumers:
            if reader.op in ARITHMETIC | {"LogSoftmax", "Sum"}:
                return False
            if reader.op in MOVING_OPS:
                waiting += [output for output in reader.outputs if output not in seen]
                seen.update(reader.outputs)
    return True


def _sums_squares(node: Node, program: Program) -> bool:
    """As in a normalisation that is spelt out, where any value past 256 overflows."""
    if node.op == "Pow":
        is_square = node.inputs[1].value is not None and (node.inputs[1].value == 2).all()
    else:
        is_square = node.op == "Mul" and node.inputs[0] is node.inputs[1]
    if not is_square:
        return False
    squares = node.outputs[0]
    is_summed = any(reader.op in ("ReduceMean", "ReduceSum") for reader in squares.consumers)
    return is_summed and program.bounds_of(squares).magnitude > HALF_MAX


def _shrinks(node: Node, modest: Intervals) -> bool:
    if node.op == "Div" and isinstance(node.inputs[1], Constant):
        dividend, divisor = map(modest.of, node.inputs)
        return dividend.magnitude <= HALF_MAX * absolute(divisor).low
    return node.op in SHRINKING_OPS
