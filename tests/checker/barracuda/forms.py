"""Small graphs, with what the real importers made of them on the worker `CSharpBurst`."""

import numpy as np
from onnx import shape_inference

from surgery.testing import parse

ROWS, LINES, MAP = "float[N,4] x", "float[N,3,4] x", "float[N,3,4,5] x"
VOLUME = "float[2,3,2,4,5] x"
NORM = dict.fromkeys("bmv", np.ones(3, np.float32))


def ints(*values):
    return np.array(values, np.int64)


def graph(body, inputs=ROWS, opset=11, outputs="y", producer="", **weights):
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **weights)
    model.producer_name = producer
    return shape_inference.infer_shapes(model)


def masked(mask, other):
    return graph("y = Where(m, x, k)", "float[2,3,4] x", m=np.resize([True, False], mask), k=other)


def plus_width(body, inputs, **weights):
    """`body` makes `t`, to which the size of its axis 1 is added."""
    rest = "s = Shape(t) g = Gather(s, one) c = Cast<to=1>(g) y = Add(t, c)"
    return graph(f"{body} {rest}", inputs, one=1, **weights)


def times_constant(body, shape="2,3,4", **weights):
    return graph(f"{body} y = Mul(x, t)", f"float[{shape}] x", **weights)


def sliced_constant(start, end):
    return times_constant("t = Slice(k, s, e)", "2,3", k=(4,), s=ints(start), e=ints(end))


def sliced_to_width(table, settings):
    """The end of the Slice is the width of `x`. `table` is "k", or "z", which is fed."""
    body = (
        f"s = Shape(x) g = Gather(s, one) e = Unsqueeze<axes=[0]>(g) t = Slice({table}, {settings})"
    )
    weights = {"zero": ints(0), "one": 1} | ({"step": ints(1)} if "step" in settings else {})
    if table == "z":
        return graph(
            f"{body} y = Add(x, t)", "float[2,4] x, float[6] z", **weights, outputs="float[2,4] y"
        )
    return graph(f"{body} y = Add(x, t)", "float[2,4] x", k=(6,), **weights, outputs="float[2,4] y")


def behind_computed_shape(terms):
    shape = "s = Shape(x) g = Gather(s, zero) c = Concat<axis=0>(g, rest) t = Reshape(x, c)"
    body = f"{shape} u = Add({terms}) y = ReduceMax<axes=[2]>(u)"
    weights = {"zero": ints(0), "rest": ints(2, 3), "k": (3,)}
    return graph(body, "float[1,6] x", outputs="float[1,2,1] y", **weights)


def lstm(operands, inputs=""):
    state = "float[2,1,4] x, float[1,1,2] h, float[1,1,2] c"
    weights = {"r": (1, 8, 2), "b": (1, 16)} | ({} if inputs else {"w": (1, 8, 4)})
    used = {name: shape for name, shape in weights.items() if f"{name}," in operands}
    return graph(f"y = LSTM<hidden_size=2>({operands})", state + inputs, **used)


