"""Edge inputs, and a comparison by onnxruntime alone. It shares nothing with our verifier."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FLOATS = {
    "ordinary": lambda rng, shape: rng.normal(size=shape),
    "zeros": lambda rng, shape: np.zeros(shape),
    "some zeros": lambda rng, shape: rng.normal(size=shape) * rng.integers(2, size=shape),
    "equal": lambda rng, shape: np.full(shape, rng.normal(0, 3)),
    "few values": lambda rng, shape: rng.choice(rng.normal(0, 2, 2), shape),
    "small whole": lambda rng, shape: rng.integers(-3, 4, shape),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-12, -3),
    "tens": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(0.5, 2),
    "pixels": lambda rng, shape: rng.integers(0, 256, shape),
    "thousands": lambda rng, shape: rng.uniform(-5000, 5000, shape),
    "any size": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-3, 3.3, shape),
}
SIZES = [1, 1, 2, 3, 5, 7, 12, 25, 37, 48]
ORDINARY_SIZE = 2
# Ops that only move or choose values. Any other float result may be rounded another way.
EXACT_OPS = {
    *("Abs", "Cast", "Ceil", "Clip", "Concat", "Constant", "Expand", "Flatten", "Floor", "Gather"),
    *("Hardmax", "Identity", "If", "Max", "MaxPool", "Min", "Mod", "Neg", "OneHot", "Pad", "Relu"),
    *("ReduceMax", "ReduceMin", "Reshape", "Round", "Sign", "Slice", "Squeeze", "TopK", "Where"),
    *("Transpose", "Unsqueeze"),
}
# Ops that can round unequal arguments to one value. Such a tie is not stable.
CURVES = {
    *("Atan", "Celu", "Cosh", "Elu", "Erf", "Exp", "HardSigmoid", "LogSoftmax", "Selu", "Sigmoid"),
    *("Softmax", "Softplus", "Softsign", "Tanh"),
}
# Ops that add in an order that ONNX leaves open. Two sums of the same terms need not be equal.
SUMS = {
    *("AveragePool", "Conv", "Gemm", "GlobalAveragePool", "LayerNormalization", "LogSoftmax"),
    *("ConvTranspose", "CumSum", "Einsum", "InstanceNormalization", "MatMul", "Mean", "ReduceL1"),
    *(
        "ReduceL2",
        "ReduceLogSumExp",
        "ReduceMean",
        "ReduceSum",
        "ReduceSumSquare",
        "Softmax",
        "Sum",
    ),
}
LAST_BIT = 2.0**-23
SHAKES = 12
SHAKE_MARGIN = 4


@dataclass(frozen=True)
class Port:
    """What a caller may pass for one input."""

    shape: tuple
    dtype: type
    is_mask: bool = False
    limits: tuple | None = None  # of an integer, where its type's range is too wide
    landmarks: tuple = ()  # values worth trying

    @property
    def element_type(self):
        return helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))

    def draw(self, rng, sizes, style):
        shape = [sizes.get(size, size) for size in self.shape]
        if self.is_mask:
            share = 1 if style == "ordinary" else rng.choice([0, 0.3, 0.7, 1])
            values = rng.random(shape) < share
        elif self.landmarks and style != "ordinary" and rng.random() < 0.5:
            values = rng.choice(self.landmarks, shape)
        elif np.issubdtype(self.dtype, np.integer):
            values = self.integers(rng, shape, style)
        else:
            values = FLOATS[style](rng, shape)
        return np.asarray(values).astype(self.dtype)

    def integers(self, rng, shape, style):
        if style in ("ordinary", "zeros"):
            return rng.integers(1 + (style == "ordinary"), size=shape)
        top = 2 ** int(rng.choice([2, 9, 17, 26, 31, 40]))
        lowest, highest = self.limits or (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        low, high = max(rng.choice([0, -top]), lowest), min(top, highest)
        if style == "few values":
            return rng.choice([low, high], shape)
        return rng.integers(low, high, shape, endpoint=True)


def draw_feeds(rng, ports, style, fixed_sizes):
    free = sorted({size for port in ports.values() for size in port.shape if isinstance(size, str)})
    sizes = {name: ORDINARY_SIZE if style == "ordinary" else rng.choice(SIZES) for name in free}
    return {name: port.draw(rng, sizes | fixed_sizes, style) for name, port in ports.items()}


def runner(model):
    """A function from feeds to every output by name. Feeds that the model lacks are ignored."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = [port.name for port in session.get_inputs()]
    outputs = [port.name for port in session.get_outputs()]

    def run(feeds):
        values = session.run(outputs, {name: feeds[name] for name in inputs})
        return dict(zip(outputs, values, strict=True))

    return run


@dataclass
class Witness:
    """Feeds on which a result is wrong."""

    feeds: dict
    account: str


