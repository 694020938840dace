"""Pairs of nodes that Sentis fuses into one that fails or computes something else."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.removal import decompose
from surgery.checker.rules.sentis.neighbours import (
    fixed_operand,
    fusable_source,
    is_fixed,
    is_scalar_arithmetic,
    origin,
)
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import ARITHMETIC, PRODUCTS
from surgery.core.program import Program
from surgery.transforms.sentis.barriers import BlockFusion


@rule("sentis-dense-weights", errors=["must be rank 2 or have leading dimensions of 1"])
def dense_weights(program: Program, target: Target, *, any_bias: bool = False) -> Iterator[Finding]:
    """A product and the Add behind it become a dense layer, though they do not have its shapes.

    The weights are no matrix, or the bias does not have one value for each column.
    """
    for node in program.nodes("Gemm"):
        if (bias := node.input(2)) and _is_no_dense_layer(node, bias, node.outputs[0], any_bias):
            fix = decompose(node, program, target)
            yield Finding(node, "has a bias that is taken for a full row", fix)
    for node in program.nodes("Add", "Sub"):
        left, right = map(origin, node.inputs)
        for product, bias in ((left, right), (right, left)):
            first = product.producer
            if not first or first.op not in PRODUCTS or first.input(2):
                continue
            adds = node.op == "Add" or (product is left and is_scalar_arithmetic(node))
            alone = len(set(product.consumers)) == 1
            if adds and alone and _is_no_dense_layer(first, bias, node.outputs[0], any_bias):
                yield kept_apart(first, node)
                break


def _is_no_dense_layer(product: Node, bias: Tensor, total: Tensor, any_bias: bool) -> bool:
    """Whether they are fused and should not be. Before 2.3 only a fixed vector counts as a bias."""
    (x, weights), y = product.inputs[:2], product.outputs[0]
    if not is_fixed(weights) or is_fixed(x) or product.attrs.get("transA"):
        return False
    if weights.shape is None or bias.shape is None or y.shape is None:
        return False
    if is_fixed(bias) and bias.size == 1 and len(bias.shape) <= len(y.shape):
        return weights.rank != 2
    if len(weights.shape) > 2:
        fused = x.rank == weights.rank == bias.rank
    elif any_bias:
        is_row = bias.size is not None and set(bias.shape[:-1]) <= {1}
        fused = is_row and len(bias.shape) <= (x.rank or 0)
    else:
        fused = is_fixed(bias) and bias.rank == 1
    fits = bias.shape[-1:] == y.shape[-1:] and total.shape == y.shape and bias is not y
    return fused and (weights.rank == 1 or not fits)


@rule("sentis-fused-output")
def fused_output(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, a layer is merged with the next though its own result is an output."""
    outputs = set(program.graph.outputs)
    for node in program.nodes(*ARITHMETIC, *PRODUCTS, "BatchNormalization", "Conv"):
        first = fusable_source(node)
        if first and first.outputs[0] in outputs and _may_merge(first, node):
            yield kept_apart(first, node)


def _may_merge(first: Node, second: Node) -> bool:
    if second.op in PRODUCTS:
        product = fusable_source(first) if first.op in ARITHMETIC else first
        dense = product and bias_of(product)
        return bool(bias_of(second) and (dense or first.op == "BatchNormalization"))
    if second.op not in ARITHMETIC:
        return {first.op, second.op} <= {"BatchNormalization", "Conv"} and (
            second.op != "Conv" or (first.op != "Conv" and "auto_pad" in second.attrs)
        )
    if first.op in PRODUCTS:
        return second.op in ("Add", "Sub") and any(map(is_fixed, first.inputs[1:]))
    if first.op not in ARITHMETIC or not fixed_operand(first):
        return False
    both_numbers = is_scalar_arithmetic(first) and is_scalar_arithmetic(second)
    return both_numbers or (first.op in ("Add", "Sub")) == (second.op in ("Add", "Sub"))


@rule("sentis-row-bias", errors=[r"dimension does not match for matmul \(1, 1\)"])
def row_bias(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, two dense layers in a row fail to import if the first has a bias of shape [1, N]."""
    for node in program.nodes(*PRODUCTS):
        first = fusable_source(node) if bias_of(node) else None
        while first and is_scalar_arithmetic(first):
            first = fusable_source(first)
        product = fusable_source(first) if first and first.op == "Add" else first
        bias = product and bias_of(product)
        if product and bias and (bias.rank or 0) > 1 and bias.size != 1:
            yield kept_apart(product, node)


@rule("sentis-linear-fusion", errors=[r"The given key '\d+' was not present"])
def linear_fusion(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, some neighbouring linear layers are merged wrongly.

    They are an Add and a Sub unless both constants come second, a BatchNormalization in front
    of a Conv with `auto_pad` or of a dense layer of rank 3 or more, and one behind a Conv whose
    weights are computed. The bias of a Gemm that is no dense layer counts as an Add.
    """
    for node in program.nodes("BatchNormalization", "Conv", "MatMul", "Sub"):
        first = fusable_source(node)
        if first and _merges_wrongly(first, node):
            yield kept_apart(first, node)


def _merges_wrongly(first: Node, second: Node) -> bool:
    match first.op, second.op:
        case "Add", "Sub" if fixed_operand(first):
            product = fusable_source(first)
            bias = product and product.op == "MatMul" and bias_of(product)
            absorbed = bool(bias and bias.rank == 1)
            constants = filter(None, map(fixed_operand, (first, second)))
            if absorbed or any(constant.shape in ((), (1,)) for constant in constants):
                return False
            return not (is_fixed(first.inputs[1]) and is_fixed(second.inputs[1]))
        case "Gemm", "Sub" if (bias := first.input(2)) and is_fixed(bias):
            is_absorbed = is_fixed(first.inputs[1]) and bias.rank == 1
            subtracted_from = second.inputs[0]
            has_number = any(t.shape in ((), (1,)) for t in (bias, subtracted_from))
            return is_fixed(subtracted_from) and not is_absorbed and not has_number
        case "Conv", "BatchNormalization":
            return not all(is_fixed(tensor) for tensor in first.inputs[1:] if tensor.name)
        case "BatchNormalization", "Conv":
            padding = second.attrs.get("auto_pad", "NOTSET")
            plain = padding == "VALID" and second.attrs.get("group", 1) == 1 and second.input(2)
            return padding != "NOTSET" and not plain
        case "BatchNormalization", "MatMul" if bias := bias_of(second):
            dense = second.inputs[1].rank == 2 and (bias.rank or 0) < 2
            return dense and (first.outputs[0].rank or 0) > 2
    return False


def bias_of(product: Node) -> Tensor | None:
    """The row or the number that makes a product with fixed weights a dense layer."""
    if product.op not in PRODUCTS or not is_fixed(product.inputs[1]):
        return None
    bias, readers = product.input(2), product.outputs[0].consumers
    if bias is None and len(readers) == 1:
        subtracts = readers[0].op == "Sub" and readers[0].inputs[0] is product.outputs[0]
        if readers[0].op == "Add" or (subtracts and is_scalar_arithmetic(readers[0])):
            bias = fixed_operand(readers[0])
    is_row = bias and bias.shape is not None and set(bias.shape[:-1]) <= {1}
    return bias if is_row and not product.attrs.get("transA") else None


def kept_apart(first: Node, second: Node) -> Finding:
    return Finding(second, f"is fused wrongly with {first}", BlockFusion((second.name,)))
