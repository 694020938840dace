"""Seeded random models whose ops are hard to rewrite exactly, with integers, masks and free sizes.

As in `graphs`, a layer takes a float tensor with its sizes after the batch, and gives another.
"""

import math

import numpy as np
from onnx import TensorProto, helper

from tests.robustness import graphs
from tests.robustness.graphs import BATCH, GraphMaker, info
from tests.robustness.judge import Port

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
BYTES = [np.int8, np.uint8]


class AwkwardMaker(GraphMaker):
    """`ports` says what a caller may pass for each input."""

    def __init__(self, seed):
        super().__init__(seed)
        self.ports, self.outputs = {}, []

    def port(self, name, shape, dtype=np.float32, **role):
        if name in self.ports:
            name = f"{name}_{len(self.ports)}"
        self.ports[name] = Port(tuple(shape), dtype, **role)
        return name

    def ids(self, dims, limits=None):
        dtype = self.pick([np.int64, np.int64, np.int32])
        name = self.port(self.pick(["ids", "counts"]), [BATCH, *dims], dtype, limits=limits)
        return name if dtype is np.int64 else self.cast(name, INT64)

    def mask(self, dims):
        """A float tensor of zeros and ones."""
        dtype = self.pick([np.float32, np.int64, bool])
        name = self.port(self.pick(["mask", "valid"]), [BATCH, *dims], dtype, is_mask=True)
        return name if dtype is np.float32 else self.cast(name)

    def number(self, value):
        return self.constant(value, np.float32)

    def between(self, low, high):
        """A number whose order of magnitude is spread evenly."""
        return float(np.float32(np.exp(self.rng.uniform(np.log(low), np.log(high)))))

    def cast(self, x, to=FLOAT):
        return self.op("Cast", x, to=to)

    def reduce(self, op, x, axis=-1, keepdims=1):
        return self.with_axes(op, x, [axis], 13 if op == "ReduceSum" else 18, keepdims=keepdims)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.constant(axis))

    def slice(self, x, start, end, axis, step=1):
        return self.op("Slice", x, *(self.constant([v]) for v in (start, end, axis, step)))

    def at_least(self, a, b):
        if self.opset >= 12:
            return self.op("GreaterOrEqual", a, b)
        return self.op("Not", self.op("Less", a, b))

    def choice(self, condition, then, otherwise):
        """An If, of two functions that each build a float tensor."""
        branches = {
            "then_branch": self.subgraph(lambda: [(then(), FLOAT)]),
            "else_branch": self.subgraph(lambda: [(otherwise(), FLOAT)]),
        }
        return self.op("If", condition, **branches)

    def start(self, name="x", ranks=(1, 1, 2, 3)):
        dims = tuple(self.pick([2, 3, 4]) for _ in range(self.pick(ranks)))
        self.pool[self.port(name, [BATCH, *dims])] = dims
        return name, dims

    def grow(self, x, dims, layers, count):
        for _ in range(count):
            y, new = self.pick(layers)(self, x, tuple(dims))
            if 0 < math.prod(new) < 200 and 0 < len(new) < 4:
                x, dims = y, tuple(new)
                self.pool[x] = dims
        return x, dims

    def output(self, x, shape, kind=FLOAT, name=None):
        name = name or f"y{len(self.outputs)}"
        self.nodes.append(helper.make_node("Identity", [x], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def finish(self):
        inputs = [
            helper.make_tensor_value_info(name, port.element_type, port.shape)
            for name, port in self.ports.items()
        ]
        graph = helper.make_graph(self.nodes, "g", inputs, self.outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def model(self):
        x, dims = self.start()
        for _ in range(self.rng.integers(1, 4)):
            x, dims = self.grow(x, dims, PLAIN, self.pick([0, 0, 1]))
            x, dims = self.grow(x, dims, ON_FLOATS + WITH_INPUTS, 1)
            if self.rng.random() < 0.2:
                self.output(x, [BATCH, *dims])
        self.output(x, [BATCH, *dims])
        if self.rng.random() < 0.3:
            self.pick(ENDINGS)(self, x, dims)
        return self.finish()

    def policy(self):
        """A policy of ML-Agents' version 3, or one from another trainer."""
        is_native = self.rng.random() < 0.7
        x, dims = self.start("obs_0" if is_native else "observation", ranks=[1])
        for _ in range(self.rng.integers(1, 4)):
            x, dims = self.grow(x, dims, [graphs.dense, graphs.unary], self.pick([0, 1]))
            x, dims = self.grow(x, dims, ON_FLOATS, 1)
        if not is_native:
            self.output(x, [BATCH, *dims], name="actions")
            return self.finish()
        constants = {"version_number": [3], "memory_size": [0]}
        if self.rng.random() < 0.5:
            constants["continuous_action_output_shape"] = dims
            self.output(x, [BATCH, *dims], name="continuous_actions")
        else:
            constants["discrete_action_output_shape"] = [dims]
            allowed = self.port("action_masks", [BATCH, *dims], is_mask=True)
            logits = self.op("Where", self.cast(allowed, TensorProto.BOOL), x, self.number(-1e8))
            self.output(self.op("ArgMax", logits, axis=1), [BATCH, 1], INT64, "discrete_actions")
        for name, value in constants.items():
            self.weights.append(helper.make_tensor(name, FLOAT, np.shape(value), np.ravel(value)))
            self.outputs.append(info(name, np.shape(value)))
        return self.finish()


def guarded_division(g, x, dims):
    norm = g.pick([lambda: g.reduce("ReduceL2", x), lambda: g.op("Abs", x)])()
    is_safe = g.op("Greater", norm, g.number(g.pick([0, 0, 1e-6])))
    return g.op("Where", is_safe, g.op("Div", x, norm), g.number(g.pick([0, 1]))), dims


def guarded_function(g, x, dims):
    op = g.pick(["Log", "Sqrt", "Reciprocal", "Exp"])
    is_safe = g.op("Less" if op == "Exp" else "Greater", x, g.number(0))
    return g.op("Where", is_safe, g.op(op, x), g.pick([x, g.number(0)])), dims


def logarithm(g, x, dims):
    positive = g.op(g.pick(["Softplus", "Softplus", "Sigmoid", "Abs"]), x)
    return g.op("Log", positive), dims


def activation(g, x, dims):
    since = {"Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20}
    ops = ["Softplus", "Softsign", "Selu", "Elu", "HardSigmoid", "Erf", "Sign", "Atan", "Asinh"]
    ops += ["Round", "Floor", "Ceil", "Sinh", "Cosh", "ThresholdedRelu", "Shrink", "Sin", *since]
    return g.op(g.pick(op for op in ops if since.get(op, 0) <= g.opset), x), dims


def normalised(g, x, dims):
    op = g.pick(["LayerNormalization", "LpNormalization", "Softmax", "LogSoftmax", "Hardmax"])
    if op == "LayerNormalization" and g.opset >= 17:
        return g.op(op, x, g.weight(dims[-1]), g.weight(dims[-1])), dims
    return g.op("LogSoftmax" if op == "LayerNormalization" else op, x, axis=-1), dims


def reduction(g, x, dims):
    op = "Reduce" + g.pick(["LogSumExp", "L1", "L2", "Prod", "Min", "Max", "SumSquare", "Mean"])
    return g.op(g.pick(["Sub", "Add", "Max"]), x, g.reduce(op, x)), dims


def clipped(g, x, dims):
    low, high = -g.between(0.1, 500), g.between(0.1, 500)
    bounds = g.pick([(low, high), (0, 6), (0, high), (low,), (-np.inf, high)])
    return g.op("Clip", x, *map(g.number, bounds)), dims


def compared(g, x, dims):
    other = g.pick(
        [
            lambda: g.number(g.pick([0, 1, 255])),
            lambda: g.reduce("ReduceMax", x),
            lambda: g.slice(x, -1, -99, -1, -1),
        ]
    )()
    op = g.pick(["Equal", "Greater", "Less", "at least", "nonzero"])
    if op == "nonzero":
        holds = g.cast(x, TensorProto.BOOL)
    else:
        holds = g.at_least(x, other) if op == "at least" else g.op(op, x, other)
    if g.rng.random() < 0.3:
        holds = g.op(g.pick(["And", "Or", "Xor"]), holds, g.op("Less", x, g.number(2)))
    if g.rng.random() < 0.5:
        return g.op("Add", x, g.cast(holds)), dims
    return g.op("Where", holds, x, g.number(g.pick([-1, 7, -1e9]))), dims


def remainder(g, x, dims):
    return g.op("Mod", x, g.number(g.pick([1, 360, -2.5, 2 * np.pi])), fmod=1), dims


def truncated(g, x, dims):
    # A float beyond the integer's range has no defined cast.
    safe = g.op("Clip", g.op("Tanh", x) if g.rng.random() < 0.1 else x, *map(g.number, (-3e4, 3e4)))
    whole = g.cast(safe, g.pick([TensorProto.INT32, INT64]))
    if g.rng.random() < 0.4:
        whole = g.cast(whole, g.pick([TensorProto.INT8, TensorProto.UINT8]))
    return g.cast(whole), dims


def power(g, x, dims):
    if g.rng.random() < 0.3:
        return g.op("PRelu", x, g.weight(dims[-1])), dims
    return g.op("Pow", g.op("Abs", x), g.number(g.pick([0, 0.5, 2, 3]))), dims


def position_of_peak(g, x, dims):
    last = {"select_last_index": g.pick([0, 1])} if g.opset >= 12 else {}
    place = g.op(g.pick(["ArgMax", "ArgMin"]), x, axis=g.pick([1, -1]), **last)
    return g.op("Add", x, g.cast(place)), dims


def running_sum(g, x, dims):
    flags = {"exclusive": g.pick([0, 1]), "reverse": g.pick([0, 1])}
    return g.op("CumSum", x, g.constant(len(dims)), **flags), dims


def quantised(g, x, dims):
    scale, zero = g.number(g.between(0.01, 2)), g.constant(g.pick([0, 3, 127]), g.pick(BYTES))
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero), dims


def without_nan(g, x, dims):
    root = g.op("Sqrt", x)
    return g.op("Where", g.op("IsNaN", root), g.number(0), root), dims


def value_at_peak(g, x, dims):
    peak = g.op("GatherElements", x, g.op("ArgMax", g.op("Abs", x), axis=-1), axis=-1)
    return g.op("Sub", x, peak), dims


def integer_arithmetic(g, x, dims):
    ids, divisor = g.ids(dims), g.pick([3, 7, 256, 1000, -5])
    whole = g.pick(
        [
            lambda: g.op("Mod", ids, g.constant(divisor)),
            lambda: g.op("Div", ids, g.constant(divisor)),
            lambda: g.op("Mod", g.op("Add", ids, g.constant(11)), g.constant(divisor)),
            lambda: g.cast(ids, g.pick([TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16])),
            lambda: g.op(g.pick(["Equal", "Less"]), ids, g.constant(g.pick([0, 5, 50256]))),
            lambda: g.op("Sub", ids, g.slice(ids, 0, 1, -1)),
            lambda: g.op("Abs", ids),
        ]
    )()
    return g.op("Add", x, g.cast(whole)), dims


def embedded(g, x, dims):
    rows = g.pick([5, 16, 100])
    if g.rng.random() < 0.5:
        index = g.op("Mod", g.ids(dims[:-1]), g.constant(rows))
    else:
        index = g.ids(dims[:-1], limits=(-rows, rows - 1))
    return g.op("Add", x, g.op("Gather", g.weight(rows, dims[-1]), index)), dims


def one_hot(g, x, dims):
    index = g.ids(dims[:-1], limits=(-dims[-1], dims[-1] - 1))
    return g.op("Add", x, g.op("OneHot", index, g.constant(dims[-1]), g.number([0, 1]))), dims


def masked_softmax(g, x, dims):
    allowed = g.cast(g.mask(dims), TensorProto.BOOL)
    logits = g.op("Where", allowed, x, g.number(g.pick([-1e4, -1e9, -np.inf])))
    return g.op("Softmax", logits, axis=-1), dims


def masked_mean(g, x, dims):
    mask = g.mask(dims)
    count = g.op("Max", g.reduce("ReduceSum", mask), g.number(1))
    return g.op("Sub", x, g.op("Div", g.reduce("ReduceSum", g.op("Mul", x, mask)), count)), dims


def pooled_over_time(g, x, dims):
    steps = g.port("steps", [BATCH, "time", *dims[:2]])
    start, end = g.pick([(0, g.pick([2, 8, 20])), (-g.pick([1, 5, 16]), 2**62), (0, 2**62)])
    window = g.slice(steps, start, end, 1, g.pick([1, 1, 2]))
    pooled = g.reduce(g.pick(["ReduceMean", "ReduceSum", "ReduceMax"]), window, 1, keepdims=0)
    if len(dims) == 3:
        pooled = g.with_axes("Unsqueeze", pooled, [3], 13)
    return g.op("Add", x, pooled), dims


def positions(g, x, dims):
    steps = g.port("steps", [BATCH, "time"])
    places = g.op("Range", g.constant(0), g.size(steps, 1), g.constant(1))
    weighted = g.reduce("ReduceMean", g.op("Mul", steps, g.cast(places)))
    return g.op("Add", x, g.reshaped(weighted, [1] * len(dims))), dims


def attended(g, x, dims):
    goals = g.port("goals", ["goals", dims[-1]])
    scores = g.op("MatMul", x, g.op("Transpose", goals, perm=[1, 0]))
    return g.op("MatMul", g.op("Softmax", scores, axis=-1), goals), dims


def branched(g, x, dims):
    condition = g.pick(
        [
            lambda: g.op("Greater", g.op("ReduceMax", x, keepdims=0), g.number(g.between(1, 300))),
            lambda: g.op("Greater", g.size(x, 0), g.constant(g.pick([1, 4, 16]))),
            lambda: g.op("Equal", g.port("mode", [], np.int64, limits=(0, 3)), g.constant(1)),
        ]
    )()
    return g.choice(condition, *[lambda: g.pick(ON_FLOATS)(g, x, dims)[0]] * 2), dims


def first_rows(g, x, dims):
    start, end = g.pick([(0, g.pick([1, 4, 8, 20])), (1, 2**62), (-g.pick([2, 6]), 2**62)])
    g.output(g.slice(x, start, end, 0), [None, *dims])


def distances(g, x, dims):
    rows = g.with_axes("Unsqueeze", g.op("Flatten", x), [1], 13)
    goals = g.with_axes("Unsqueeze", g.port("goals", ["goals", math.prod(dims)]), [0], 13)
    gaps = g.op("Sub", rows, goals)
    g.output(g.reduce("ReduceSum", g.op("Mul", gaps, gaps), keepdims=0), [BATCH, "goals"])


def swapped_sizes(g, x, dims):
    image = g.port("image", [BATCH, "height", "width"])
    sizes = [g.size(image, [axis]) for axis in (0, 2, 1)]
    g.output(g.op("Reshape", image, g.op("Concat", *sizes, axis=0)), [BATCH, None, None])


def free_image(g, x, dims):
    image, window = g.port("image", [BATCH, 2, "height", "width"]), {"kernel_shape": [3, 3]}
    window |= g.pick([{"pads": [1] * 4}, {"pads": [1] * 4, "strides": [2, 2]}])
    y = g.pick(
        [
            lambda: g.op("Conv", image, g.weight(2, 1, 3, 3), group=2, **window),
            lambda: g.op("MaxPool", image, ceil_mode=g.pick([0, 1]), **window),
            lambda: g.op("AveragePool", image, count_include_pad=g.pick([0, 1]), **window),
            lambda: g.op("InstanceNormalization", image, g.weight(2), g.weight(2)),
            lambda: g.op("Softmax", image, axis=g.pick([1, 2, 3])),
            lambda: g.slice(image, g.pick([0, 1, -5]), g.pick([9, 30]), g.pick([2, 3])),
        ]
    )()
    g.output(y, [BATCH, 2, None, None])


def best_two(g, x, dims):
    count = min(2, dims[-1])
    values, places = g.op("TopK", x, g.constant([count]), outputs=2, largest=g.pick([0, 1]))
    g.output(values, [BATCH, *dims[:-1], count])
    g.output(places, [BATCH, *dims[:-1], count], INT64)


def whole_numbers(g, x, dims):
    op = g.pick(["Add", "Div", "Mod", "Mul"])
    g.output(g.op(op, g.ids(dims[-1:]), g.constant(g.pick([3, 10]))), [BATCH, dims[-1]], INT64)


def selection(g, x, dims):
    g.output(graphs.selected_rows(g, x), [None, None])


PLAIN = [
    *(graphs.unary, graphs.binary, graphs.dense, graphs.dense, graphs.convolution, graphs.reshape),
    *(graphs.transpose, graphs.concat, graphs.sliced, graphs.reduced, graphs.recurrent),
]
ON_FLOATS = [
    *(guarded_division, guarded_function, logarithm, activation, activation, activation),
    *(normalised, reduction, clipped, compared, compared, remainder, truncated, power),
    *(position_of_peak, running_sum, quantised, without_nan, value_at_peak),
]
WITH_INPUTS = [
    *(integer_arithmetic, integer_arithmetic, embedded, one_hot, masked_softmax, masked_mean),
    *(pooled_over_time, positions, attended, branched, graphs.scaled_by_batch),
]
ENDINGS = [
    *(first_rows, first_rows, distances, swapped_sizes, free_image, free_image, best_two),
    *(whole_numbers, selection),
]
