"""Graphs for each layout rule and each node rewrite."""

import re

import numpy as np

from surgery.core.graph.ops import COMPARISONS
from surgery.testing import parse

MAP = "float[n,4,3,6]"
# Inputs are finite. `nan` is NaN where x is 0 and infinite where it is 1; `inf` is never NaN.
ODD = "shifted = Sub(x, one) square = Mul(x, shifted) nan = Div(x, square) inf = Reciprocal(x)"


def ints(*values):
    return np.array(values, np.int64)


def graph(body, result=MAP, x=MAP, opset=16, **weights):
    """`x` and `z` are the inputs, and `y` is the output."""
    inputs = x if " " in x else f"{x} x, {x} z"
    if re.search(r"\b(nan|inf)\b", body):
        body, weights = f"{ODD} {body}", weights | {"one": np.float32(1)}
    return parse(f"g ({inputs}) => ({result} y) {{ {body} }}", opset, **weights)


def on_map(body, **options):
    return graph(body, "float[a,b,c,d]", **options)


def on_integers(body, dtype="int64", result="", **options):
    return graph(body, f"{result or dtype}[a,b]", f"{dtype}[n,3]", **options)


def unary(op):
    return [graph(f"y = {op}(x)"), graph(f"a = {op}(inf) y = Tanh(a)")]


def binary(op):
    return [graph(f"y = {op}(x, z)"), graph(f"y = {op}(k, x)", k=(3, 1))]


def arithmetic(op):
    types = ("int64", "int32", "uint32", "int8", "uint8")
    # A division by 0 would stop onnxruntime.
    body = "y = Div(x, k)" if op == "Div" else f"y = {op}(x, z)"
    whole = [on_integers(body, dtype, k=np.array([7, 3, 100], dtype)) for dtype in types]
    return [*binary(op), *whole]


def comparison(op):
    floats = [
        graph(f"y = {op}({pair})", "bool[n,4,3,6]") for pair in ("x, z", "nan, z", "nan, nan")
    ]
    k = ints(0, 1, 2**24 - 1)
    return floats + [on_integers(f"y = {op}(x, {y})", result="bool", k=k) for y in "zk"]


def reduction(op):
    def along(axis):
        return f"y = {op}(x, axes)" if op == "ReduceSum" else f"y = {op}<axes=[{axis}]>(x)"

    floats = [on_map(along(axis), axes=ints(axis)) for axis in (1, 2)]
    return [*floats, on_integers(along(1), "int32", axes=ints(1))]


def cast(source, result, code):
    return graph(f"y = Cast<to={code}>(x)", f"{result}[n,3]", f"{source}[n,3]")


def lookup(table, **weights):
    body = f"rows = Gather({table}, i) y = Tanh(rows)"
    return graph(body, "float[n,2,3]", "float[5,3] x, int64[n,2] i", **weights)


def draw(call, result=MAP):
    """With a seed, onnxruntime draws the same numbers in the same order for both models."""
    return graph(f"e = {call} c = Cast<to=1>(e) y = Add(x, c)", result, result)


