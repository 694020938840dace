"""From onnxruntime's QOperator format to QDQ, which converters and compilers understand."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import RESHAPES
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, Results, rewrite_nodes
from surgery.rewrite.blocks import variant
from surgery.rewrite.known import rank_of
from surgery.transforms.lower.decompositions.fused_quantisation import bias_at, floats_at, levels_at
from surgery.transforms.lower.decompositions.table import ROUTES, expand
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.quantise.rounding.weights import PER_CHANNEL_SINCE

FUSED_LAYERS = ("QLinearConv", "QLinearMatMul")
VENDOR_PREFIXES = (
    *("MatMulInteger", "MatMulNBits", "QAttention", "QEmbed", "QGemm", "QLinear", "QMoE"),
    "QOrdered",
)
QUANTISE_OTHERWISE = "quantise the model in the QDQ format, or start from the float model"
# They move their first input's values about, whatever their type.
TYPE_BLIND_OPS = (RESHAPES - {"Identity"}) | {"Gather", "MaxPool", "Slice", "Transpose"}


@transform("unfuse_quantised")
class UnfuseQuantised:
    """Spell each quantised op as a float op between DequantizeLinear and QuantizeLinear.

    This turns QLinearConv and onnxruntime's own ops, such as QGemm and QLinearAdd, into the QDQ
    format. Weights stay integers. An opset below 13 is raised to that.
    """

    def apply(self, program: Program) -> None:
        unfuse_vendor_ops(program)
        program.tidy()
        if program.opset < PER_CHANNEL_SINCE:
            SetOpset(PER_CHANNEL_SINCE).apply(program)
            program.tidy()
        for half in program.halves:
            rewrite_nodes(half, FUSED_LAYERS, _unfuse_layer)
            rewrite_nodes(half, {*TYPE_BLIND_OPS, "Split"}, _move_floats)


def is_vendor_quantised(node: Node) -> bool:
    says_so = "quant" in node.op.lower() and "quantile" not in node.op.lower()
    return bool(node.domain) and (says_so or node.op.startswith(VENDOR_PREFIXES))


def unfuse_vendor_ops(program: Program) -> None:
    def rewrite(node: Node, b: Builder) -> Results:
        try:
            return expand(node, b, lambda _: False)
        except Declined as reason:
            raise reason.at(node) from None

    for half in program.halves:
        nodes = list(filter(is_vendor_quantised, half.nodes()))
        for node in (node for node in nodes if node.full_op not in ROUTES.all()):
            raise Declined(
                f'it belongs to "{node.domain}", and has no form in ONNX\'s own ops',
                QUANTISE_OTHERWISE,
            ).at(node)
        if rewrite_nodes(half, {node.full_op for node in nodes}, rewrite):
            half.forget_unused_domains()


def _unfuse_layer(node: Node, b: Builder) -> Tensor:
    if node.op == "QLinearConv":
        x, weights = floats_at(node, b, 0), floats_at(node, b, 3, axis=0)
        result = b.op("Conv", x, weights, node.input(8) and bias_at(node, b, 8), **node.attrs)
    else:
        x = floats_at(node, b, 0, axis=rank_of(node.inputs[0]) - 2)
        result = b.op("MatMul", x, floats_at(node, b, 3, axis=rank_of(node.inputs[3]) - 1))
    return levels_at(node, b, 6, result)


def _move_floats(node: Node, b: Builder) -> Results | None:
    """Levels that are moved or pooled keep their step, so rounding them again changes nothing."""
    source = node.inputs[0].producer
    if not source or source.full_op != "QuantizeLinear" or source.inputs[1].size != 1:
        return None
    if node.op == "MaxPool" and (len(node.outputs) > 1 or not _is_positive(source.inputs[1])):
        return None
    scale = source.inputs[1:]
    floats = b.op("DequantizeLinear", node.inputs[0], *scale)
    moved = variant(b, node, floats, *node.inputs[1:])
    return [b.op("QuantizeLinear", part, *scale, **source.attrs) for part in moved]


def _is_positive(step: Tensor) -> bool:
    return step.value is not None and bool(step.value.item() > 0)
