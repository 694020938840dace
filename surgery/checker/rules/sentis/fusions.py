"""Pairs of nodes that Sentis fuses into one that fails or computes something else."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.rules.sentis.neighbours import (
    fixed_operand,
    fusable_source,
    is_fixed,
    is_scalar_arithmetic,
)
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import PRODUCTS
from surgery.core.program import Program
from surgery.transforms.sentis.barriers import BlockFusion


@rule("sentis-dense-weights", errors=["must be rank 2 or have leading dimensions of 1"])
def dense_weights(program: Program, target: Target) -> Iterator[Finding]:
    """A MatMul and the Add behind it become a dense layer, though the weights are no matrix."""
    for node in program.nodes("Add", "Sub"):
        first = fusable_source(node)
        if first and first.op == "MatMul" and is_fixed(first.inputs[1]):
            rank = first.inputs[1].rank or 0
            if (rank > 2 and is_scalar_arithmetic(node)) or (rank == 1 and _bias_of(first)):
                yield _kept_apart(first, node)


@rule("sentis-row-bias", errors=[r"dimension does not match for matmul \(1, 1\)"])
def row_bias(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, two dense layers in a row fail to import if the first has a bias of shape [1, N]."""
    for node in program.nodes(*PRODUCTS):
        first = fusable_source(node) if _bias_of(node) else None
        while first and is_scalar_arithmetic(first):
            first = fusable_source(first)
        product = fusable_source(first) if first and first.op == "Add" else first
        bias = product and _bias_of(product)
        if product and bias and (bias.rank or 0) > 1 and bias.size != 1:
            yield _kept_apart(product, node)


@rule("sentis-linear-fusion", errors=[r"The given key '\d+' was not present"])
def linear_fusion(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, some neighbouring linear layers are merged wrongly.

    They are an Add and a Sub unless both constants come second, and a BatchNormalization in front
    of a Conv with `auto_pad` or of a dense layer of rank 3 or more.
    """
    for node in program.nodes("Conv", "MatMul", "Sub"):
        first = fusable_source(node)
        if first and _merges_wrongly(first, node):
            yield _kept_apart(first, node)


def _merges_wrongly(first: Node, second: Node) -> bool:
    match first.op, second.op:
        case "Add", "Sub" if fixed_operand(first):
            product = fusable_source(first)
            bias = product and product.op == "MatMul" and _bias_of(product)
            absorbed = bool(bias and bias.rank == 1)
            constants = filter(None, map(fixed_operand, (first, second)))
            if absorbed or any(constant.shape in ((), (1,)) for constant in constants):
                return False
            return not (is_fixed(first.inputs[1]) and is_fixed(second.inputs[1]))
        case "BatchNormalization", "Conv":
            padding = second.attrs.get("auto_pad", "NOTSET")
            plain = padding == "VALID" and second.attrs.get("group", 1) == 1 and second.input(2)
            return padding != "NOTSET" and not plain
        case "BatchNormalization", "MatMul" if bias := _bias_of(second):
            dense = second.inputs[1].rank == 2 and (bias.rank or 0) < 2
            return dense and (first.outputs[0].rank or 0) > 2
    return False


def _bias_of(product: Node) -> Tensor | None:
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


def _kept_apart(first: Node, second: Node) -> Finding:
    return Finding(second, f"is fused wrongly with {first}", BlockFusion((second.name,)))
