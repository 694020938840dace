"""Products, normalisations and recurrent layers."""

import numpy as np

from benchmarks.op_graphs.forms.table import IMAGES, MATRICES, RANKS, form
from benchmarks.op_graphs.values import positive

EQUATIONS = [
    *("i,i", "i,j->ij", "i->", "ij->ji", "ij->i", "ii->i", "ij,jk->ik", "ij,kj->ik", "ij,jk"),
    *("ij,j->i", "ij,ij->ij", "ij,ij->", "ij,jk->ki", "ij,jk,kl->il", "bij,bjk->bik", "bij->bji"),
    *("bij,bkj->bik", "bij,jk->bik", "bij,bj->bi", "bij,bik->bjk", "b i j, j -> b i"),
    *("...ij,...jk->...ik", "...i,ij->...j", "...i->...", "bhid,bhjd->bhij", "bihd,bjhd->bhij"),
    *("bchw,oc->bohw", "bchw->bc", "bchw,bc->bhw"),
]


@form("Gemm", [2])
def gemm(g, op, x):
    flip_a, flip_b = g.pick([None, None, None, 0, 1]), g.maybe(0, 1, 1)
    rows, inner = x.shape[::-1] if flip_a else x.shape
    columns = g.size()
    weights = g.operand((columns, inner) if flip_b else (inner, columns), x.dtype, live=0.2)
    shape = g.pick([(columns,), g.broadcast_shape((rows, columns), may_grow=False)])
    bias = g.operand(shape, x.dtype, live=0.2) if g.chance(0.8) else None
    alpha, beta = (g.pick([None, None, None, 1.0, 0.5, -2.0, 0.0]) for _ in range(2))
    return g.node(op, x, weights, bias, transA=flip_a, transB=flip_b, alpha=alpha, beta=beta)


@form("MatMul", RANKS)
def matmul(g, op, x):
    stack = g.pick([(), g.broadcast_shape(x.shape[:-2])])
    if g.chance(0.25):
        inner = x.shape[max(-2, -x.rank)]
        shape = (inner,) if g.chance(0.2) else (*stack, g.size(), inner)
        return g.node(op, g.operand(shape, x.dtype), x)
    shape = x.shape[-1:] if g.chance(0.15) else (*stack, x.shape[-1], g.size())
    return g.node(op, x, g.operand(shape, x.dtype, live=0.35))


@form("Einsum", (1, 2, 2, 2, 3, 3, 4))
def einsum(g, op, x):
    def terms(equation):
        plain = equation.replace(" ", "").split("->")[0].split(",")
        spare = x.rank - len(plain[0].replace("...", ""))
        return [term.replace("...", "WXYZ"[: max(spare, 0)]) for term in plain]

    equation = g.pick(each for each in EQUATIONS if len(terms(each)[0]) == x.rank)
    first, *others = terms(equation)
    sizes = {letter: g.size() for term in others for letter in term}
    sizes |= dict(zip(first, x.shape, strict=True))
    operands = [g.operand([sizes[letter] for letter in term], x.dtype) for term in others]
    return g.node(op, x, *operands, equation=equation)


def _epsilon(g):
    return g.maybe(1e-5, 1e-3, 0.5, 1e-12)


@form("BatchNormalization", MATRICES)
def batch_norm(g, op, x):
    scale, bias, mean = (g.operand(x.shape[1:2], x.dtype, live=0.05) for _ in range(3))
    variance = g.operand(x.shape[1:2], x.dtype, positive, live=0.05)
    return g.node(op, x, scale, bias, mean, variance, epsilon=_epsilon(g), momentum=g.maybe(0.8))


@form("InstanceNormalization", IMAGES)
def instance_norm(g, op, x):
    scale, bias = (g.operand(x.shape[1:2], x.dtype, live=0.1) for _ in range(2))
    return g.node(op, x, scale, bias, epsilon=_epsilon(g))


@form("LayerNormalization", RANKS)
def layer_norm(g, op, x):
    axis = g.maybe(g.axis(x.rank))
    whole = x.shape[-1 if axis is None else axis :]
    shape = whole if g.chance(0.8) else g.broadcast_shape(whole, may_grow=False)
    scale = g.operand(shape, x.dtype, live=0.1)
    bias = g.operand(shape, x.dtype, live=0.1) if g.chance(0.7) else None
    outputs = g.pick([1] * 8 + [2, 3])
    return g.node(op, x, scale, bias, axis=axis, epsilon=_epsilon(g), outputs=outputs)


@form("LRN", [4])
def local_response(g, op, x):
    settings = {"alpha": g.maybe(0.01, 1.0), "beta": g.maybe(0.5, 1.0), "bias": g.maybe(0.5, 2.0)}
    return g.node(op, x, size=g.pick([1, 3, 3, 5]), **settings)


@form("LSTM", [3])
def lstm(g, op, x):
    steps, batch, width = x.shape
    direction = g.maybe("forward", "reverse", "bidirectional")
    count, hidden = 2 if direction == "bidirectional" else 1, g.between(1, 5)

    def weights(*shape):
        return g.operand((count, *shape), x.dtype, np.tanh, live=0.03)

    def state():
        return g.operand((count, batch, hidden), x.dtype, np.tanh, live=0.7)

    def lengths(like):
        return g.rng.integers(1, max(1, x.sizes[0]), like.shape, endpoint=True)

    inputs = [x, weights(4 * hidden, width), weights(4 * hidden, hidden)]
    inputs.append(weights(8 * hidden) if g.chance(0.8) else None)
    inputs.append(g.operand([batch], np.int32, lengths) if steps and g.chance(0.15) else None)
    inputs += g.pick([[state(), state()]] * 4 + [[None, None]] * 3 + [[state(), None]])
    inputs.append(weights(3 * hidden) if g.chance(0.1) else None)
    settings = {"hidden_size": hidden, "direction": direction}
    settings |= g.pick([{}] * 8 + [{"clip": 0.7}, {"input_forget": 1}])
    if g.chance(0.15):
        gate, cell = g.pick(["Sigmoid", "HardSigmoid"]), g.pick(["Tanh", "Relu", "Softsign"])
        settings["activations"] = [gate, cell, cell] * count
        if gate == "HardSigmoid":
            settings |= {"activation_alpha": [0.25] * count, "activation_beta": [0.4] * count}
    outputs = g.node(op, *inputs, outputs=g.pick([1, 2, 3, 3, 3]), **settings)
    return outputs if isinstance(outputs, str) else g.pick([outputs, outputs[:1], outputs[1:]])
