"""Tails that between them use every op that has a lowering, and so every kernel.

Each line is one node. A name that starts with `_` is an inner tensor; any other is an output.
All read the same inputs, whose free size N is also tried at 0. A list or a number in a node's
place of an input is a constant.
"""

import ast
import re

import numpy as np
from onnx import TensorProto, helper, shape_inference

from surgery.testing import parse

LARGEST_N = 6
INPUTS = {
    "x": "float[N,3,4]",  # few distinct values, so that they tie
    "y": "float[N,1,4]",
    "p": "float[N,4]",  # positive
    "i": "int64[N,3,4]",
    "j": "int64[N,1,4]",  # never 0
    "m": "bool[N,3,4]",
    "at": "int64[N,2,4]",  # indices into an axis of size 3
    "w": "float[4,5]",
    "k": "int64[1]",  # holds 2
    "d": "double[1]",
}


def make_feeds(n):
    rng = np.random.default_rng(n)
    return {
        "x": np.float32(rng.integers(-5, 6, (n, 3, 4)) / 2),
        "y": np.float32(rng.normal(size=(n, 1, 4))),
        "p": np.float32(rng.uniform(0.1, 3, (n, 4))),
        "i": rng.integers(-9, 10, (n, 3, 4)),
        "j": rng.choice([-3, -2, 1, 2, 5], (n, 1, 4)),
        "m": rng.random((n, 3, 4)) < 0.4,
        "at": rng.permuted(np.tile([[0], [-2], [2]], (n, 1, 4)), axis=1)[:, :2],
        "w": np.float32(rng.normal(size=(4, 5))),
        "k": np.int64([2]),
        "d": np.float64([0.25]),
    }


def each(ops, arguments):
    tag = re.sub(r"\W+", "_", arguments)
    return "\n".join(f"{op}{tag} = {op} {arguments}" for op in ops.split())


def narrow(dtype):
    """Arithmetic that overflows in a type of 8 or 16 bits, and what follows from it."""
    to = getattr(TensorProto, dtype.upper())
    return f"""
        {dtype}_a = Cast <to={to}> (_large)
        {dtype}_b = Cast <to={to}> (j)
        {each("Add Sub Mul Div", f"({dtype}_a, {dtype}_b)")}
        {dtype}_square = Mul({dtype}_a, {dtype}_a)
        {dtype}_twice = Add({dtype}_a, {dtype}_a)
        {dtype}_half = Div({dtype}_twice, {dtype}_b)
        {dtype}_size = Abs({dtype}_a)
    """


