"""A dynamically quantised model, computed in floats with its rounded weights."""

from typing import NamedTuple

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Approximated, Change
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.blocks import along


@transform("float_activations")
class FloatActivations:
    """Stop a dynamically quantised model from rounding its activations.

    Such a model rounds the input of each layer to 8 bits at every call. A runtime that only has
    floats gains nothing by that, and `dequantise` needs some 17 nodes to imitate each rounding.
    This step makes the layers plain float ones, with the weights that the model has, and does the
    same for its tables. The verdict is `approximate`, with the distance from the quantised model;
    the result is usually nearer to the float model that it came from.
    """

    def apply(self, program: Program) -> Change:
        if not rounding_nodes(program):
            raise SurgeryError(
                "no layer reads activations that are rounded at each call",
                "for a model that was quantised with calibration, use dequantise",
            )
        rewrite_nodes(program, ["Mul"], _float_layer)
        rewrite_nodes(program, ["DequantizeLinear"], _float_values)
        return Approximated("float activations")


class _Operand(NamedTuple):
    """Of an integer product. An activation is the tensor before its rounding."""

    source: Tensor
    zero: Array | None = None  # of weights
    step: Array | None = None


def rounding_nodes(program: Program) -> list[Node]:
    """The roundings in front of a layer that the step can do in floats."""
    layers = filter(None, map(_match_layer, program.nodes("Mul")))
    levels = [product.inputs[0] for product, _, _ in layers]
    levels += [n.inputs[0] for n in program.nodes("DequantizeLinear") if _undone_rounding(n)]
    return list(dict.fromkeys(tensor.producer for tensor in levels if tensor.producer))


def _match_layer(node: Node) -> tuple[Node, _Operand, _Operand] | None:
    """onnxruntime's quantiser writes Mul(Cast(product of levels), Mul(step, step))."""
    for total, scale in (node.inputs, node.inputs[::-1]):
        cast, steps = _made_by(total, "Cast"), _made_by(scale, "Mul")
        product = cast and _made_by(cast.inputs[0], "MatMulInteger", "ConvInteger")
        if not product or not steps:
            continue
        for first, second in (steps.inputs, steps.inputs[::-1]):
            left, right = _operand(product, 0, first), _operand(product, 1, second)
            if left and right and left.step is None:
                return product, left, right
    return None


def _operand(product: Node, index: int, step: Tensor) -> _Operand | None:
    levels, zero = product.inputs[index], product.input(index + 2)
    if rounding := _made_by(levels, "DynamicQuantizeLinear"):
        is_own = list(rounding.outputs) == [levels, step, zero]
        return _Operand(rounding.inputs[0]) if is_own else None
    zeros = zero.value if zero else np.zeros((), np.int8)
    if not isinstance(levels, Constant) or zeros is None or step.value is None:
        return None
    if product.op == "ConvInteger":  # a step has to be the same all over the image
        steps = step.value
        return _Operand(levels, zeros, steps.reshape(())) if steps.size == 1 else None
    return _Operand(levels, zeros, step.value) if step.rank in (0, 1) else None


def _float_layer(node: Node, b: Builder) -> Tensor | None:
    if not (layer := _match_layer(node)):
        return None
    product, x, (weights, zero, step) = layer
    if zero is not None and step is not None:
        assert weights.value is not None
        if product.op == "ConvInteger":
            zero = along(zero.ravel(), 0, weights.value.ndim)
        weights = b.constant(_floats(weights.value, zero, step), name="weights")
    return b.op(product.op.removesuffix("Integer"), x.source, weights, **product.attrs)


def _float_values(node: Node, b: Builder) -> Tensor | None:
    """Sentis's own quantiser shrinks a table of floats, and not one of integers."""
    if rounding := _undone_rounding(node):
        return rounding.inputs[0]
    lookup, step, zero = _made_by(node.inputs[0], "Gather"), node.inputs[1], node.input(2)
    zeros = zero.value if zero else np.zeros((), np.int8)
    if not lookup or zeros is None or step.value is None or step.size != 1:
        return None
    table, ids = lookup.inputs
    if not isinstance(table, Constant) or len(table.consumers) > 1:
        return None
    floats = _floats(table.value, zeros.reshape(()), step.value.reshape(()))
    return b.op("Gather", b.constant(floats, name="table"), ids, **lookup.attrs)


def _undone_rounding(dequantise: Node) -> Node | None:
    rounding = _made_by(dequantise.inputs[0], "DynamicQuantizeLinear")
    return rounding if rounding and list(rounding.outputs) == list(dequantise.inputs) else None


def _floats(levels: Array, zero: Array, step: Array) -> Array:
    return np.asarray((levels.astype(np.float32) - zero.astype(np.float32)) * step, step.dtype)


def _made_by(tensor: Tensor, *ops: str) -> Node | None:
    node = tensor.producer
    return node if node and node.op in ops and not node.domain else None