ACTIVATIONS = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Dropout Elu Erf Exp Floor
    HardSigmoid Identity LeakyRelu Log Neg Reciprocal Relu Selu Sigmoid Sign Sin Sinh Sqrt Tan
    Tanh"""
NORM = {"s": (4,), "b": (4,), "m": (4,), "v": np.ones(4, np.float32)}
OBLONG = "<kernel_shape=[2,3], strides=[2,1], pads=[0,1,0,1]>"

LAYOUT = {op: unary(op) for op in ACTIVATIONS.split()}
LAYOUT |= {op: binary(op) for op in ("Max", "Min", "Pow", "Sum")}
LAYOUT |= {op: arithmetic(op) for op in ("Add", "Div", "Mul", "Sub")}
LAYOUT |= {op: comparison(op) for op in COMPARISONS}
LAYOUT |= {f"Reduce{op}": reduction(f"Reduce{op}") for op in ["Max", "Mean", "Min", "Prod", "Sum"]}
LAYOUT |= {op: [on_integers(f"y = {op}(x, z)", "bool")] for op in ("And", "Or", "Xor")}
LAYOUT |= {op: [on_map(f"y = {op}(x)")] for op in ("GlobalAveragePool", "GlobalMaxPool")}
LAYOUT |= {op: [on_map(f"y = {op}<kernel_shape=[2,2]>(x)")] for op in ("AveragePool", "MaxPool")}
LAYOUT |= {op: [draw(f"{op}<shape=[3,6], seed=1.0>()")] for op in ("RandomNormal", "RandomUniform")}
LAYOUT |= {op: [draw(f"{op}<seed=1.0>(x)")] for op in ("RandomNormalLike", "RandomUniformLike")}
LAYOUT |= {
    op: [graph(f"y = {op}<axis={axis}>(x)", opset=opset) for axis, opset in ((1, 13), (2, 11))]
    for op in ("LogSoftmax", "Softmax")
}
LAYOUT["Abs"] += [on_integers("y = Abs(x)", "int8")]
LAYOUT["Neg"] += [on_integers("y = Neg(x)", dtype) for dtype in ("int8", "int64")]
LAYOUT["Pow"] += [on_integers("y = Pow(x, k)", k=ints(3))]
LAYOUT |= {
    "BatchNormalization": [graph("y = BatchNormalization(x, s, b, m, v)", **NORM)],
    "Cast": [
        cast("int64", "int8", 3),
        cast("int32", "uint16", 4),
        cast("int8", "uint8", 2),
        cast("int64", "int32", 6),
        cast("int32", "uint32", 12),
        cast("uint32", "int32", 6),
        cast("int64", "float", 1),
        cast("int64", "bool", 9),
        cast("float", "int64", 7),
        graph("y = Cast<to=9>(nan)", "bool[n,4,3,6]"),
        graph("a = Cast<to=6>(inf) b = Cast<to=1>(a) y = Tanh(b)"),
        graph("a = Cast<to=6>(x) b = Cast<to=3>(a) y = Cast<to=1>(b)"),
    ],
    "Clip": [
        graph("y = Clip(inf, low, high)", low=np.float32(-1), high=np.float32(3)),
        on_integers("y = Clip(x, low)", low=np.int64(-5)),
    ],
    "Concat": [
        *(on_map(f"y = Concat<axis={axis}>(x, z, x)") for axis in (1, 2, 3)),
        graph("y = Concat<axis=1>(x, z)", "float[n,2]", "float[n,0] x, float[n,2] z"),
    ],
    "ConstantOfShape": [
        graph("s = Shape(x) k = ConstantOfShape<value=float[1] {2}>(s) y = Mul(z, k)")
    ],
    "Conv": [on_map("y = Conv<pads=[1,1,1,1]>(x, w, b)", w=(2, 4, 3, 3), b=(2,))],
    "ConvTranspose": [on_map("y = ConvTranspose<strides=[2,2]>(x, w)", w=(4, 2, 2, 2))],
    "DepthToSpace": [
        on_map(f'y = DepthToSpace<blocksize=2, mode="{mode}">(x)', x="float[n,8,2,3]")
        for mode in ("DCR", "CRD")
    ],
    "Expand": [
        on_map("y = Expand(x, s)", x="float[n,1,3,1]", s=ints(1, 2, 3, 4)),
        graph(
            "s = Shape(x) e = Expand(z, s) y = Concat<axis=1>(x, e)",
            "float[n,6]",
            "float[n,3] x, float[m,3] z",
        ),
    ],
    "Flatten": [graph("y = Flatten(x)", "float[n,72]")],
    "Gather": [
        on_map("y = Gather<axis=3>(x, i)", i=ints(-1, 0, 0, 2)),
        lookup("k", k=(5, 3)),
        lookup("k", k=np.array([[-np.inf, 1, 2]] + [[3, np.inf, 4]] * 4, np.float32)),
        graph("r = Gather(inf, i) y = Tanh(r)", "float[2,3]", "float[5,3] x, int64[2] i"),
        graph("r = Gather(nan, i) y = Tanh(r)", "float[2,3]", "float[5,3] x, int64[2] i"),
    ],
    "Gemm": [
        graph(
            "y = Gemm<alpha=2.0, transB=1>(x, w, c)", "float[n,2]", "float[n,3]", w=(2, 3), c=(2,)
        ),
        graph("y = Gemm<beta=0.5>(x, w, z)", "float[n,3]", "float[n,3]", w=(3, 3)),
        graph("y = Gemm<transA=1>(x, z)", "float[3,3]", "float[2,3]"),
    ],
    "InstanceNormalization": [graph("y = InstanceNormalization(x, s, b)", **NORM)],
    "LRN": [graph("y = LRN<size=3>(x)")],
    "MatMul": [
        on_map("y = MatMul(x, w)", w=(6, 2)),
        on_map("y = MatMul(w, x)", w=(2, 3)),
        on_map("t = Transpose<perm=[0,1,3,2]>(z) y = MatMul(x, t)"),
        on_integers("y = MatMul(x, w)", "int32", w=np.arange(6, dtype=np.int32).reshape(3, 2)),
    ],
    "Multinomial": [draw("Multinomial<seed=1.0>(x)", "float[n,5]")],
    "Not": [on_integers("y = Not(x)", "bool")],
    "PRelu": [graph("a = PRelu(inf, k) y = Tanh(a)", k=(4, 1, 1))],
    "Pad": [
        on_map(f'y = Pad<mode="{mode}">(x, p)', p=pads)
        for mode in ("constant", "edge", "reflect")
        for pads in (ints(0, 0, 1, 0, 0, 0, 0, 2), ints(0, 1, 0, -1, 0, 0, 1, 0))
    ],
    "Reshape": [
        graph("y = Reshape(x, s)", "float[a,9]", s=ints(-1, 9)),
        graph("y = Reshape(x, s)", "float[a,2,36]", s=ints(0, 2, -1)),
    ],
    "Slice": [
        on_map("y = Slice(x, i, j, a, s)", i=ints(-1), j=ints(-99), a=ints(3), s=ints(-2)),
        on_map("y = Slice(x, i, j)", i=ints(0, 1), j=ints(10**9, 10**9)),
        on_map("r = Slice(x, i, j, i) y = Softmax<axis=2>(r)", i=ints(0), j=ints(8)),
    ],
    "SpaceToDepth": [on_map("y = SpaceToDepth<blocksize=2>(x)", x="float[n,3,4,6]")],
    "Split": [on_map("a, b = Split<axis=3>(x) y = Sub(b, a)")],
    "Squeeze": [graph("y = Squeeze(x, a)", "float[n,3,2]", "float[n,1,3,2]", a=ints(1))],
    "Tile": [on_map("y = Tile(x, r)", r=ints(1, 2, 1, 3))],
    "Transpose": [on_map("y = Transpose<perm=[0,3,1,2]>(x)")],
    "Unsqueeze": [on_map("y = Unsqueeze(x, a)", x="float[n,3,2]", a=ints(1))],
    "Where": [
        graph("m = Less(x, z) y = Where(m, x, z)"),
        graph("m = Less(x, z) w = Where(m, inf, z) y = Tanh(w)"),
        graph("m = Less(x, z) w = Where(m, nan, z) y = Tanh(w)"),
        graph("w = Where(m, nan, k) y = Tanh(w)", m=np.arange(6) % 2 == 0, k=(3, 1)),
        on_integers("m = Less(x, z) y = Where(m, x, z)"),
    ],
}

ROWS = {"result": "float[a,b]", "x": "float[n,4]"}
NODE_REWRITES = {
    "align_constants": [
        graph("y = Add(x, k)", **ROWS, k=(1, 4)),
        graph("m = Less(x, z) w = Where(m, nan, k) y = Tanh(w)", k=(6,)),
    ],
    "crop_afterwards": [
        on_map("y = ConvTranspose<pads=[0,2,1,0]>(x, w)", w=(4, 3, 2, 3)),
        on_map("y = ConvTranspose<strides=[3,3], output_padding=[2,0]>(x, w)", w=(4, 3, 2, 2)),
    ],
    "axes_from_front": [
        graph("y = Gather<axis=-3>(x, i)", "float[n,3,6]", i=np.array(1)),
        graph("u = Unsqueeze(x, a) y = Squeeze(u, a)", a=ints(-2, 0)),
    ],
    "gemm_to_conv": [
        graph("y = MatMul(x, w)", **ROWS, w=(4, 3)),
        graph("f = Flatten(x) y = Gemm<transB=1>(f, w, c)", "float[n,3]", w=(3, 72), c=(1, 3)),
    ],
    "keep_layers_apart": [on_map("s = Add(x, k) y = Conv(s, w)", k=(1,), w=(3, 4, 1, 1))],
    "pad_beforehand": [
        on_map("y = Conv<pads=[0,1,2,1]>(x, w)", w=(3, 4, 2, 3)),
        *(on_map(f"p = {op}Pool{OBLONG}(inf) y = Tanh(p)") for op in ("Average", "Max")),
    ],
    "plain_operands": [
        graph("y = Asinh(x)"),
        on_map("y = Concat<axis=1>(x, k)", x="float[1,4,3,6]", k=(1, 0, 3, 6)),
        graph("y = Gather(k, i)", "float[n,3]", "int64[n] i", k=(5, 3)),
        graph("y = Where(m, nan, k)", m=np.arange(6) % 2 == 0, k=(4, 1, 1)),
    ],
    "plain_gemm": [
        graph("y = Gemm<alpha=2.0>(x, w, c)", **ROWS, w=(4, 3), c=(1, 3)),
        graph("y = Gemm<beta=0.5>(x, w, z)", **ROWS, w=(4, 4)),
    ],
    "regions_to_points": [
        on_map(
            f"y = RoiAlign<output_height=2, spatial_scale=0.5{mode}>(x, boxes, images)",
            opset=16,
            boxes=np.float32([[0, 0, 5, 3], [-1, 1, 9, 9], [2, 2, 2.5, 2.5], [-9, -3, 1, 0]]),
            images=ints(0, 0, 0, 0),
        )
        for mode in [
            "",
            ", sampling_ratio=2",
            ', coordinate_transformation_mode="output_half_pixel"',
        ]
    ],
    "split_gemm": [graph("j = Concat<axis=1>(x, z) y = MatMul(j, w)", **ROWS, w=(8, 3))],
    "square_windows": [
        on_map("y = Conv<strides=[2,3]>(x, w)", w=(3, 4, 2, 2)),
        on_map("y = Conv<strides=[1,2], dilations=[2,1], pads=[2,1,1,0]>(x, w)", w=(3, 4, 3, 5)),
        on_map("y = ConvTranspose<dilations=[2,3], pads=[1,0,0,2]>(x, w)", w=(4, 3, 2, 2)),
        on_map("y = ConvTranspose<strides=[1,3]>(x, w)", w=(4, 3, 2, 2)),
        on_map("y = ConvTranspose<strides=[2,6], output_padding=[1,5]>(x, w)", w=(4, 3, 2, 2)),
        on_map("c = ConvTranspose<strides=[1,3]>(inf, w) y = Tanh(c)", w=(4, 1, 1, 1)),
        *(on_map(f"y = {op}Pool{OBLONG}(x)") for op in ("Average", "Max")),
    ],
}