MAP = "coordinate_transformation_mode"
COMPARISONS = "Equal Less LessOrEqual Greater GreaterOrEqual"
REDUCTIONS = "ReduceSum ReduceProd ReduceMax ReduceMin ReduceL1 ReduceSumSquare"
NODES = {
    ("narrow", 20): f"""
        _large = Mul(i, 7001)
        {chr(10).join(map(narrow, ("uint8", "int8", "uint16", "int16")))}
        _size = Abs(i)
        unsigned = Cast <to={TensorProto.UINT32}> (_size)
    """,
    ("elementwise", 20): f"""
        {each(f"Add Sub Mul Div Min Max Sum Mean PRelu {COMPARISONS}", "(x, y)")}
        {each(f"Add Sub Mul Div Min Max Mod {COMPARISONS}", "(i, j)")}
        {each("BitwiseAnd BitwiseOr BitwiseXor", "(i, j)")}
        {each(COMPARISONS, "(x, 0.5)")}
        {each("Abs Neg Floor Ceil Round Sign Relu Sigmoid Tanh Erf Sin Cos Tan Atan Exp", "(x)")}
        {each("Elu Selu Gelu Mish Softplus Softsign HardSigmoid HardSwish Identity", "(x)")}
        {each("LeakyRelu ThresholdedRelu Elu HardSigmoid", "<alpha=0.3> (x)")}
        {each("Sqrt Log Reciprocal", "(p)")}
        {each("Abs Neg Sign", "(i)")}
        _n = Greater(y, 0.0)
        {each("And Or Xor", "(m, _n)")}
        not = Not(m)
        tanh_gelu = Gelu <approximate="tanh"> (x)
        float_mod = Mod <fmod=1> (x, y)
        int_mod = Mod <fmod=1> (i, j)
        power = Pow(p, y)
        square = Pow(x, 2)
        cube = Pow(i, 3)
        three = Max(x, y, 1.0)
        clipped = Clip(x, -1.0, 1.5)
        capped = Clip(i, , 3)
        chosen = Where(m, x, y)
        chosen_int = Where(_n, i, 7)
        odd = Div(x, 0.0)
        {each("IsNaN IsInf", "(odd)")}
        below = IsInf <detect_positive=0> (odd)
        to_int = Cast <to=7> (x)
        to_int32 = Cast <to=6> (m)
        to_bool = Cast <to=9> (x)
        to_byte = Cast <to=2> (i)
        to_float = CastLike(i, x)
        from_double = Cast <to=1> (d)
    """,
    ("reductions", 18): f"""
        {each(f"{REDUCTIONS} ReduceMean ReduceL2 ReduceLogSumExp", "<keepdims=0> (x, [-1, 1])")}
        {each(REDUCTIONS, "(i, [1])")}
        {each("ReduceSum ReduceProd ReduceMax ReduceMin", "<keepdims=0> (x)")}
        {each("ReduceSum ReduceLogSum", "(p, [1])")}
        over_n = ReduceSum(x, [0])
        whole = ReduceSum(i)
        untouched = ReduceSum <noop_with_empty_axes=1> (x)
        {each("Softmax LogSoftmax", "<axis=1> (x)")}
        running = CumSum(x, 0)
        before = CumSum <exclusive=1> (i, 0)
        after = CumSum <exclusive=1, reverse=1> (x, -1)
        size = Size(x)
        product = MatMul(x, w)
        _xt = Transpose <perm=[0,2,1]> (x)
        batched = MatMul(x, _xt)
        vector = MatMul(x, [1.0, 2.0, 3.0, 4.0])
        row = MatMul([1.0, 2.0, 3.0], x)
        whole_numbers = MatMul(i, [[1], [2], [3], [4]])
        gemm = Gemm <alpha=0.5, beta=2.0> (p, w, [1.0, 2.0, 3.0, 4.0, 5.0])
        gram = Gemm <transB=1> (p, p)
    """,
    ("movement", 19): """
        _shape = Shape(x)
        _n = Shape <end=1> (x)
        _count = Squeeze(_n)
        last = Shape <start=-2> (x)
        flat = Reshape(x, [-1, 4])
        kept = Reshape(x, [0, 12])
        again = Reshape <allowzero=1> (flat, _shape)
        flattened = Flatten <axis=2> (i)
        squeezed = Squeeze(y, [-2])
        unsqueezed = Unsqueeze(x, [-1, 1])
        reversed = Transpose(i)
        expanded = Expand(y, [2, 1, 3, 1])
        filled = ConstantOfShape <value=int64[1] {7}> (_shape)
        joined = Concat <axis=1> (x, y, x, y, y, x)
        stacked = Concat <axis=0> (p, [[1.0, 2.0, 3.0, 4.0]])
        inner = Slice(x, [1, -3], [9223372036854775807, -1], [1, 2])
        strided = Slice(x, [0], [5], [0], [2])
        backwards = Slice(x, [-1, 2], [-9223372036854775807, 0], [2, 1], [-2, -1])
        nothing = Slice(x, [3], [1], [2])
        first_k = Slice(x, [0], k, [0])
        left, right = Split <axis=2> (x, [1, 3])
        big, small = Split <axis=1, num_outputs=2> (i)
        tiled = Tile(x, [2, 1, 3])
        padded = Pad(x, [1, 0, -1, 2, 1, 1], 9.0)
        _rest = Sub([6], _n)
        _pads = Concat <axis=0> ([0], _rest)
        to_six = Pad(p, _pads, , [0])
        edge = Pad <mode="edge"> (w, [1, 2, 0, 3])
        reflected = Pad <mode="reflect"> (w, [1, 2, 0, 3])
        wrapped = Pad <mode="wrap"> (w, [1, -1, 0, 3])
        counted = Range(0, _count, 1)
        down = Range(_count, -2, -3)
        _limit = Cast <to=1> (_count)
        halves = Range(0.5, _limit, 0.75)
        upper = Trilu(x, 1)
        lower = Trilu <upper=0> (p)
        eye = EyeLike <k=1> (p)
    """,
    ("selection", 18): """
        rows = Gather <axis=1> (x, at)
        column = Gather <axis=-1> (i, -1)
        elements = GatherElements <axis=1> (x, at)
        found = NonZero(m)
        nonzero_floats = NonZero(x)
        _where = Transpose(found)
        values = GatherND(x, _where)
        _one = Slice(at, [0], [1], [2])
        per_batch = GatherND <batch_dims=1> (x, _one)
        _negated = Neg(values)
        replaced = ScatterND(x, _where, _negated)
        scaled = ScatterND <reduction="mul"> (x, _where, _negated)
        placed = ScatterElements <axis=1> (i, at, at)
        _same = Mul(at, 0)
        summed = ScatterElements <axis=1, reduction="add"> (i, _same, at)
        highest = ScatterElements <axis=1, reduction="max"> (x, _same, elements)
        _mask = Reshape(m, [-1])
        compressed = Compress(x, _mask)
        columns = Compress <axis=2> (x, [True, False, True])
        hot = OneHot(at, 3, [0.5, 2.0])
        hot_first = OneHot <axis=1> (at, 3, [0, 1])
        top, top_at = TopK(x, k)
        low, low_at = TopK <axis=1, largest=0> (i, [3])
        _all = Shape(values)
        ranked, ranked_at = TopK(values, _all)
        best = ArgMax <axis=1> (x)
        worst = ArgMin <axis=-1, keepdims=0> (i)
        last_best = ArgMax <axis=2, select_last_index=1> (x)
    """,
    ("suppression", 13): """
        _corners = Transpose <perm=[1,0,2]> (x)
        _scores = Transpose <perm=[1,2,0]> (x)
        _half = Mul(_corners, [0.2, 0.2, 1.0, 1.0])
        _centred = Abs(_half)
        all = NonMaxSuppression(_corners, _scores, [9223372036854775807], [0.1])
        some = NonMaxSuppression(_corners, _scores, k, [0.25], [0.5])
        apart = NonMaxSuppression(_corners, _scores, [9])
        _overlap = Cast <to=1> (d)
        fed = NonMaxSuppression(_corners, _scores, k, _overlap, _overlap)
        none = NonMaxSuppression(_corners, _scores)
        centres = NonMaxSuppression <center_point_box=1> (_centred, _scores, [5], [0.25], [-1.0])
    """,
    ("resize", 19): f"""
        _m = Unsqueeze(x, [1])
        _lead = Shape <end=2> (_m)
        _sizes = Concat <axis=0> (_lead, [7, 3])
        nearest = Resize(_m, , [1.0, 1.0, 2.0, 1.5])
        floor = Resize <nearest_mode="floor", {MAP}="asymmetric"> (_m, , [1.0, 1.0, 3.0, 0.5])
        linear = Resize <mode="linear"> (_m, , , _sizes)
        corners = Resize <mode="linear", {MAP}="align_corners"> (_m, , , _sizes)
        torch = Resize <mode="linear",
            {MAP}="pytorch_half_pixel", axes=[2,3]> (_m, , [0.4, 2.0])
        cubic = Resize <mode="cubic"> (_m, , [1.0, 1.0, 2.0, 2.5])
    """,
    ("branches", 13): """
        _size = Size(x)
        _empty = Equal(_size, 0)
        _one = Equal(_size, 12)
        result, twice = If(_empty) <
            then_branch = a () => (float[] nine, float[] same) {
                nine = Identity([[9.0]])
                same = Identity(w)
            },
            else_branch = b () => (float[] inner, float[] doubled) {
                doubled = Add(w, w)
                inner = If(_one) <
                    then_branch = c () => (float[] negated) { negated = Neg(p) },
                    else_branch = e () => (float[] product) { product = MatMul(p, doubled) }
                >
            }
        >
        after = Mul(result, 2.0)
    """,
    ("decomposed", 17): """
        masks = Einsum <equation="nc,ck->nk"> (p, w)
        hard = Hardmax(x)
        normalised = LayerNormalization(x, [1.0, 2.0, 3.0, 4.0], [0.0, 1.0, 0.0, 1.0])
    """,
    ("old_spellings", 9): """
        sliced = Slice <starts=[1], ends=[3], axes=[2]> (x)
        padded = Pad <pads=[0,1,0,0,0,2], value=3.0> (x)
        clipped = Clip <min=-1.0, max=1.0> (x)
        top, top_at = TopK <k=2> (x)
        left, right = Split <axis=2, split=[3,1]> (x)
        squeezed = Squeeze <axes=[1]> (y)
        unsqueezed = Unsqueeze <axes=[0,2]> (p)
        summed = ReduceSum <axes=[1]> (x)
        softmax = Softmax(x)
        placed = Scatter <axis=1> (i, at, at)
        _m = Unsqueeze <axes=[1]> (x)
        enlarged = Upsample(_m, [1.0, 1.0, 2.0, 2.0])
        smooth = Upsample <mode="linear"> (_m, [1.0, 1.0, 2.0, 2.0])
    """,
}  # fmt: skip
LITERAL = re.compile(r"(?:(?<=\()|(?<=, ))(\[\[.*?\]\]|\[.*?\]|-?\d[\d.]*)(?=[,)])")


def make_model(lines, opset):
    constants = {}

    def lift(match):
        value = np.array(ast.literal_eval(match[0]))
        constants[f"c{len(constants)}"] = np.float32(value) if value.dtype.kind == "f" else value
        return f"c{len(constants) - 1}"

    inputs = (
        f"{kind} {name}" for name, kind in INPUTS.items() if re.search(rf"\b{name}[,)]", lines)
    )
    text = f"tail ({', '.join(inputs)}) => () {{ {LITERAL.sub(lift, lines)} }}"
    model = parse(text, opset, **constants)
    made = (name for node in model.graph.node for name in node.output)
    model.graph.output.extend(helper.make_empty_tensor_value_info(n) for n in made if n[0] != "_")
    return shape_inference.infer_shapes(model)


MODELS = {name: make_model(lines, opset) for (name, opset), lines in NODES.items()}
