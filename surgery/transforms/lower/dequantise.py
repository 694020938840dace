"""Quantised models for runtimes that only have floats."""

from onnx import TensorProto

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, is_float
from surgery.core.graph.ops import INTEGER_CONVOLUTIONS, INTEGER_PRODUCTS, QUANTISERS
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.known import derived_value
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.unfuse_quantised import (
    TYPE_BLIND_OPS,
    is_vendor_quantised,
    unfuse_vendor_ops,
)

QUANTISED_OPS = QUANTISERS | INTEGER_CONVOLUTIONS | INTEGER_PRODUCTS


@transform("dequantise")
class Dequantise:
    """Replace quantised weights by floats, and quantised ops by float arithmetic.

    Activations are still rounded and clipped where they were, so the results stay the same. A
    tail is rewritten too.
    """

    def apply(self, program: Program) -> None:
        if any(is_vendor_quantised(node) for half in program.halves for node in half.nodes()):
            unfuse_vendor_ops(program)
            program.tidy()
        whole: set[Tensor] = set()
        for half in program.halves:
            rewrite_nodes(half, ["QuantizeLinear"], _quantise_weights)
            outputs = (tensor for node in half.nodes(*QUANTISED_OPS) for tensor in node.outputs)
            whole.update(tensor for tensor in outputs if not is_float(tensor.dtype))
        Decompose(tuple(sorted(QUANTISED_OPS))).apply(program)

        def skip_integers(cast: Node, b: Builder) -> Tensor | None:
            to_float = cast.attrs["to"] == TensorProto.FLOAT
            return _as_floats(b, cast.inputs[0], whole) if to_float else None

        for half in program.halves:
            rewrite_nodes(half, ["Cast"], skip_integers)


def _quantise_weights(node: Node, b: Builder) -> Tensor | None:
    """Training-time quantisation leaves float weights with a QuantizeLinear after them."""
    if not all(isinstance(tensor, Constant) for tensor in node.inputs):
        return None
    return b.constant(derived_value(node.outputs[0], b.program))


def _as_floats(b: Builder, x: Tensor, whole: set[Tensor]) -> Tensor | None:
    """`x` without its round trip through integers, if it began as whole numbers in floats."""
    node = x.producer
    if node is None:
        return None
    if x in whole and node.op == "Cast":
        return node.inputs[0]
    if node.op not in TYPE_BLIND_OPS or len(node.outputs) > 1:
        return None
    source = _as_floats(b, node.inputs[0], whole)
    return source and b.op(node.op, source, *node.inputs[1:], **node.attrs)
