"""Faults of the passes that Sentis runs on a model after reading it."""

import math
from collections.abc import Iterator

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.removal import decompose, must_go, rewrite
from surgery.checker.rules.sentis.neighbours import (
    COPIES,
    is_compared,
    is_fixed,
    is_idle,
    is_scalar_arithmetic,
    reader_ops,
    source,
)
from surgery.checker.rules.sentis.numbers import NULL_REFERENCE
from surgery.core.graph import Node, Tensor, downstream, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS
from surgery.core.program import Program
from surgery.rewrite.rounding import truncates
from surgery.transforms.lower.decompositions.products import parse_equation
from surgery.transforms.sentis.barriers import BlockFusion, HideValues, SpreadScalars
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.values import empty_operand


@rule("sentis-transpose-chain", errors=["permutations length do not match"])
def transpose_chain(program: Program, target: Target) -> Iterator[Finding]:
    """Two Transposes in a row are merged, which fails if one has no `perm`."""
    for node in program.nodes("Transpose"):
        if "perm" not in node.attrs and (_follows_transpose(node) or _precedes_transpose(node)):
            message = "has no perm, and is next to another Transpose"
            yield Finding(node, message, rewrite(Respell, node, program, target))


def _follows_transpose(node: Node) -> bool:
    before = _copied_from(node.inputs[0]).producer
    return bool(before and before.op == "Transpose")


def _precedes_transpose(node: Node) -> bool:
    return any(reader.op == "Transpose" for reader in _readers_past_copies(node.outputs[0]))


