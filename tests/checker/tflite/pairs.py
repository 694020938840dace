import numpy as np

from surgery.testing import parse
from tests.checker.pair import Pair, varied

TARGET = "tflite-micro"


def graph(body, x="float[2,6]", y="float[2,6]", opset=13, **weights):
    weights = {k: np.array(v) if isinstance(v, list) else v for k, v in weights.items()}
    return parse(f"g ({x} x) => ({y} y) {{ {body} }}", opset, **weights)


def clip(low, high, body="y = Clip(x, low, high)"):
    return graph(body, low=np.float32(low), high=np.float32(high))


def concat(count):
    return graph(f"y = Concat<axis=0>({', '.join('x' * count)})", y=f"float[{2 * count},6]")


def sliced(step):
    body, end = "y = Slice(x, start, end, axis, step)", 99 * step
    return graph(body, y="float[2,N]", start=[3], end=[end], axis=[1], step=[step])


def image(body, opset=13, **weights):
    return graph(body, "float[1,2,4,4]", "float[1,2,H,W]", opset, **weights)


def resize(settings, factor=2, opset=13):
    roi = '"", ' if opset > 10 else ""
    scales = np.array([1, 1, factor, factor], np.float32)
    return image(f"y = Resize<{settings}>(x, {roi}scales)", opset, scales=scales)


def where(other):
    body = "c = Greater(x, zero) y = Where(c, other, x)"
    return graph(body, zero=np.float32(0), other=other)


def transpose(rank):
    sizes = [2, 3, 2, 2, 3, 2][:rank]
    return graph("y = Transpose(x)", f"float{sizes}", f"float{sizes[::-1]}")


def lstm(start):
    body = f"s = LSTM<hidden_size=4>(x, w, r{start}) y = Tanh(s)"
    weights = {"w": (1, 16, 2), "r": (1, 16, 4)} | ({"h": (1, 1, 4)} if start else {})
    return graph(body, "float[3,1,2]", "float[3,1,1,4]", **weights)


SCALED_CLIP = "a = Mul(x, high) b = Clip(a, low, high) y = Div(b, high)"
ON_INTEGERS = "a = Mul(x, ten) b = Cast<to={}>(a) c = {} y = Cast<to=1>(c)"
TEN = {"ten": np.float32(10)}
CASES = {
    "concat-limit": (concat(23), concat(10)),
    "missing-clip-kernel": (clip(0, 1), clip(0, 2)),
    "dropped-clip": (clip(0, 6, SCALED_CLIP), clip(0, 6)),
    "reversed-slice": (sliced(-1), sliced(2)),
    "where-as-select": (where((2, 6)), where(np.float32(3))),
    "stateful-lstm": (lstm(""), None),
    "old-resize": (resize('mode="linear"', opset=10), resize('mode="nearest"', opset=10)),
    "resize-form": (resize('mode="linear"', 0.6), resize('mode="linear"')),
    "kernel-rank": (transpose(6), transpose(5)),
    "unconvertible-form": (graph("y = Elu<alpha=2.0>(x)"), graph("y = Elu(x)")),
    "random-draw": (graph("n = RandomNormalLike(x) y = Add(x, n)"), None),
    "half-precision": (graph("y = Tanh(x)", "float16[2,6]", "float16[2,6]"), None),
    "unsupported-op": (graph("y = ArgMax<axis=1>(x)", y="int64[2,1]"), None),
    "port-type": (
        graph("y = Gather(table, x)", "int64[3]", "float[3,2]", table=(5, 2)),
        graph("y = Cast<to=1>(x)", "int32[2,6]"),
    ),
    "wrapped-index": (
        graph("y = Gather(x, last)", y="float[1,6]", last=[-1]),
        graph("y = Gather(x, last)", y="float[1,6]", last=[1]),
    ),
    "kernel-type": (
        graph(ON_INTEGERS.format(7, "Abs(b)"), **TEN),
        graph(ON_INTEGERS.format(6, "Add(b, b)"), **TEN),
    ),
    "computed-setting": (
        graph("top = ReduceMean<keepdims=0>(x) y = Clip(x, , top)"),
        None,
    ),
    "pad-form": (
        image("y = Pad(x, pads)", pads=[0, 0, -1, 1, 0, 0, 1, 0]),
        image("y = Pad(x, pads)", pads=[0, 0, 1, 1, 0, 0, 1, 0]),
    ),
    "window-form": (
        image("y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)"),
        image("y = MaxPool<kernel_shape=[2,2]>(x)"),
    ),
}
NEAR_MISSES = {rule: model for rule, (_, model) in CASES.items() if model}
# These escape their own rule, and may need another fix before the interpreter can judge them.
UNRUN_NEAR_MISSES = {
    "stateful-lstm": lstm(', "", "", h, h'),
    "random-draw": graph("n = Neg(x) y = Add(x, n)"),
    "half-precision": graph("y = Tanh(x)"),
    "unsupported-op": graph("y = ReduceMax<axes=[1]>(x)", y="float[2,1]"),
    "computed-setting": graph("y = Clip(x, , top)", top=np.float32(3)),
}
ON_ROWS = "(float[2,6] x) => (float[2,6] y)"
PAIRS = [
    *(
        Pair(rule, TARGET, trips, near_miss or UNRUN_NEAR_MISSES[rule])
        for rule, (trips, near_miss) in CASES.items()
    ),
    varied("port-type", TARGET, "($[2] x) => (float[2] y) { y = Cast<to=1>(x) }", "int64", "int32"),
    varied(
        "quantised-form",
        TARGET,
        ON_ROWS + "{ q = QuantizeLinear(x, $) y = DequantizeLinear(q, $) }",
        "by_column",
        "step",
        by_column=np.full(6, 0.1, np.float32),
        step=np.float32(0.1),
    ),
    varied("matmul-in-ram", TARGET, ON_ROWS + "{ y = $(x, w) }", "MatMul", "Gemm", w=(6, 6)),
    varied("weights-in-ram", TARGET, ON_ROWS + "{ n = Neg($) y = Mul(x, n) }", "w", "x", w=(2, 6)),
]
