"""Quantised models for runtimes that only have floats."""

from onnx import TensorProto

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.weights import is_float
from surgery.core.program import Program
from surgery.rewrite.builder import Builder, rewrite_nodes
from surgery.rewrite.known import derived_value
from surgery.rewrite.node_rewrite import Declined
from surgery.transforms.lower.decompose import Decompose

QUANTISED_OPS = (
    "ConvInteger",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
)
# They move their first input's values about, whatever their type.
MOVING_OPS = frozenset(
    {"Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
)


@transform("dequantise")
class Dequantise:
    """Replace quantised weights by floats, and quantised ops by float arithmetic.

    Activations are still rounded and clipped where they were, so the results stay the same.
    """

    def apply(self, program: Program) -> None:
        for node in program.nodes():
            if node.domain and ("Quant" in node.op or node.op.startswith("Q")):
                raise Declined(
                    f'it belongs to "{node.domain}", not to ONNX',
                    "quantise the model in the QDQ format, or start from the float model",
                ).at(node)
        _quantise_weights(program)
        outputs = (tensor for node in program.nodes(*QUANTISED_OPS) for tensor in node.outputs)
        whole = {tensor for tensor in outputs if not is_float(tensor.dtype)}
        Decompose(QUANTISED_OPS).apply(program)

        def skip_integers(node: Node, b: Builder) -> Tensor | None:
            return (
                _as_floats(b, node.inputs[0], whole)
                if node.attrs["to"] == TensorProto.FLOAT
                else None
            )

        rewrite_nodes(program, ["Cast"], skip_integers)


def _quantise_weights(program: Program) -> None:
    """Training-time quantisation leaves float weights with a QuantizeLinear after them."""

    def fold(node: Node, b: Builder) -> Tensor | None:
        if not all(isinstance(tensor, Constant) for tensor in node.inputs):
            return None
        return b.constant(derived_value(node.outputs[0], program))

    rewrite_nodes(program, ["QuantizeLinear"], fold)


def _as_floats(b: Builder, x: Tensor, whole: set[Tensor]) -> Tensor | None:
    """`x` without its round trip through integers, if it began as whole numbers in floats."""
    node = x.producer
    if node is None:
        return None
    if x in whole and node.op == "Cast":
        return node.inputs[0]
    if node.op not in MOVING_OPS or len(node.outputs) > 1:
        return None
    source = _as_floats(b, node.inputs[0], whole)
    return source and b.op(node.op, source, *node.inputs[1:], **node.attrs)