@rule("sentis-twin-outputs")
def twin_outputs(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, a tensor that is copied to two outputs loses its shape during the import.

    That fails if it meets a Reshape, or a product that is to become a dense layer.
    """
    seen: set[Tensor] = set()
    for output in sorted(program.graph.outputs, key=lambda t: _copied_from(t) is not t):
        shared, copy = _copied_from(output), output.producer
        if copy and shared in seen and (asking := _needs_shape_of(shared)):
            message = f"makes a second output of a tensor whose shape {asking} needs"
            yield Finding(copy, message, BlockFusion((copy.name,)), importer_error=NULL_REFERENCE)
        seen.add(shared)


def _needs_shape_of(tensor: Tensor) -> Node | None:
    if tensor.producer and tensor.producer.op == "Reshape":
        return tensor.producer
    for reader in _readers_past_copies(tensor):
        behind = _readers_past_copies(reader.outputs[0])
        addends = (source(x) for x in reader.inputs if _copied_from(x) is not tensor)
        is_bias = reader.op == "Add" and any(map(_is_dense, filter(None, addends)))
        is_merged = reader.op == "BatchNormalization" and any(map(_is_dense, behind))
        if reader.op == "Reshape" or _is_dense(reader) or is_bias or is_merged:
            return reader
    return None


def _is_dense(node: Node) -> bool:
    if node.op not in ("Einsum", "Gemm", "MatMul") or not any(map(is_fixed, node.inputs[1:2])):
        return False
    readers = _readers_past_copies(node.outputs[0])
    return bool(node.input(2)) or any(r.op == "Add" or is_scalar_arithmetic(r) for r in readers)


def _readers_past_copies(tensor: Tensor) -> Iterator[Node]:
    for reader in tensor.consumers:
        yield from _readers_past_copies(reader.outputs[0]) if reader.op in COPIES else [reader]


def _copied_from(tensor: Tensor) -> Tensor:
    """The first copy of an input counts as a tensor of its own, as the importer keeps it."""
    while tensor.producer and tensor.producer.op in COPIES and tensor.producer.inputs[0].producer:
        tensor = tensor.producer.inputs[0]
    return tensor


@rule("sentis-short-expand")
def short_expand(program: Program, target: Target) -> Iterator[Finding]:
    """An Expand whose shape has fewer entries than its input has axes can be dropped as idle.

    Sentis lines that shape up with the first axes, and ONNX with the last.
    """
    for node in program.nodes("Expand"):
        before, after = node.inputs[0].shape, node.outputs[0].shape
        sizes = program.inference.entries(node.inputs[1])
        if before and after and sizes and len(before) == len(after) > len(sizes):
            grown = [axis for axis in range(len(before)) if before[axis] != after[axis]]
            if grown and all(axis < len(sizes) and sizes[axis] == 1 for axis in grown):
                yield Finding(node, "is dropped, as if it changed nothing", Respell((node.name,)))


@rule("sentis-orphaned-shape", errors=[r"The given key '\d+' was not present in the dictionary"])
def orphaned_shape(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, a Reshape fails to import if its shape is a size times, plus or minus a number.

    The optimiser writes the shape as a constant, and then trips over the arithmetic that nothing
    reads any more. An idle Expand and a CastLike lose their second operands likewise.
    """
    for node in program.nodes("CastLike", "Expand", "Reshape"):
        operand = node.input(1)
        if not operand or is_fixed(operand) or (node.op == "Expand" and not is_idle(node)):
            continue
        last = source(operand)
        if last and _is_contracted_when_unread(last, node):
            hidden = Fix(HideValues((node.name,)))
            fix = decompose(node, program, target) if node.op == "CastLike" else hidden
            yield Finding(node, f"leaves {last} unread, which stops the import", fix)


def _is_contracted_when_unread(last: Node, reader: Node) -> bool:
    if reader.op == "CastLike":  # any formula may end so
        return last.op in (*ARITHMETIC, "Pow") and last.outputs[0].consumers == [reader]
    has_number = any(tensor.size == 1 and is_fixed(tensor) for tensor in last.inputs)
    return has_number and last.op in ("Add", "Mul", "Sub")


@rule("sentis-lost-rank")
def lost_rank(
    program: Program, target: Target, *, arithmetic_on_scalars: bool = True
) -> Iterator[Finding]:
    """A constant with one value is made a plain number, though its rank should widen the result."""
    for node in program.nodes(*ARITHMETIC, "Pow"):
        x, number = node.inputs
        if node.op != "Pow" and is_fixed(x):
            x, number = number, x
        if x.rank is None or number.size != 1 or not is_fixed(number) or is_fixed(x):
            continue
        on_scalar = x.rank == 0 and number.rank == 1
        if node.op == "Pow":
            contracted = number.value is not None and number.value.item() in (-1, -0.5, 0.5, 1, 2)
            widens = x.rank < (number.rank or 0)
            lost = contracted and widens and (on_scalar or arithmetic_on_scalars)
        else:
            lost = on_scalar and not arithmetic_on_scalars
        if lost:
            message = f"should give rank {number.rank}, and gives {x.rank}"
            yield Finding(node, message, Respell((node.name,)))


@rule("sentis-empty-operand")
def empty_constant(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, arithmetic with an empty constant takes it for one number, and fails to import."""
    for node in program.nodes(*ARITHMETIC, "Pow"):
        if empty_operand(node) and node.outputs[0].static_shape is None:  # or else it is folded
            yield Finding(node, "reads an empty constant", Respell((node.name,)))


@rule("sentis-requantising", severity="warning")
def requantising(program: Program, target: Target) -> Iterator[Finding]:
    """Sentis reorders the arithmetic of a quantised network, which tips its roundings.

    One value that rounds the other way tips more in each later layer, so the outputs can move by
    a tenth of their range.
    """
    steps = [n for n in program.nodes("Div") if reader_ops(n) == ["Round"] and _is_clipped(n)]
    quantised = downstream(program.graph, steps)
    for node in program.nodes("Div", "Mul"):
        if len(steps) > 1 and node in quantised and SpreadScalars().can_rewrite(program, node):
            message = "is reordered by Sentis, which can tip the rounding of quantised values"
            yield Finding(node, message, SpreadScalars((node.name,)))


def _is_clipped(division: Node) -> bool:
    node = division.outputs[0].consumers[0]
    if reader_ops(node) == ["Add"]:  # the zero point
        node = node.outputs[0].consumers[0]
    return reader_ops(node) == ["Clip"]


@rule("sentis-reciprocal", severity="warning")
def reciprocal(program: Program, target: Target) -> Iterator[Finding]:
    """A division by one number becomes a product, which is then rounded or compared wrongly.

    In float32, 41 * (1 / 41) is just below 1. So the row of a flat index can be off by one.
    """
    for node in program.nodes("Div"):
        divisor = node.inputs[1].value
        if is_fixed(node.inputs[0]) or not is_scalar_arithmetic(node):
            continue
        if divisor is None or not is_float(divisor.dtype):
            continue
        has_exact_inverse = abs(math.frexp(divisor.item())[0]) in (0, 0.5, math.inf)
        # A quotient of whole numbers is likely to land on a threshold, too.
        tests = COMPARISONS if program.bounds_of(node.inputs[0]).whole else ()
        is_decisive = is_compared(node) or _is_decisive(node, {"Ceil", "Floor", *tests})
        if is_decisive and not has_exact_inverse:
            message = (
                "may miss an exact quotient by one bit, and is rounded or compared behind that"
            )
            yield Finding(node, message, SpreadScalars((node.name,)))


def _is_decisive(node: Node, ops: set[str]) -> bool:
    return any(
        reader.op in ops
        or truncates(reader)
        or ((is_idle(reader) or is_scalar_arithmetic(reader)) and _is_decisive(reader, ops))
        for reader in node.outputs[0].consumers
    )


@rule("sentis-einsum")
def einsum(program: Program, target: Target) -> Iterator[Finding]:
    """An Einsum does not broadcast, and as a MatMul its result can be put in the wrong order."""
    for node in program.nodes("Einsum"):
        if any(tensor.shape is None for tensor in node.inputs):
            continue
        terms, result = parse_equation(node)
        if Respell().can_rewrite(program, node):
            yield Finding(node, "broadcasts an axis of size 1", Respell((node.name,)))
        elif len(terms) == 2 and _is_misordered(terms[0], terms[1], result):
            yield must_go(node, "has its result's axes mixed up", program, target)


def _is_misordered(a: str, b: str, result: str) -> bool:
    """Sentis uses a permutation where its inverse is due, which is right only if they are equal."""
    if len(set(a)) < len(a) or len(set(b)) < len(b) or not set(a) ^ set(b) <= set(result):
        return False
    product = sorted(result, key=lambda axis: (axis not in a, axis not in b))
    order = [product.index(axis) for axis in result]
    return any(order[order[index]] != index for index in range(len(order)))
