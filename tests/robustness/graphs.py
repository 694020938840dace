"""Seeded random models with branches, shared tensors, subgraphs, draws, recurrence and tails."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BATCH = "batch"
UNARY = ["Abs", "Identity", "LeakyRelu", "Neg", "Relu", "Sigmoid", "Softplus", "Tanh", "Elu"]


class GraphMaker:
    """Every tensor in `pool` is float, with the batch on axis 0 and fixed sizes after it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([11, 12, 13, 15, 17, 18, 21])
        self.nodes, self.weights, self.pool, self.count = [], [], {}, 0

    def pick(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def name(self):
        self.count += 1
        return self.pick(["t{}", "{}", "layer/{}:0"]).format(self.count)

    def constant(self, value, dtype=np.int64):
        tensor = numpy_helper.from_array(np.asarray(value, dtype), self.name())
        if self.rng.random() < 0.3:
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
        else:
            self.weights.append(tensor)
        return tensor.name

    def weight(self, *shape):
        return self.constant(self.rng.normal(0, 0.5, shape), np.float32)

    def op(self, op, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def with_axes(self, op, x, axes, since, **attributes):
        if self.opset >= since:
            return self.op(op, x, self.constant(axes), **attributes)
        return self.op(op, x, axes=axes, **attributes)

    def batch_of(self, x):
        return self.op("Gather", self.op("Shape", x), self.constant([0]))

    def reshaped(self, x, dims):
        lead = self.pick([lambda: self.batch_of(x), lambda: self.constant([self.pick([0, -1])])])()
        return self.op("Reshape", x, self.op("Concat", lead, self.constant(dims), axis=0))

    def subgraph(self, build, inputs=()):
        outer, self.nodes = self.nodes, []
        outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in build()]
        graph, self.nodes = helper.make_graph(self.nodes, self.name(), inputs, outputs), outer
        return graph

    def model(self):
        shapes = [[self.pick([2, 3, 4]) for _ in range(self.pick([1, 2, 3]))] for _ in range(2)]
        self.pool = dict(zip(("x", "extra:0"), map(tuple, shapes), strict=True))
        inputs = [info(name, [BATCH, *dims]) for name, dims in self.pool.items()]
        inputs.append(helper.make_tensor_value_info("mode", TensorProto.INT64, []))
        for _ in range(self.rng.integers(2, 10)):
            x = self.pick([*self.pool, *list(self.pool)[-1:] * 3])
            name, dims = self.pick(LAYERS)(self, x, self.pool[x])
            if 0 < math.prod(dims) < 300 and 0 < len(dims) < 4:
                self.pool[name] = tuple(dims)
        last = unary(self, list(self.pool)[-1], ())[0]
        others = {self.pick(self.pool) for _ in range(2)} - {"x", "extra:0"}
        outputs = [info(last, [BATCH, *list(self.pool.values())[-1]])]
        outputs += [info(name, [BATCH, *self.pool[name]]) for name in sorted(others)]
        if self.rng.random() < 0.3:
            outputs.append(info(selected_rows(self, self.pick(self.pool)), [None, None]))
        if self.rng.random() < 0.1:
            self.rng.shuffle(self.nodes)
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def info(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def unary(g, x, dims):
    return g.op(g.pick(UNARY), x), dims


def binary(g, x, dims):
    twin = g.pick(name for name, other in g.pool.items() if other == dims)
    neutral = g.constant(np.full(g.pick([(), (1,), dims]), g.pick([0, 1])), np.float32)
    operands = [x, g.pick([twin, twin, neutral, g.weight(*dims[-1:]), g.weight(1, *dims)])]
    return g.op(g.pick(["Add", "Max", "Mul", "Sub"]), *operands[:: g.pick([1, -1])]), dims


def dense(g, x, dims):
    width = g.pick([1, 3, 5])
    weights = g.op("Transpose", g.weight(width, dims[-1]))
    bias = g.weight(*g.pick([(width,), (width,), (1, width), (1,)]))
    return g.op("Add", g.op("MatMul", x, weights), bias), (*dims[:-1], width)


def convolution(g, x, dims):
    if len(dims) < 2:
        return dense(g, x, dims)
    space, channels = len(dims) - 1, g.pick([1, 3, dims[-1]])
    pads = g.constant([0, 0, *[1] * space] * 2)
    fill = g.constant(g.pick([0, 0, 1]), np.float32)
    padded = g.op("Pad", x, pads, fill, mode=g.pick(["constant", "constant", "edge"]))
    if g.rng.random() < 0.25:
        return g.op(g.pick(["MaxPool", "AveragePool"]), padded, kernel_shape=[3] * space), dims
    bias = [g.weight(channels)] * g.pick([0, 1])
    y = g.op("Conv", padded, g.weight(channels, dims[0], *[3] * space), *bias)
    if g.rng.random() < 0.5:
        variance = g.constant(g.rng.uniform(0.5, 2, channels), np.float32)
        y = g.op("BatchNormalization", y, *(g.weight(channels) for _ in range(3)), variance)
    else:
        shape = g.pick([(channels, *[1] * space), (dims[-1],), (1,), (1, channels, *[1] * space)])
        y = g.op(g.pick(["Add", "Mul"]), y, g.weight(*shape))
    return y, (channels, *dims[1:])


def reshape(g, x, dims):
    new = g.pick([(math.prod(dims),), dims[::-1], (1, math.prod(dims)), dims])
    return g.reshaped(x, new), new


def transpose(g, x, dims):
    order = g.rng.permutation(len(dims))
    return g.op("Transpose", x, perm=[0, *(order + 1)]), [dims[axis] for axis in order]


def concat(g, x, dims):
    shape = g.op("Concat", g.batch_of(x), g.constant(dims), axis=0)
    filler = g.op("Expand", g.weight(*dims[-1:]), shape)
    axis = g.pick([1, -1])
    new = list(dims)
    new[min(axis, 0)] *= 3
    return g.op("Concat", x, g.pick([x, filler]), filler, axis=axis), new


def sliced(g, x, dims):
    start, end, step = g.pick([(0, 2**62, 1), (1, 99, 1), (-1, -99, -1), (0, -1, 1), (0, 9, 2)])
    y = g.op("Slice", x, *(g.constant([v]) for v in (start, end, g.pick([-1, len(dims)]), step)))
    return y, (*dims[:-1], len(range(dims[-1])[start:end:step]))


def reduced(g, x, dims):
    op = g.pick(["ReduceSum", "ReduceMean", "ReduceMax"])
    y = g.with_axes(op, x, [g.pick([1, -len(dims)])], 13 if op == "ReduceSum" else 18, keepdims=0)
    axis = g.pick([1, len(dims)])
    y = g.with_axes("Unsqueeze", y, [axis], 13)
    return y, (*dims[1:axis], 1, *dims[axis:])


def squeezed(g, x, dims):
    y = g.with_axes("Unsqueeze", g.with_axes("Unsqueeze", x, [g.pick([0, -1])], 13), [0], 13)
    return g.reshaped(g.op("Add", x, g.op("Reshape", y, g.op("Shape", x))), dims), dims


def softmax(g, x, dims):
    return g.op(g.pick(["Softmax", "LogSoftmax"]), x, axis=g.pick([1, -1])), dims


def scaled_by_batch(g, x, dims):
    size = g.op(g.pick(["Add", "Mul", "Div", "Sub"]), g.batch_of(x), g.constant([2]))
    return g.op("Mul", x, g.op("Cast", size, to=TensorProto.FLOAT)), dims


def noisy(g, x, dims):
    op = g.pick(["RandomNormalLike", "RandomUniformLike"])
    like = g.pick([x, g.weight(*dims)])
    first, second = (g.op(op, like, seed=float(g.count)) for _ in range(2))
    return g.op("Add", x, g.op("Sub", first, second)), dims


def branch(g, x, dims):
    peak = g.op("ReduceMax", x, keepdims=0)
    condition = g.pick(
        [
            g.op("Equal", "mode", g.constant(1)),
            g.op("Equal", g.batch_of(x), g.constant([1])),
            g.op("Greater", peak, g.constant(0.987, np.float32)),
            g.constant(g.pick([True, False]), bool),
        ]
    )
    inner = [unary, binary, softmax, scaled_by_batch, noisy, unary, branch, loop]
    then, otherwise = (
        g.subgraph(lambda: [(g.pick(inner)(g, x, dims)[0], TensorProto.FLOAT)]) for _ in range(2)
    )
    return g.op("If", condition, then_branch=then, else_branch=otherwise), dims


def loop(g, x, dims):
    index, go, value = g.name(), g.name(), g.name()
    inputs = [
        helper.make_tensor_value_info(index, TensorProto.INT64, []),
        helper.make_tensor_value_info(go, TensorProto.BOOL, []),
        info(value, None),
    ]

    def body():
        step = g.op("Add", g.op("Cast", index, to=TensorProto.FLOAT), g.reshaped(value, dims))
        new = g.op("Tanh", g.op("Mul", step, x))
        return [(g.op("Identity", go), TensorProto.BOOL), (new, TensorProto.FLOAT)]

    trips = g.pick([g.constant(g.pick([0, 1, 3])), "mode"])
    return g.op("Loop", trips, g.constant(True, bool), x, body=g.subgraph(body, inputs)), dims


def recurrent(g, x, dims):
    if len(dims) != 2:
        return reshape(g, x, dims)
    op, gates = g.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = g.pick(["forward", "forward", "reverse", "bidirectional"])
    count = 1 + (direction == "bidirectional")
    weights = g.weight(count, gates * 2, dims[1]), g.weight(count, gates * 2, 2)
    steps = g.op("Transpose", x, perm=[1, 0, 2])
    y = g.op(op, steps, *weights, g.weight(count, gates * 4), hidden_size=2, direction=direction)
    new = dims[0], count * 2
    return g.reshaped(g.op("Transpose", y, perm=[2, 0, 1, 3]), new), new


def selected_rows(g, x):
    rows = g.op("Flatten", x)
    scores = g.op("Gather", rows, g.constant(0), axis=1)
    found = g.op("NonZero", g.op("Greater", scores, g.constant(0.123, np.float32)))
    picked = g.op("Gather", rows, g.op("Reshape", found, g.constant([-1])))
    return g.op("Mul", g.op("Reshape", picked, g.op("Shape", picked)), g.weight(1))


LAYERS = [
    *(unary, binary, binary, dense, convolution, convolution, reshape, transpose, transpose),
    *(concat, sliced, sliced, reduced, squeezed, softmax, scaled_by_batch),
    *(noisy, branch, loop, recurrent),
]
