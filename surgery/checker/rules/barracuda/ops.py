"""Ops that the importer lists, and that do not do what ONNX says."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding
from surgery.checker.remedies import fold
from surgery.checker.removal import move_to_host
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, source_of
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import LOGIC, RESHAPES
from surgery.core.graph.randomness import is_random
from surgery.rewrite.known import is_used
from surgery.rewrite.rounding import decides_something
from surgery.transforms.barracuda.layout.integers import is_integer, may_wrap
from surgery.transforms.interface.noise_inputs import MultinomialToLookup
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.element_types import CastToComparison
from surgery.transforms.lower.fixed_indices import ScatterToSlices
from surgery.transforms.tail.cutting.plan import dynamic_nodes

LARGEST_READ = 4096  # elements of a constant; larger ones are weights
# These give whole numbers if they are given whole numbers.
WHOLE_OPS = RESHAPES | {"Abs", "Add", "Cast", "Concat", "Expand", "Gather", "Max", "Min", "Mul"}
WHOLE_OPS |= {"Neg", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Slice", "Sub", "Sum"}
WHOLE_OPS |= {"Transpose", "Where"}
# These take any number but 0 for true.
TRUTH_READERS = LOGIC | {"NonZero", "Where"}


@barracuda_rule("barracuda-float-only")
def float_only(reading: Reading) -> Iterator[Finding]:
    """Barracuda holds every value as a float, so Cast does nothing and Div never rounds.

    Nor does an integer of 8 or 16 bits wrap around.
    """
    whole = _whole_numbers(reading)
    for node in reading.graph.nodes:
        if node.outputs and node.outputs[0] not in reading.fixed and may_wrap(node, reading.sized):
            yield Finding(node, f"may overflow {node.outputs[0].dtype}, and Barracuda never wraps")
            continue
        if node.op == "ReduceMean" and is_integer(node.outputs[0]):
            yield Finding(node, "averages integers, and Barracuda keeps the fraction")
        if node.op not in ("Cast", "Div") or node.domain:
            continue
        x, result = node.inputs[0], node.outputs[0]
        rounds = result.dtype == np.float16 != x.dtype and result not in reading.fixed
        if rounds and x not in whole and decides_something(node):
            yield Finding(
                node, "does not round to float16, which can change a test or a whole number"
            )
        if result.dtype is None or is_float(result.dtype) or _is_exact(node):
            continue
        if result in reading.fixed:
            if node.op == "Div" or x not in whole:
                yield Finding(node, "does not round its result in Barracuda", fold())
        elif node.op == "Div":
            yield Finding(node, "divides integers, and Barracuda keeps the fraction")
        elif result.dtype == np.bool_ and x.dtype != np.bool_:
            tested = result.consumers and {n.op for n in result.consumers} <= TRUTH_READERS
            if not tested or result in reading.graph.outputs:
                message = "does nothing, so its result is not 0 or 1"
                yield Finding(node, message, CastToComparison((node.name,)))
        elif x not in whole:
            yield Finding(node, "does nothing, so its result keeps the fraction")


@barracuda_rule("barracuda-broken-op")
def broken_op(reading: Reading) -> Iterator[Finding]:
    """The importer takes the op, and fails on it or computes something else."""
    for node in reading.graph.nodes:
        if not reading.target.accepts(node.op):
            continue
        if fault := _needs_other_ops(node, reading):
            yield Finding(node, fault, Decompose(nodes=(node.name,)))
        match node.op:
            case "Multinomial" if reading.legacy:
                yield Finding(node, "ignores its logits", MultinomialToLookup((node.name,)))
            case "ConstantOfShape" if not reading.newest and node.inputs[0] in reading.parsed:
                if node.outputs[0].size != 1:
                    yield Finding(node, "gives a constant that has no rank in this version", fold())
            case "TopK" if node.operand(1, "k") not in (1, [1]) and "k" not in node.attrs:
                fix = move_to_host(reading.own(node), reading.program, reading.target)
                yield Finding(node, "counts equal values once", fix)
            case "RandomNormal" | "RandomUniform" if not reading.legacy:
                yield Finding(node, "is taken to have rank 8")
            case "RandomNormalLike" | "RandomUniformLike" | "Multinomial" if (
                node.inputs[0] in reading.fixed
            ):
                yield Finding(node, "reads a constant, so it is drawn once or in another shape")
            case "TopK" if "k" in node.attrs:
                yield Finding(node, "has `k` as an attribute, which fails at run time")
            case "ScatterND":
                yield Finding(node, "reads its indices wrongly", ScatterToSlices((node.name,)))
            case "Range":
                yield Finding(node, "fails at import", fold())


@barracuda_rule("barracuda-dynamic-size", errors=[r"Must have input (rank|shape) for"])
def dynamic_size(reading: Reading) -> Iterator[Finding]:
    """A size depends on the data. Barracuda plans sizes ahead, and has no empty tensors.

    Where NonZero or NMS finds nothing, it gives one row. `fix` moves these nodes and what follows
    them to a tail, which `--emit` turns into host code.
    """
    program, target = reading.program, reading.target
    for node in dynamic_nodes(program):
        if target.accepts(node.op):
            message = "has a size that depends on the data, and is wrong where that is 0"
            yield Finding(node, message, move_to_host(node, program, target))


def _needs_other_ops(node: Node, reading: Reading) -> str | None:
    """Why the node has to be decomposed, if it has."""
    match node.op:
        case "Round" if reading.version < "2.0":
            return "does nothing in this version"
        case "ArgMax" | "ArgMin" if reading.version == "1.3":
            return "fails at import"
        case "LRN" if reading.legacy:
            return "takes the model's first weight for its bias"
        case "PRelu" if node.inputs[1].size != 1:
            return "has several slopes, which the fast CPU workers misread"
        case "Swish" if node.attrs.get("alpha", 1) != 1:
            return "sets alpha, which Barracuda ignores"
        case "Max" | "Mean" | "Min" | "Sum" if len(node.inputs) == 1:
            return "has one input, and Barracuda needs two"
        case "Sum" if len(node.inputs) > 2 and _merges_with_a_sum(node, reading):
            return "adds several constants, and the importer fails to merge it with the next sum"
        case "Clip" if _bounds_cross(node):
            return "has a minimum above its maximum, and Barracuda gives the minimum"
        case "Dropout" if is_random(node):
            return "is in training mode, and Barracuda drops nothing"
        case "Dropout" if len(node.outputs) > 1 and is_used(node, 1, reading.sized):
            return "has a mask output, which Barracuda lacks"
        case "OneHot" if node.inputs[2].value is not None and not _is_whole(node.inputs[2]):
            return "has values with a fraction, which Barracuda cuts off"
    return None


def _merges_with_a_sum(node: Node, reading: Reading) -> bool:
    live = [tensor for tensor in node.inputs if tensor not in reading.fixed]
    if reading.legacy or len(live) != 1:
        return False
    return any(
        other is source_of(live[0]).producer or node.outputs[0] in map(source_of, other.inputs)
        for other in reading.nodes("Add", "Sub", "Sum")
    )


def _bounds_cross(node: Node) -> bool:
    low, high = node.operand(1, "min"), node.operand(2, "max")
    return low is not None and high is not None and bool(np.all(np.greater(low, high)))


def _is_exact(node: Node) -> bool:
    """Whether it is computed from known values, and has nothing to round."""
    x, y, result = node.inputs[0].value, node.inputs[-1].value, node.outputs[0].value
    if x is None or y is None or result is None:
        return False
    return np.array_equal(result * y if node.op == "Div" else result, x)


def _whole_numbers(reading: Reading) -> set[Tensor]:
    tensors = reading.graph.all_tensors()
    whole = {t for t in tensors if t.dtype is not None and not is_float(t.dtype)}
    for node in reading.graph.nodes:
        rounds = node.op in ("Ceil", "Floor", "Round", "Sign")
        operands_whole = (t in whole or _is_whole(t) for t in node.inputs if t.name)
        if rounds or (node.op in WHOLE_OPS and all(operands_whole)):
            whole.update(node.outputs)
    return whole


def _is_whole(tensor: Tensor) -> bool:
    value = tensor.value if (tensor.size or 0) <= LARGEST_READ else None
    return value is not None and np.array_equal(value, np.floor(value))
