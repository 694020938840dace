"""Every decomposition route, on edge values and sizes. A new route needs an example here."""

import numpy as np
import pytest

from surgery.rewrite.efficient_nms import EFFICIENT_NMS
from surgery.testing import parse
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.decompositions import table
from tests.support import run_onnx, run_unverified
from tests.transforms.exactness import assert_exact, node, op_under_test
from tests.transforms.lower.foreign_examples import CLASSICAL, FUSED

PAIR = "float[N,M] x, float[M] w"
IMAGE = "float[N,4,M,K] x"
CUBE = "float[N,M,K] x"
BYTES = "uint8[N,4] x"
f32, i64 = np.float32, np.int64
STEPS = {"s": f32(0.5), "z": np.uint8(7)}
LEVELS = np.random.default_rng(0).integers(0, 256, 1200).astype(np.uint8)


def each(route, ops, call, *inputs, **rest):
    return [(route, node(op + call, *inputs, **rest)) for op in ops.split()]


def chosen(side, **rest):
    return node("Where(c, t, w)", "float[N,M] x, float[M] w, bool[N,1] c", before=side, **rest)


# The route, its example, and the ops to avoid so that no earlier route runs.
EXAMPLES = [
    *each("hard_sigmoid", "HardSigmoid", "<alpha=0.3>(x)"),
    *each("hard_swish", "HardSwish", "(x)"),
    *each("swish", "Swish", "<alpha=2.0>(x)", opset=24),
    *each("erf", "Erf", "(x)"),
    *each("gelu", 'Gelu Gelu<approximate="tanh">', "(x)"),
    *each("softplus", "Softplus", "(x)"),
    *each("mish", "Mish", "(x)"),
    *each("softsign", "Softsign", "(x)"),
    *each("celu", "Celu", "<alpha=2.0>(x)"),
    *each("celu", "Celu", "<alpha=-2.0>(x)"),
    *each("selu", "Selu", "(x)"),
    *(
        example
        for opset in (7, 20)
        for example in (
            *each("elu", "Elu", "<alpha=0.5>(x)", opset=opset),
            *each("relu", "Relu", "(x)", opset=opset),
            *each("leaky_relu", "LeakyRelu", "<alpha=1.5>(x)", opset=opset),
            *each("leaky_relu", "PRelu", "(x, a)", "float[N,3] x", opset, a=(3,)),
        )
    ),
    *each("thresholded_relu", "ThresholdedRelu", "(x)"),
    *each("shrink", "Shrink", "<bias=1.0>(x)"),
    *each("shrink", "Shrink", "<bias=1.0>(x)", "int32[N,M] x"),
    ("dropout", node("Dropout(x)", outputs="y, y2")),
    *each("total", "Sum Mean", "(x, w, x)", PAIR),
    *each("negate", "Neg", "(x)"),
    *each("absolute", "Abs", "(x)"),
    *each("absolute", "Abs", "(x)", "int32[N,M] x"),
    *each("reciprocal", "Reciprocal", "(x)"),
    *each("sign", "Sign", "(x)"),
    *each("ceil", "Ceil", "(x)"),
    *each("round_half_to_even", "Round", "(x)"),
    *(("modulo", node("Mod<fmod=1>(x, d)", d=f32(d))) for d in (0.1, -6.2831855, 4, 1e-3)),
    ("modulo", node("Mod<fmod=1>(x, d)", "float16[N,M] x", d=np.float16(0.3))),
    ("modulo", node("Mod<fmod=1>(x, w)", PAIR, conditional=True)),
    *each("modulo", "Mod Mod<fmod=1>", "(x, d)", "int32[N,2] x", d=np.int32([97, -5])),
    *(("power", node("Pow(x, p)", p=f32(p))) for p in (0, 3, -2, 0.5, 1.5, 0.3)),
    ("power", node("Pow(p, x)", "float[N,2] x", p=f32([1, 1.01]))),
    *each("tangent", "Tan", "(x)"),
    *each("hyperbolic", "Cosh Sinh", "(x)", limits={"x": (-89.4, 89.4)}),
    *each("hyperbolic", "Cosh Sinh", "(t)", before="t = Tanh(x)"),
    ("cast_like", node("CastLike(x, t)", "int32[N,M] x", t=np.int8(0))),
    *each("strictly_or_equal", "GreaterOrEqual LessOrEqual", "(x, w)", PAIR),
    *((*e, "Or") for e in each("not_opposite", "GreaterOrEqual LessOrEqual", "(x, w)", PAIR)),
    *each("mirrored", "Greater Less", "(x, w)", PAIR),
    *each("equal", "Equal", "(x, w)", PAIR),
    *each("equal", "Equal", "(x, w)", "bool[N,M] x, bool[M] w"),
    *each("xor", "Xor", "(x, w)", "bool[N,M] x, bool[M] w"),
    *each("is_nan", "IsNaN", "(x)"),
    *each("is_inf", "IsInf IsInf<detect_negative=0>", "(x)"),
    *(("where_by_masking", chosen(f"t = {op}(x)")) for op in ("Neg", "Log", "Exp", "Sqrt", "Asin")),
    ("where_by_masking", chosen("q = Div(w, x) r = Log(q) t = Mul(r, q)")),
    ("where_by_masking", node("Where(c, x, w)", "int64[N,M] x, int64[M] w, bool[N,1] c")),
    ("where_by_limiting", chosen("t = Add(x, low)", low=f32(-np.inf))),
    ("where_by_limiting", chosen("q = Log(x) t = Softmax(q)", conditional=True)),
    *(("clip_as_min_and_max", node("Clip(x, a, b)", a=f32(a), b=f32(2))) for a in (-1, 3)),
    *each("extreme", "Max Min", "(x, w)", PAIR),
    ("gather_elements_fixed", node("GatherElements<axis=1>(x, i)", i=i64([[0, -1, 0]]))),
    (
        "gather_elements",
        node("GatherElements<axis=1>(x, i)", "float[N,4] x, int64[N,K] i", limits={"i": (-4, 3)}),
    ),
    ("gather_nd_fixed", node("GatherND(x, i)", CUBE, i=i64([[0, -1], [-1, 0]]))),
    ("gather_nd", node("GatherND(x, i)", "float[3,3,M] x, int64[N,2] i", limits={"i": (-3, 2)})),
    (
        "gather_nd",
        node("GatherND<batch_dims=1>(x, i)", "float[N,3,M] x, int64[N,1] i", limits={"i": (-3, 2)}),
    ),
    ("scatter_nd", node("ScatterND(x, i, u)", "float[4,N] x, float[2,N] u", i=i64([[-1], [1]]))),
    (
        "reverse_sequence",
        node("ReverseSequence(x, n)", "float[4,N,M] x, int64[N] n", limits={"n": (0, 4)}),
    ),
    ("one_hot", node("OneHot(i, d, v)", "int64[N,M] i", d=i64(4), v=f32([2, 5]))),
    ("one_hot", node("OneHot<axis=0>(x, d, v)", d=f32(4), v=f32([0, 1]), limits={"x": (-9, 9)})),
    *each("triangle", "Trilu Trilu<upper=0>", "(x, k)", k=i64(1)),
    *each("eye_like", "EyeLike", "<k=1>(x)"),
    *each("identity", "Identity", "(t)", before="t = Neg(x)"),
    *each("as_reshape", "Flatten", "<axis=2>(x)", CUBE),
    *each("as_reshape", "Squeeze Unsqueeze", "(x, a)", "float[N,1,M] x", a=i64([1])),
    ("split", node("Split<axis=1, num_outputs=2>(x)", outputs="y, y2")),
    ("split_free_axis", node("Split<axis=1, num_outputs=2>(x)", outputs="y, y2")),
    *(("tile", node("Tile(x, r)", r=i64(repeats))) for repeats in ([2, 9], [1, 0])),
    ("expand_as_tile", node("Expand(x, s)", "float[N,1] x", s=i64([2, 1, 3]))),
    ("expand_by_broadcasting", node("Expand(w, s)", PAIR, before="s = Shape(x)")),
    ("constant_of_shape", node("ConstantOfShape(s)", before="s = Shape(x)")),
    ("fixed_range", node("Range(a, b, c)", a=f32(0), b=f32(0.3), c=f32(0.1))),
    *(
        (
            "computed_range",
            node("Range(a, b, c)", f"{kind}[] a, {kind}[] b", c=step, limits=limits),
        )
        for kind, step, limits in [
            ("int64", i64(1), {"a": (-9, 9), "b": (-9, 30)}),
            ("int64", i64(-(2**24) - 1), {"a": (-9, 2**26), "b": (-(2**26), 9)}),
            ("float", f32(0.1), {"a": (0, 0), "b": (-1, 0.3)}),
        ]
    ),
    ("depth_to_space_in_default_order", node("DepthToSpace<blocksize=2>(x)", IMAGE)),
    ("depth_to_space", node('DepthToSpace<blocksize=2, mode="CRD">(x)', "float[N,8,M,K] x")),
    ("space_to_depth", node("SpaceToDepth<blocksize=2>(x)", "float[N,M,4,2] x")),
    ("layer_norm", node("LayerNormalization(x, g, g)", "float[N,M,4] x", g=(4,))),
    ("layer_norm", node("RMSNormalization(x, g)", "float[N,M,4] x", 23, g=(4,))),
    ("instance_norm", node("InstanceNormalization(x, g, g)", "float[N,4,M,9] x", g=(4,))),
    ("group_norm", node("GroupNormalization<num_groups=2>(x, g, g)", IMAGE, 21, g=(4,))),
    ("batch_norm", node("BatchNormalization(x, g, g, g, v)", IMAGE, g=(4,), v=f32([0, 1, 2, 3]))),
    *each("mean_variance_norm", "MeanVarianceNormalization<axes=[1]>", "(x)"),
    *each("lp_norm", "LpNormalization LpNormalization<p=1>", "(x)"),
    ("local_response_norm", node("LRN<size=3>(x)", IMAGE, limits={"x": (-300, 300)})),
    *each("softmax", "Softmax LogSoftmax", "<axis=1>(x)", CUBE),
    *each("softmax", "Softmax", "<axis=1>(x)", CUBE, 11),
    *(("hardmax", node("Hardmax<axis=1>(x)", CUBE, opset)) for opset in (11, 20)),
    (
        "gemm",
        node("Gemm<transB=1, alpha=2.0, beta=0.5>(x, w, c)", "float[N,M] x, float[2,M] w", c=(2,)),
    ),
    ("einsum", node('Einsum<equation="nmk,km->mn">(x, w)', "float[N,M,K] x, float[K,M] w")),
    ("quantise", node("QuantizeLinear(x, s, z)", **STEPS)),
    ("dequantise", node("DequantizeLinear(x, s, z)", BYTES, **STEPS)),
    ("quantise_dynamically", node("DynamicQuantizeLinear(x)", outputs="y, y2, y3")),
    ("integer_product", node("MatMulInteger(x, w, z)", BYTES, w=LEVELS[:8].reshape(4, 2), **STEPS)),
    (
        "integer_product",
        node("MatMulInteger(x, w)", "uint8[N,1200] x", w=LEVELS[:, None], conditional=True),
    ),
    (
        "integer_product",
        node("ConvInteger(x, w, z)", "uint8[N,2,3,3] x", w=LEVELS[:8].reshape(1, 2, 2, 2), **STEPS),
    ),
    *(
        ("requantised_product", node(f"{op}(x, s, z, w, s, z, t, z)", x, w=w, t=f32(128), **STEPS))
        for op, x, w in [
            ("QLinearMatMul", BYTES, LEVELS[:8].reshape(4, 2)),
            ("QLinearConv", "uint8[N,2,3,3] x", LEVELS[:8].reshape(1, 2, 2, 2)),
        ]
    ),
    *(
        (route, node(f"Reduce{op}<keepdims=0>(x, a)", CUBE, a=i64([0, -1])))
        for route, op in [
            *(("l1", "L1"), ("l2", "L2"), ("sum_of_squares", "SumSquare"), ("log_sum", "LogSum")),
            *(("log_sum_exp", "LogSumExp"), ("mean", "Mean"), ("minimum", "Min")),
            ("product", "Prod"),
        ]
    ),
    ("minimum", node("ReduceMin(x)", "int32[N,M] x")),
    ("l2", node("ReduceL2(x)", "int32[2,3] x", conditional=True)),
    *(
        ("max_pool_with_indices", node(f"MaxPool<{how}>(x)", IMAGE, outputs="y, y2"))
        for how in ("kernel_shape=[2,2], pads=[1,0,0,1]", "kernel_shape=[3,1], storage_order=1")
    ),
    *each("einsum", 'Einsum<equation="aba->ab">', "(x)", "float[M,K,M] x"),
    *(
        ("short_time_transform", node(call, signal, hop=i64(3), w=(8,), n=i64(8)))
        for call, signal in [
            ("STFT(x, hop, w)", "float[N,20,1] x"),
            ("STFT<onesided=0>(x, hop, , n)", "float[N,20,2] x"),
            ("STFT(x, hop, v, n)", "float[N,20,1] x, float[8] v"),
        ]
    ),
    *(
        ("fourier_transform", node(call, f"float[N,8,M,{parts}] x", opset, n=i64(n), a=i64(-3)))
        for call, parts, opset, n in [
            ("DFT<onesided=1>(x)", 1, 17, 0),
            ("DFT(x, n, a)", 2, 20, 4),
            ("DFT<inverse=1>(x, n, a)", 2, 20, 16),
            ("DFT<inverse=1, onesided=1>(x, n, a)", 2, 20, 14),
            ("DFT<inverse=1, onesided=1>(x, n, a)", 2, 20, 15),
        ]
    ),
    *(("bitwise_not", node("BitwiseNot(x)", f"{kind}[N,M] x")) for kind in ("int32", "uint8")),
    *each("global_pool", "GlobalAveragePool GlobalMaxPool", "(x)", IMAGE),
    *each("index_of_extreme", "ArgMax<axis=1> ArgMin<axis=1,select_last_index=1>", "(x)"),
    *each("running_total", "CumSum CumSum<exclusive=1,reverse=1>", "(x, a)", a=i64(1)),
    *each("running_total", "CumProd<exclusive=1>", "(x, a)", opset=26, a=i64(1)),
    (
        "function_body",
        node(
            'NegativeLogLikelihoodLoss<reduction="sum">(x, i)',
            "float[N,3] x, int64[N] i",
            limits={"i": (0, 2)},
        ),
    ),
    *CLASSICAL,
    *FUSED,
]


