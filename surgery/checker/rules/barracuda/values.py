"""Faults that come of the tensors' sizes and values, and of the CPU workers' kernels."""

import math
from collections.abc import Iterator

from surgery.checker import Finding, Fix
from surgery.checker.remedies import first_of
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading
from surgery.checker.rules.barracuda.rebuild import drop_if_unused, rebuild
from surgery.core.contract.steps import Transform
from surgery.core.graph import Node
from surgery.transforms.barracuda.buffers import SeparateBuffers, loose_concats, sharing_nodes
from surgery.transforms.barracuda.operands import PlainOperands
from surgery.transforms.lower.decompose import Decompose

LARGEST_EXPONENT = 87  # of e, either way, that gives a normal float32
SOFTPLUS_VANISHES = -9  # below this, 1 + exp(x) keeps fewer than three digits of exp(x)
ASINH_CANCELS = -30  # below this, x + sqrt(x * x + 1) keeps fewer than three digits
NEGATIVE_CLASSES_SINCE = 11
READ_EVERY_INPUT = ("Concat", "Expand", "Reshape", "Tile")  # others have settings that may be empty
FRAGILE_OPS = {"Asinh", "Cosh", "Gather", "LeakyRelu", "OneHot", "Relu", "Sinh", "Softplus"}


@barracuda_rule("barracuda-empty-tensor")
def empty_tensor(reading: Reading) -> Iterator[Finding]:
    """A tensor has no elements. Barracuda takes a size of 0 for 1, and loses an empty constant."""
    for node in reading.nodes():
        operands = node.inputs if node.op in READ_EVERY_INPUT else node.inputs[:1]
        if empty := next((t for t in (*operands, *node.outputs) if t.size == 0 and t.name), None):
            fix = PlainOperands((node.name,)) if node.op == "Concat" else None
            yield Finding(node, f'works on "{empty.name}", which is empty', fix)
    for tensor in reading.graph.inputs:
        if tensor.size == 0 and (drop := drop_if_unused(tensor, reading)):
            yield Finding(tensor, "is empty, so it cannot be fed", drop)
    for output in reading.graph.outputs:
        if output.size == 0 and (output in reading.fixed or not output.producer):
            yield Finding(output, "is empty")


@barracuda_rule("barracuda-where-mask")
def where_mask(reading: Reading) -> Iterator[Finding]:
    """A Where has a mask that is smaller than its result.

    Barracuda takes the result's rank from the mask, and before 3.0 its shape too. The fast workers
    of 3.0 misread a smaller mask if neither branch is broadcast.
    """
    for node in reading.nodes("Where"):
        (mask, *branches), result = node.inputs, node.outputs[0]
        broadcasts = any(branch.shape != result.shape for branch in branches)
        is_spared = reading.newest and mask.rank == result.rank and broadcasts
        if mask.shape != result.shape and not is_spared:
            message = "has a mask that is smaller than its result"
            yield Finding(node, message, PlainOperands((node.name,)))


@barracuda_rule("barracuda-extreme-values", severity="warning")
def extreme_values(reading: Reading) -> Iterator[Finding]:
    """Barracuda's formula for a node fails on some values that the graph does not rule out.

    Softplus, Cosh and Sinh overflow early, Asinh cancels, Relu makes NaN of minus infinity, and no
    index may count from the end. If your values never get there, say so with `--range NAME=LO:HI`.
    """
    for node in reading.nodes():
        if found := _fails_on(node, reading):
            values, step = found
            fix = first_of(Fix(step), rebuild(reading.program, reading.target))
            yield Finding(node, f"is wrong for {values}", fix)


@barracuda_rule("barracuda-shared-buffer", severity="warning")
def shared_buffer(reading: Reading) -> Iterator[Finding]:
    """The CPU workers may reuse the memory of a Reshape, a Concat or an output wrongly.

    `CSharpBurst` and `CSharp` then overwrite a tensor that is still needed, or fail an assertion,
    perhaps only from the second call on. That depends on the sizes of the model's other tensors.
    """
    graph, version = reading.program.graph, reading.version
    for node in (*loose_concats(graph, version), *sharing_nodes(graph, version)):
        message = "has memory that the fast CPU workers may reuse wrongly"
        yield Finding(node, message, SeparateBuffers(version))


def _fails_on(node: Node, reading: Reading) -> tuple[str, Transform] | None:
    """The values for which the node is wrong, and the step that mends it."""
    operand = node.input(1 if node.op == "Gather" else 0)
    if operand is None or operand in reading.fixed or node.op not in FRAGILE_OPS:
        return None
    bounds, names = reading.sized.bounds_of(operand), (node.name,)
    without_relu = Decompose(nodes=names, avoid=("Relu",))
    match node.op:
        case "Softplus" if not bounds.within(SOFTPLUS_VANISHES, LARGEST_EXPONENT):
            if not _only_feeds(node, "Tanh", reading):  # as in Mish
                return "inputs above 88, and inexact far below 0", without_relu
        case "Cosh" | "Sinh" if not bounds.within(-LARGEST_EXPONENT, LARGEST_EXPONENT):
            return "inputs near 89", Decompose(nodes=names)
        case "LeakyRelu" | "Relu" if bounds.may_be_infinite and bounds.allows(-math.inf):
            return "minus infinity", without_relu
        case "Asinh" if bounds.low < ASINH_CANCELS:
            return "large negative inputs", PlainOperands(names)
        case "Gather" if bounds.low < 0:  # exporters and onnxruntime allow that at any opset
            return "negative indices", PlainOperands(names)
        case "OneHot" if bounds.low < 0 and reading.sized.opset >= NEGATIVE_CLASSES_SINCE:
            return "negative indices", Decompose(nodes=names)
    return None


def _only_feeds(node: Node, op: str, reading: Reading) -> bool:
    result = node.outputs[0]
    return result not in reading.graph.outputs and all(n.op == op for n in result.consumers)
