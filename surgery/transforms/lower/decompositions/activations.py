"""Activation functions."""

import math

import numpy as np

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.randomness import is_random
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import (
    clip,
    scale,
    shift,
)
from surgery.rewrite.known import dtype_of, is_used
from surgery.transforms.lower.decompositions.table import decomposition

# erf(x) = tanh(x P(x^2)), fitted for least relative error up to where float32 erf is 1.
ERF_POLYNOMIAL = (
    1.12837927,
    0.102769055,
    -1.91826826e-4,
    -6.19789644e-4,
    8.76398908e-5,
    -5.66903114e-6,
    1.41893872e-7,
)
ERF_SATURATES = 4.0
SELU_ALPHA, SELU_GAMMA = 1.6732631921768188, 1.0507010221481323


@decomposition("HardSigmoid")
def hard_sigmoid(node: Node, b: Builder) -> Tensor:
    sloped = scale(b, node.inputs[0], node.attrs.get("alpha", 0.2))
    return clip(b, shift(b, sloped, node.attrs.get("beta", 0.5)), 0, 1)


@decomposition("HardSwish")
def hard_swish(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Mul", x, b.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@decomposition("Swish")
def swish(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Mul", x, b.op("Sigmoid", scale(b, x, node.attrs.get("alpha", 1))))


@decomposition("Erf")
def erf(node: Node, b: Builder) -> Tensor:
    x = clip(b, node.inputs[0], -ERF_SATURATES, ERF_SATURATES)
    square = b.op("Mul", x, x)
    *lower, highest = ERF_POLYNOMIAL
    total = scale(b, square, highest)
    for coefficient in reversed(lower[1:]):
        total = b.op("Mul", shift(b, total, coefficient), square)
    # A fast Tanh can pass -1 by a last bit, which would give Gelu the wrong sign.
    return clip(b, b.op("Tanh", b.op("Mul", shift(b, total, lower[0]), x)), -1, 1)


@decomposition("Gelu")
def gelu(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    if node.attrs.get("approximate") == "tanh":
        cubic = b.op("Mul", shift(b, scale(b, b.op("Mul", x, x), 0.044715), 1), x)
        gate = b.op("Tanh", scale(b, cubic, math.sqrt(2 / math.pi)))
    else:
        gate = b.op("Erf", scale(b, x, math.sqrt(0.5)))
    return b.op("Mul", scale(b, x, 0.5), shift(b, gate, 1))


@decomposition("Softplus")
def softplus(node: Node, b: Builder) -> Tensor:
    """Adding 1 rounds a small number away, so what was lost is added to the logarithm."""
    (x,) = node.inputs
    decay = b.op("Exp", b.op("Neg", b.op("Abs", x)))
    total = shift(b, decay, 1)
    lost = b.op("Sub", decay, b.op("Sub", total, 1))
    return b.op("Add", b.op("Relu", x), b.op("Add", b.op("Log", total), lost))


@decomposition("Mish")
def mish(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Mul", x, b.op("Tanh", b.op("Softplus", x)))


@decomposition("Softsign")
def softsign(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Div", x, shift(b, b.op("Abs", x), 1))


@decomposition("Elu")
def elu(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    below = shift(b, b.op("Exp", b.op("Min", x, 0)), -1)
    return b.op("Add", b.op("Relu", x), scale(b, below, node.attrs.get("alpha", 1)))


@decomposition("Celu")
def celu(node: Node, b: Builder) -> Tensor:
    alpha = node.attrs.get("alpha", 1)
    if alpha == 0:
        raise Declined("its alpha is 0")
    if alpha < 0:  # ONNX's function body then takes the wrong side of its own formula
        x = node.inputs[0]
        bent = b.op("Sub", b.op("Exp", scale(b, b.op("Min", x, 0), 1 / alpha)), 1)
        return b.op("Add", b.op("Max", x, 0), scale(b, bent, alpha))
    return scale(b, b.op("Elu", scale(b, node.inputs[0], 1 / alpha)), alpha)


@decomposition("Selu")
def selu(node: Node, b: Builder) -> Tensor:
    unscaled = b.op("Elu", node.inputs[0], alpha=node.attrs.get("alpha", SELU_ALPHA))
    return scale(b, unscaled, node.attrs.get("gamma", SELU_GAMMA))


@decomposition("Relu")
def relu(node: Node, b: Builder) -> Tensor:
    return b.op("Max", node.inputs[0], 0)


@decomposition("LeakyRelu", "PRelu")
def leaky_relu(node: Node, b: Builder) -> Tensor:
    x, slope = node.inputs[0], node.input(1) or node.attrs.get("alpha", 0.01)
    return b.op("Add", b.op("Relu", x), b.op("Mul", b.op("Min", x, 0), slope))


@decomposition("ThresholdedRelu")
def thresholded_relu(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    return b.op("Where", b.op("Greater", x, node.attrs.get("alpha", 1)), x, 0)


@decomposition("Shrink")
def shrink(node: Node, b: Builder) -> Tensor:
    (x,), limit, bias = node.inputs, node.attrs.get("lambd", 0.5), node.attrs.get("bias", 0)
    wide = x if is_float(x.dtype) else b.cast(x, np.float32)
    below = b.op("Where", b.op("Less", wide, -limit), shift(b, wide, bias), 0)
    shrunk = b.op("Where", b.op("Greater", wide, limit), shift(b, wide, -bias), below)
    return b.cast(shrunk, dtype_of(x))


@decomposition("Dropout")
def dropout(node: Node, b: Builder) -> list[Tensor]:
    if is_random(node):
        raise Declined("it is in training mode", "export the model in evaluation mode")
    x = node.inputs[0]
    if not is_used(node, 1, b.program):
        return [x]
    if b.program.opset < 12:
        raise Declined("its mask is used, which this opset leaves undefined")
    return [x, b.op("Expand", b.constant(np.array(True)), b.op("Shape", x))]