# The verdict of each version: "." is right, "x" is wrong or fails, and "-" lacks an op, or
# is reported whatever the importer does.
# The inputs were ordinary, in the hundreds, and tied, with a free batch at 1 and at 3.
RECORDED = {
    "LRN": ("x...", graph("c = Conv(x, w) y = LRN<size=3>(c)", MAP, w=(6, 3, 1, 1))),
    "empty part": ("xxxx", graph("y = Concat<axis=0>(x, k)", "float[2,4] x", k=(0, 4))),
    "empty input": ("xxxx", graph("y = Concat<axis=1>(x, e)", "float[2,4] x, float[2,0] e")),
    "transposed output": ("x...", graph("y = Transpose<perm=[0,2,1]>(x)", "float[1,3,4] x")),
    "scalar shape": ("xxxx", graph("y = Reshape(x, s)", "float[1,1] x", s=ints())),
    "sizes copied from a volume": ("-xxx", graph("y = Reshape(x, s)", VOLUME, s=ints(0, 0, -1))),
    "sizes copied into a volume": (
        "-xxx",
        graph("y = Reshape(x, s)", "float[2,3,4,30] x", s=ints(0, 0, 0, 5, 6)),
    ),
    "mask of low rank": ("-xxx", masked((3, 4), ())),
    "thin mask": ("-xx.", masked((1, 1, 4), ())),
    "thin mask, full branches": ("-xxx", masked((1, 1, 4), (2, 3, 4))),
    "full mask": ("-...", masked((2, 3, 4), ())),
    "constant Transpose without perm": (
        "x...",
        graph("t = Transpose(w) y = MatMul(x, t)", w=(3, 4)),
    ),
    "Softplus": ("-xxx", graph("y = Softplus(x)")),
    "Asinh": ("-xxx", graph("s = Mul(x, k) y = Asinh(s)", k=np.float32(50))),
    "Relu of a logarithm": ("xxxx", graph("r = Relu(x) l = Log(r) y = Relu(l)")),
    "signed index": ("xxxx", graph("y = Gather<axis=1>(x, i)", f"{ROWS}, int64[2] i")),
    "signed class": ("xxxx", graph("y = OneHot(i, d, v)", "int64[N] i", d=4, v=np.float32([0, 1]))),
    "soft classes": (
        "xxxx",
        graph("a = Abs(i) y = OneHot(a, d, v)", "int64[N] i", d=4, v=np.float32([0.1, 0.7])),
    ),
    "tied TopK": ("-xxx", graph("y, i = TopK(x, k)", outputs="y, i", k=ints(2))),
    "vector weights": ("xxxx", graph("y = MatMul(x, w)", LINES, w=(4,))),
    "vector rows": (".xxx", graph("y = MatMul(x, w)", "float[4] x", w=(4, 3))),
    "broadcast stack": ("xxx.", graph("y = MatMul(x, w)", LINES, w=(1, 4, 2))),
    "drawn noise": (
        ".xxx",
        graph("r = RandomNormal<shape=[1,2]>() y = Concat<axis=1>(r, x)", "float[1,4] x"),
    ),
    "noise like a constant": (  # from 1.3 on it is drawn once, at import
        "xxxx",
        graph("r = RandomUniformLike(k) y = Add(x, r)", LINES, k=(1, 3, 4)),
    ),
    "lone Max": ("xxxx", graph("y = Max(x)")),
    "lone Sum": ("xxxx", graph("y = Sum(x)")),
    "Swish with alpha": ("xxxx", graph("y = Swish<alpha=0.5>(x)", opset=24)),
    "slopes": ("xxxx", graph("y = PRelu(x, k)", k=(4,))),
    "crossed bounds": ("xxxx", graph("y = Clip(x, a, b)", a=np.float32(2), b=np.float32(1))),
    "computed bound": ("xxxx", graph("y = Clip(x, low)", f"{ROWS}, float low")),
    "computed gain": (
        "xxxx",
        graph("y = BatchNormalization(x, g, b, m, v)", f"{MAP}, float[3] g", **NORM),
    ),
    "Dropout's mask": ("xxxx", graph("y, m = Dropout(x)", opset=13, outputs="y, m")),
    "mean of integers": ("xxxx", graph("y = ReduceMean<axes=[1]>(i)", "int32[N,4] i")),
    "Softmax of a vector": (".xx.", graph("y = Softmax<axis=0>(x)", "float[4] x")),
    "Softmax down the height": ("xxx.", graph("y = Softmax<axis=2>(x)", MAP, 13)),
    "Softmax down the batch": ("xxx.", graph("y = Softmax<axis=0>(x)", "float[2,3,4] x", 13)),
    "Transpose of a vector": ("xxxx", graph("y = Transpose<perm=[0]>(x)", "float[4] x")),
    "batch moved inwards": ("x...", graph("y = Transpose<perm=[1,0,2]>(x)", "float[N,1,4] x")),
    "Unsqueeze from the end": (".xxx", graph("y = Unsqueeze<axes=[-2]>(x)", "float[4] x")),
    "Gather from the end": ("xxxx", graph("y = Gather<axis=-4>(x, i)", MAP, i=0)),
    "Expand left to broadcast": (
        "xxxx",
        graph("e = Expand(x, s) y = Reshape(e, t)", "float[1,3,4] x", s=ints(1, 1, 4), t=[1, 12]),
    ),
    "Expand of rank 3": ("xxx.", graph("y = Expand(x, s)", "float[2,1,4] x", s=ints(2, 3, 4))),
    "broadcast in a volume": ("xx..", graph("y = Mul(x, z)", f"{VOLUME}, float[2,3,2,1,1] z")),
    "constant that copies a size": (
        "xxxx",
        graph("r = Reshape(k, s) y = Add(x, r)", "float[2,4] x", k=(2, 2, 2), s=ints(0, -1)),
    ),
    "cropping Pad": ("x...", graph("y = Pad<pads=[0,0,-1,1,0,0,1,1]>(x)", MAP, 9)),
    "Pad of rank 3": (".xxx", graph("y = Pad<pads=[0,0,1,0,0,2]>(x)", LINES, 9)),
    "computed padding": (
        "xxxx",
        graph("y = Pad(x, p, v)", f"{MAP}, float v", p=ints(0, 1, 1, 0, 0, 0, 0, 2)),
    ),
    "Slice to the largest int32": (
        "x...",
        graph("y = Slice(x, s, e, a)", s=ints(1), e=ints(2**31 - 1), a=ints(1)),
    ),
    "pooled volume": ("xxxx", graph("y = GlobalMaxPool(x)", VOLUME)),
    "Softmax in a volume": ("xxx.", graph("y = Softmax<axis=4>(x)", VOLUME, 13)),
    "sizes as an output": ("xxxx", graph("r = Relu(x) y = Shape(r)", "float[2,3,4] x")),
    "some sizes": (
        "xxxx",
        graph("s = Shape<start=1>(x) c = Cast<to=1>(s) y = Add(x, c)", "float[2,4] x", 15),
    ),
    "constant matrix output": (
        "x...",
        graph("y = Relu(x) z = Identity(k)", outputs="y, z", k=(2, 3)),
    ),
    "constant map output": (
        "x.x.",
        graph("y = Relu(x) z = Identity(k)", outputs="y, z", k=(1, 3, 4, 5)),
    ),
    "constant map output of tf2onnx": (
        ".xxx",
        graph("y = Relu(x) z = Neg(k)", outputs="y, z", producer="tf2onnx", k=(2, 3, 4, 5)),
    ),
    "constant reshaped to a scalar": (
        "xxxx",
        times_constant("t = Reshape(k, s)", k=(1,), s=ints()),
    ),
    "constant expanded by no sizes": ("xxxx", times_constant("t = Expand(k, s)", k=(1,), s=ints())),
    "constant sliced to its end": ("x...", sliced_constant(1, 2**63 - 1)),
    "constant sliced past its end": ("....", sliced_constant(1, 9)),
    "constant sliced from before its start": ("xxxx", sliced_constant(-9, 3)),
    "squeezed constant": ("xxxx", times_constant("t = Squeeze<axes=[0]>(k)", k=(1, 2, 3, 4))),
    "Squeeze by computed axes": (
        "xxxx",
        graph("a = Identity(k) y = Squeeze(x, a)", "float[1,2] x", 13, "float[2] y", k=ints(0)),
    ),
    "Unsqueeze by computed axes": (
        "xxxx",
        graph("a = Identity(k) y = Unsqueeze(x, a)", "float[2] x", 13, "float[1,2] y", k=ints(0)),
    ),
    "Cast of a thin constant": (
        "..x.",
        graph("c = Cast<to=1>(k) y = Add(x, c)", LINES, k=ints(1, 2, 3)[:, None]),
    ),
    "pooled features beside a vector": (
        ".xx.",
        graph(
            "c = Conv(x, w) f = Flatten(c) y = Concat<axis=1>(f, z)",
            f"{MAP}, float[N,6] z",
            w=(2, 3, 4, 5),
        ),
    ),
    "TensorFlow's 1-D Conv": (
        ".xxx",
        graph("y = Conv(x, w)", LINES, producer="tf2onnx", w=(2, 3, 3)),
    ),
    "LSTM without a bias": ("xxxx", lstm("x, w, r, , , h, c")),
    "LSTM with computed weights": ("xxxx", lstm("x, w, r, b, , h, c", ", float[1,8,4] w")),
    "signed index at opset 9": (
        "xxxx",
        graph("y = Gather<axis=1>(x, i)", f"{ROWS}, int64[2] i", 9),
    ),
    "width of a Flatten": ("xxxx", plus_width("t = Flatten(x)", "float[2,3,4] x")),
    "width of a Gemm behind a Flatten": (
        "....",
        plus_width("f = Flatten(x) t = Gemm(f, w, b)", "float[2,4] x", w=(4, 5), b=(5,)),
    ),
    "width of a Where with a thin mask": (
        "-xxx",
        plus_width("t = Where(m, x, k)", "float[2,3,4] x", m=np.ones((1, 1, 4), bool), k=()),
    ),
    "channels of a padded 1-D Conv": (
        "....",
        plus_width("t = Conv<pads=[1,1]>(x, w)", "float[2,3,7] x", w=(4, 3, 3)),
    ),
    "TensorFlow's Flatten": (".xxx", graph("y = Flatten(x)", "float[2,3] x", producer="tf2onnx")),
    "TensorFlow's output as wide as a batch": (
        "....",
        graph("y = Floor(x)", "float[N,1,3] x", producer="tf2onnx"),
    ),
    "Gather behind a constant first operand": (
        "x...",
        graph("a = Add(k, x) y = Gather<axis=1>(a, i)", "float[N,1,4] x", k=(1,), i=0),
    ),
    "one number in front, from the end": (
        ".xxx",
        graph("y = Concat<axis=-1>(k, x)", "float[3] x", k=(1,)),
    ),
    "constants joined from the end": (
        ".xxx",
        times_constant("t = Concat<axis=-1>(k, j)", "3", k=(1,), j=(2,)),
    ),
    "Slice of one constant number": (
        ".xxx",
        times_constant("t = Slice(k, s, e)", "1", k=(1,), s=ints(0), e=ints(1)),
    ),
    "sliced constant": (
        "x...",
        times_constant("t = Slice(k, s, e, s)", k=(2, 5, 4), s=ints(1), e=ints(4)),
    ),
    "joined constants": (
        "x...",
        times_constant("t = Concat<axis=2>(k, j)", k=(2, 3, 1), j=(2, 3, 3)),
    ),
    "constant maps joined from the end": (
        "xx..",
        times_constant("t = Concat<axis=-1>(k, j)", k=(2, 3, 1), j=(2, 3, 3)),
    ),
    "expanded constant": ("-x..", times_constant("t = Expand(k, s)", k=(1, 3, 4), s=ints(2, 3, 4))),
    "filled like an input": (
        "-x..",
        times_constant("s = Shape(x) t = ConstantOfShape<value=float[1]{2}>(s)"),
    ),
    "permuted sizes": (
        "-...",
        graph(
            "s = Shape(x) g = Gather(s, i) y = Reshape(x, g)",
            "float[2,3] x",
            outputs="float[3,2] y",
            i=ints(1, 0),
        ),
    ),
    "Sum of constants": ("....", graph("y = Sum(x, k, j)", k=(4,), j=(4,))),
    "Sum of constants, and an Add": (
        ".xxx",
        graph("s = Sum(x, k, j) y = Add(s, m)", k=(4,), j=(4,), m=(4,)),
    ),
    "table cut to a size": ("xxxx", sliced_to_width("k", "zero, e")),
    "table cut to a size, with all inputs": ("xx..", sliced_to_width("k", "zero, e, zero, step")),
    "input cut to a size, without steps": ("xxxx", sliced_to_width("z", "zero, e, zero")),
    "Slice of a lengthened line": (
        "xxx.",
        graph(
            "c = Conv<pads=[4,4]>(x, w) y = Slice<starts=[4], ends=[6], axes=[2]>(c)",
            "float[N,2,2] x",
            9,
            w=(2, 2, 3),
        ),
    ),
    "stack of picked rows": (
        ".xx.",
        graph(
            "g = Gather<axis=1>(x, i) a = Unsqueeze<axes=[1]>(g) n = Neg(g) "
            "b = Unsqueeze<axes=[1]>(n) c = Concat<axis=1>(a, b) y = Tanh(c)",
            "float[N,4,4,6] x",
            i=1,
        ),
    ),
    "list of single constants": (
        "xxxx",
        times_constant("t = Concat<axis=0>(k, j)", "N,1,2", k=(1,), j=(1,)),
    ),
    "computed column of weights": (
        "x...",
        graph("t = Neg(w) y = MatMul(x, t)", w=(4, 1)),
    ),
    "one channel, in an NHWC section": (
        "xxxx",
        graph(
            "p = Transpose<perm=[0,3,1,2]>(x) c = Conv(p, w) q = Transpose<perm=[0,2,3,1]>(c) "
            "y = BatchNormalization(q, g, b, g, v)",
            "float[N,1,4,3] x",
            w=(3, 3, 1, 1),
            g=(1,),
            b=(1,),
            v=np.ones(1, np.float32),
        ),
    ),
    "bias in front, behind a computed shape": ("-.x.", behind_computed_shape("k, t")),
    "bias behind a computed shape": ("-...", behind_computed_shape("t, k")),
    "classes of a column": (
        "xxx.",
        graph(
            "a = Abs(i) h = OneHot(a, d, v) y = Add(h, x)",
            "int64[N,1] i, float[N,1,3] x",
            9,
            d=3,
            v=np.float32([0, 1]),
        ),
    ),
    "batch that may equal the width": (
        "xx..",
        graph("y = Div(k, x)", "float[N,3] x", k=(1, 1, 1)),
    ),
    "shared comparison": (
        "x...",
        graph(
            "l = Less(x, z) c = Cast<to=1>(l) r = Reshape(c, s) a = Add(r, k) "
            "t = Tanh(c) u = Exp(t) v = Add(t, u) w = Reshape(v, s) y = Add(a, w)",
            f"{ROWS}, float[N,4] z",
            s=ints(-1, 2),
            k=(2,),
        ),
    ),
}