class Judge:
    """Compares results with one original, wherever that is finite and stable in the last bit.

    A value's scale is its own size, or else its output's usual size, which counts up to 1.
    Equal values stay equal under its shaking, unless `rounds_inside` lets the last bits within
    an op move too: each sum on its own, and the Erf that a Gelu adds to 1.
    """

    def __init__(self, original, ports, tolerance, fixed_sizes=None, rounds_inside=False):
        self.rounds_inside = rounds_inside
        self.original, self.ports, self.tolerance = original, ports, tolerance
        self.fixed_sizes = fixed_sizes or {}
        self.run, self.rng, self.compared = runner(original), np.random.default_rng(0), 0
        usual = self.run(self.draw("ordinary"))
        self.usual_size = {name: usual_size(value) for name, value in usual.items()}

    def draw(self, style):
        return draw_feeds(self.rng, self.ports, style, self.fixed_sizes)

    def find_witness(self, run_result, styles, outputs=None):
        for style in styles:
            feeds = self.draw(style)
            if account := self.fault(run_result, feeds, outputs or list(self.usual_size)):
                return Witness(feeds, f"on {style} values, {account}")
        return None

    def fault(self, run_result, feeds, outputs):
        try:
            expected = self.run(feeds)
        except Exception:
            return None
        self.compared += 1
        try:
            got = run_result(feeds)
        except Exception as error:
            return f"the result fails: {error!s:.200}"
        for name in outputs:
            if account := self.difference(name, expected[name], got[name], feeds):
                return account
        return None

    @np.errstate(all="ignore")
    def difference(self, name, expected, got, feeds):
        if expected.shape != got.shape:
            if np.isinf(self.spread(name, expected, feeds)).any():
                return None
            return f"{name} has the shape {got.shape}, not {expected.shape}"
        if expected.dtype.kind == "f":
            gap = np.abs(got.astype(float) - expected)
            allowed = self.tolerance * np.maximum(np.abs(expected), self.usual_size[name])
            wrong = np.isfinite(expected) & ~(gap <= allowed)
        else:
            wrong = got != expected
        if wrong.any():
            spread = self.spread(name, expected, feeds)
            is_stable = spread <= (allowed / SHAKE_MARGIN if expected.dtype.kind == "f" else 0)
            wrong &= is_stable
        if not wrong.any():
            return None
        place = tuple(np.argwhere(wrong)[0].tolist())
        return f"{name}{list(place)} is {got[place]}, not {expected[place]}"

    def spread(self, name, expected, feeds):
        """How far each value moves when inputs and rounded results move in their last bits."""
        run_shaken, count = self.shaken
        rng, spread = np.random.default_rng(0), np.zeros(expected.shape)
        for _ in range(SHAKES):
            moved = {
                key: value if self.ports[key].is_mask else nudged(rng, value)
                for key, value in feeds.items()
            }
            factors = (1 + LAST_BIT * rng.integers(-2, 3, count)).astype(np.float32)
            value = run_shaken(moved | {"factors": factors})[name]
            if value.shape != expected.shape:
                return np.array(np.inf)
            spread = np.maximum(spread, np.abs(value.astype(float) - expected))
        return spread

    @cached_property
    def shaken(self):
        model = onnx.shape_inference.infer_shapes(self.original)
        factors = []
        scale_rounded_results(model.graph, factors, self.rounds_inside)
        model.graph.input.append(helper.make_tensor_value_info("factors", 1, [None]))
        model.graph.initializer.extend(factors)
        return runner(model), len(factors)


def usual_size(value):
    sizes = np.abs(value[np.isfinite(value) & (value != 0)].astype(float))
    return min(1, np.median(sizes)) if sizes.size else 1


def nudged(rng, value):
    """Floats moved by a last bit or two. Zeros stay zero, and equal values stay equal."""
    if value.dtype.kind != "f":
        return value
    steps = rng.integers(-2, 3, 61)[value.view(np.uint32) % 61]
    return np.asarray(value * (1 + LAST_BIT * steps), np.float32)


def scale_rounded_results(graph, places, inside):
    """Multiply each rounded float result by its own element of the input `factors`."""
    typed = [*graph.value_info, *graph.output]
    floats = {info.name for info in typed if info.type.tensor_type.elem_type == 1}
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                scale_rounded_results(attribute.g, places, inside)
        nodes.append(node)
        name = node.output[0]
        if name in floats and node.op_type not in EXACT_OPS:
            node.output[0], place, factor = f"{name}.plain", f"{name}.place", f"{name}.factor"
            places.append(numpy_helper.from_array(np.array(len(places)), place))
            nodes.append(helper.make_node("Gather", ["factors", place], [factor]))
            shaken = shaken_result(node, factor, inside, nodes)
            nodes.append(helper.make_node("Identity", [shaken], [name]))
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )


def shaken_result(node, factor, inside, nodes):
    """Append nodes that move the node's result by `factor`, or by a power of it in [-1, 1]."""

    def op(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [f"{factor}.{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def number(value):
        return op("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    def by_argument():
        size = op("Clip", op("Abs", node.input[0]), number(1e-30), number(1e30))
        return op("Pow", factor, op("Sin", op("Mul", op("Log", size), number(1000))))

    def by_element():
        powers = op("RandomUniformLike", result, low=-1.0, high=1.0, seed=float(len(nodes)))
        return op("Pow", factor, powers)

    result = node.output[0]
    if inside and node.op_type in SUMS:
        return op("Mul", result, by_element())
    if inside and node.op_type == "Gelu":
        half = op("Mul", node.input[0], number(0.5))
        return op("Add", result, op("Mul", half, op("Sub", by_element(), number(1))))
    return op("Mul", result, by_argument() if node.op_type in CURVES else factor)