def test_every_route_has_an_example():
    routes = {(op, route.__name__) for op, found in table.ROUTES.all().items() for route in found}
    routes.remove(("Bernoulli", "bernoulli"))  # onnxruntime's draws the wrong way round
    routes -= {(op, "efficient_nms") for op in EFFICIENT_NMS}  # onnxruntime has none
    assert not routes - {(op_under_test(example), route) for route, example, *_ in EXAMPLES}


def test_bernoulli_is_certain_at_both_ends():
    model = parse("g (float[99] x) => (float[99] y) { y = Bernoulli(x) }", opset=15)
    chances = f32(np.arange(99) % 2)
    found = run_onnx(run_unverified(model, Decompose(("Bernoulli",))), {"x": chances})
    np.testing.assert_array_equal(found["y"], chances)


@pytest.mark.parametrize("row", EXAMPLES, ids=lambda row: f"{row[0]}-{op_under_test(row[1])}")
def test_a_route_is_exact_or_says_when_it_is_not(row, monkeypatch):
    name, example, *avoided = row
    follow, taken = table._follow, {}

    def noting(route, node, *rest):
        results = follow(route, node, *rest)
        if node.name == "node":
            taken[node] = route.__name__
        return results

    monkeypatch.setattr(table, "_follow", noting)
    assert_exact(example, Decompose((op_under_test(example),), avoid=tuple(avoided)))
    assert name in taken.values()
