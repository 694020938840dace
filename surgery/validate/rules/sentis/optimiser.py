"""Faults of the passes that Sentis runs on a model after reading it."""

from collections.abc import Iterator

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.program import Program
from surgery.transforms.sentis.block_fusion import BlockFusion
from surgery.transforms.sentis.respell import Respell
from surgery.validate import Finding, Target, rule
from surgery.validate.removal import remove_node, rewrite


@rule("sentis-transpose-chain", errors=["permutations length do not match"])
def transpose_chain(program: Program, target: Target) -> Iterator[Finding]:
    """Two Transposes in a row are merged, which fails if one has no `perm`."""
    for node in program.nodes("Transpose"):
        neighbours = [_source(node.inputs[0]), *node.outputs[0].consumers]
        if "perm" not in node.attrs and any(n and n.op == "Transpose" for n in neighbours):
            message = "has no perm, and is next to another Transpose"
            yield Finding(node, message, rewrite(Respell, node, program, target))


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
                yield Finding(node, "is taken to change nothing", Respell((node.name,)))


@rule("sentis-lost-rank")
def lost_rank(
    program: Program, target: Target, *, arithmetic_on_scalars: bool = True
) -> Iterator[Finding]:
    """A constant with one value is made a plain number, though its rank should widen the result."""
    for node in program.nodes("Add", "Div", "Mul", "Pow", "Sub"):
        x, number = node.inputs
        if node.op != "Pow" and _is_fixed(x):
            x, number = number, x
        if x.rank is None or number.size != 1 or not _is_fixed(number) or _is_fixed(x):
            continue
        on_scalar = x.rank == 0 and number.rank == 1
        if node.op == "Pow":
            contracted = number.value is not None and number.value.item() in (-1, -0.5, 0.5, 1, 2)
            lost = (
                contracted and (on_scalar or arithmetic_on_scalars) and x.rank < (number.rank or 0)
            )
        else:
            lost = on_scalar and not arithmetic_on_scalars
        if lost:
            message = f"should give rank {number.rank}, and gives {x.rank}"
            yield Finding(node, message, Respell((node.name,)))


@rule("sentis-wrong-fusion", errors=[r"The given key '\d+' was not present"])
def wrong_fusion(
    program: Program, target: Target, *, linear_layers: bool = True
) -> Iterator[Finding]:
    """Two neighbouring nodes are fused into one that fails or computes something else.

    That is a product with a vector before an Add. Before 2.3 it is also most pairings of Add and
    Sub, and a BatchNormalization before a Conv with `auto_pad` or a dense layer of rank 3.
    """
    for node in program.nodes("Add", "Conv", "MatMul", "Sub"):
        computed = [tensor for tensor in node.inputs if tensor.name and not _is_fixed(tensor)]
        first = _source(computed[0]) if len(computed) == 1 else None
        if first is None or len(first.outputs[0].consumers) > 1:
            continue
        if _is_vector_layer(first, node) or (not linear_layers and _fuses_wrongly(first, node)):
            yield Finding(node, f"is fused wrongly with {first}", BlockFusion((node.name,)))


def _is_vector_layer(first: Node, second: Node) -> bool:
    weights = first.inputs[-1] if first.op == "MatMul" else None
    return bool(
        weights and weights.rank == 1 and _is_fixed(weights) and second.op in ("Add", "Sub")
    )


def _fuses_wrongly(first: Node, second: Node) -> bool:
    match first.op, second.op:
        case "Add", "Sub" if _has_array_operand(first) and _has_array_operand(second):
            makers = [maker.op for tensor in first.inputs if (maker := _source(tensor))]
            if makers == ["MatMul"] and min(t.rank or 0 for t in first.inputs) == 1:
                return False  # the Add has become a dense layer's bias
            return not (_is_fixed(first.inputs[1]) and _is_fixed(second.inputs[1]))
        case "BatchNormalization", "Conv":
            padding = second.attrs.get("auto_pad", "NOTSET")
            plain = padding == "VALID" and second.attrs.get("group", 1) == 1 and second.input(2)
            return padding != "NOTSET" and not plain
        case "BatchNormalization", "MatMul":
            biased = [reader.op for reader in second.outputs[0].consumers] in (["Add"], ["Sub"])
            return biased and (first.outputs[0].rank or 0) > 2 and second.inputs[1].rank == 2
    return False


@rule("sentis-einsum")
def einsum(program: Program, target: Target) -> Iterator[Finding]:
    """An Einsum of two operands becomes a MatMul, whose result can be put in the wrong order."""
    for node in program.nodes("Einsum"):
        operands, arrow, result = node.attrs["equation"].replace(" ", "").partition("->")
        if len(node.inputs) == 2 and "." not in operands:
            a, b = operands.split(",")
            result = result if arrow else "".join(sorted(set(a) ^ set(b)))
            if _is_misordered(a, b, result):
                fix = remove_node(node, program, target)
                yield Finding(node, "has its result's axes mixed up", fix)


def _is_misordered(a: str, b: str, result: str) -> bool:
    """Sentis uses a permutation where its inverse is due, which is right only if they are equal."""
    if len(set(a)) < len(a) or len(set(b)) < len(b) or not set(a) ^ set(b) <= set(result):
        return False
    product = sorted(result, key=lambda axis: (axis not in a, axis not in b))
    order = [product.index(axis) for axis in result]
    return any(order[order[index]] != index for index in range(len(order)))


def _is_fixed(tensor: Tensor) -> bool:
    return isinstance(tensor, Constant) or tensor.value is not None


def _has_array_operand(node: Node) -> bool:
    """A single number would make it another kind of layer, which fuses correctly."""
    rank = min((t.rank or 0 for t in node.inputs if not _is_fixed(t)), default=0)
    return any(_is_fixed(t) and (t.size != 1 or (t.rank or 0) > rank) for t in node.inputs)


def _source(tensor: Tensor) -> Node | None:
    """Identities are gone by the time that nodes are fused."""
    node = tensor.producer
    while node and node.op in ("Dropout", "Identity"):
        node = node.inputs[0].producer
    return node
