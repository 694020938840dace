"""Exact rewrites that leave fewer tensors to round."""

import numpy as np

from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import ARITHMETIC
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm


def dense_layers_as_gemms(program: Program) -> None:
    program.tidy()
    names = [node.name for node in program.nodes() if MatmulToGemm().can_rewrite(program, node)]
    if names:
        MatmulToGemm(tuple(names)).apply(program)
        program.tidy()


def fold_scales(program: Program) -> None:
    """A Gemm or Conv takes in the BatchNormalization, scales and shifts that follow it."""
    outputs = {tensor for graph in program.graph.graphs() for tensor in graph.outputs}

    def fold(node: Node, b: Builder) -> Tensor | None:
        y = next((t for t in node.inputs if not isinstance(t, Constant)), node.inputs[0])
        layer = y.producer
        if layer is None or not _is_plain_layer(layer) or y in outputs:
            return None
        affine = _affine(node, y) if len(y.consumers) == 1 else None
        if affine is None:
            return None
        weights, bias = _scaled(layer, *affine)
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            return None
        b.prefix = layer.name
        constants = b.constant(weights, name="weights"), b.constant(bias, name="bias")
        folded = b.node(layer.op, layer.inputs[0], *constants, **layer.attrs)
        folded.name, layer.name = layer.name, folded.name
        return folded.outputs[0]

    rewrite_nodes(program, [*ARITHMETIC, "BatchNormalization"], fold)


def _is_plain_layer(layer: Node) -> bool:
    if layer.full_op not in ("Conv", "Gemm") or layer.attrs.get("beta", 1) != 1:
        return False
    weights, bias = layer.inputs[1], layer.input(2)
    if not isinstance(weights, Constant) or weights.dtype != np.float32:
        return False
    is_a_vector = isinstance(bias, Constant) and bias.size == (bias.shape or (1,))[-1]
    return len(weights.consumers) == 1 and (bias is None or is_a_vector)


def _affine(node: Node, y: Tensor) -> tuple[Array, Array] | None:
    """The factor and the shift, if the node applies one of each to every channel of `y`."""
    constants = [t.value.astype(float) for t in node.inputs if isinstance(t, Constant)]
    if len(constants) != len(node.inputs) - 1 or y.shape is None:
        return None
    if node.op == "BatchNormalization":
        scale, shift, mean, variance = constants
        if len(node.outputs) > 1 or node.attrs.get("training_mode") or scale.ndim != 1:
            return None
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + node.attrs.get("epsilon", 1e-5))
            return factor, shift - mean * factor
    (value,) = constants
    aligned = (1,) * (len(y.shape) - value.ndim) + value.shape
    if (
        len(aligned) != len(y.shape)
        or value.size != aligned[1]
        or aligned[1] not in (1, y.shape[1])
    ):
        return None
    value, one, zero, comes_first = value.ravel(), np.ones(1), np.zeros(1), node.inputs[0] is y
    match node.op:
        case "Add":
            return one, value
        case "Mul":
            return value, zero
        case "Sub":
            return (one, -value) if comes_first else (-one, value)
    return (1 / value, zero) if comes_first and value.all() else None


def _scaled(layer: Node, factor: Array, shift: Array) -> tuple[Array, Array]:
    weights, bias = np.asarray(layer.inputs[1].value), layer.input(2)
    axis = 1 if layer.op == "Gemm" and not layer.attrs.get("transB") else 0
    factor = np.broadcast_to(factor, weights.shape[axis])
    by_channel = factor.reshape(-1, *[1] * (weights.ndim - axis - 1))
    with np.errstate(all="ignore"):
        shifted = (np.asarray(bias.value).ravel() if bias else 0) * factor + shift
        return (weights * by_channel).astype(np.float32), shifted.astype(np.float32)
