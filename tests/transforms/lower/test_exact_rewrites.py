"""Every node rewrite and opset conversion, on edge values and sizes. A new one needs an example."""

import numpy as np
import pytest

from surgery.core.contract.steps import TRANSFORMS
from surgery.rewrite import NodeRewrite
from surgery.transforms.lower.opsets.meanings import CONVERTERS
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.sentis.respell import SPELLINGS
from tests.transforms.exactness import assert_exact, node, op_under_test

FAMILIES = tuple(f"surgery.transforms.{name}." for name in ("lower", "sentis", "tflite"))
CUBE, IMAGE, LINE = "float[N,M,K] x", "float[N,2,M,K] x", "float[N,2,M] x"
DEEP = "float[N,2,M,1,K] x"
f32, i64 = np.float32, np.int64
LSTM = {"w": (1, 8, 2), "r": (1, 8, 2)}


def integers(call, kind="int64", **rest):
    return node(call, f"{kind}[N,M] x, {kind}[M] w", conditional=True, **rest)


def resize(attributes, scales, opset=19):
    return node(f"Resize<{attributes}>(x, , s)", IMAGE, opset, s=f32([1, 1, *scales]))


def sampled(mode, coordinates):
    return f'mode="{mode}", coordinate_transformation_mode="{coordinates}"'


# By step, its examples. A pair has the step's options second.
REWRITES = {
    "cast_to_comparison": [
        node("Cast<to=9>(x)", f"{kind}[N,M] x", opset)
        for kind in ("float", "int64", "uint8")
        for opset in (9, 13)
    ],
    "compute_as": [
        *(
            (integers(call, kind), {"dtype": dtype})
            for call in ("Add(x, w)", "Mul(x, w)", "Max(x, w)", "Less(x, w)", "Abs(x)")
            for kind, dtype in [("int64", "int32"), ("int32", "float32"), ("uint8", "float32")]
        ),
        node("Mul(x, x)", "int8[N,M] x"),
        node("Add(t, t)", "int32[N,M] x", before="t = Cast<to=2>(x)", conditional=True),
        (node("Less(x, k)", "int32[N,M] x", k=np.int32(9)), {"dtype": "float32"}),
        (integers("ReduceSum(x)", "int32"), {"dtype": "float32"}),
    ],
    "compute_in_float": [
        integers("MatMul(x, w)", "int32"),
        integers("Pow(x, p)", p=i64(3)),
        integers("Relu(x)", "int32"),
        integers("ReduceMean(x)", "int32"),
        integers('Einsum<equation="nm,m->n">(x, w)', "int32"),
        integers("TopK(x, k)", outputs="y, y2", k=i64([1])),
    ],
    "dilate_kernels": [
        node(f"{op}<dilations=[2], pads=[1,1]>(x, w)", LINE, w=(2, 2, 2))
        for op in ("Conv", "ConvTranspose")
    ],
    "explicit_pads": [
        node('Conv<auto_pad="SAME_LOWER", strides=[2,1]>(x, w)', IMAGE, w=(2, 2, 2, 2)),
        node('MaxPool<auto_pad="SAME_UPPER", kernel_shape=[2,3], strides=[2,2]>(x)', IMAGE),
    ],
    "flatten_softmax": [node("Softmax<axis=1>(x)", CUBE, opset) for opset in (11, 13)],
    "lift_to_2d": [
        node("Conv<strides=[2], pads=[1,2]>(x, w)", LINE, w=(3, 2, 3)),
        node("AveragePool<kernel_shape=[2], pads=[1,0]>(x)", LINE),
    ],
    "matmul_to_gemm": [node("MatMul(x, w)", "float[M,N,4] x", w=(4, 3))],
    "merge_axes": [
        node("Add(x, w)", f"{DEEP}, float[K] w"),
        node("ReduceMax(x, a)", DEEP, a=i64([2])),
        node("Concat<axis=2>(x, x)", DEEP),
        node("Slice(x, s, e, a)", DEEP, s=i64([1]), e=i64([9]), a=i64([2])),
        node("Transpose<perm=[4,0,2,3,1]>(x)", DEEP),
    ],
    "nest_concats": [(node("Concat<axis=0>(x, x, x)"), {"most": 2})],
    "pad_by_gathering": [
        node(f'Pad<mode="{mode}">(x, p)', p=i64([0, 2, 0, -1]))
        for mode in ("constant", "edge", "reflect")
    ],
    "plain_gathers": [
        node("Gather<axis=1>(x, i)", i=i64([-1, 0])),
        node("Gather<axis=1>(x, i)", "float[N,4,M] x, int64[K] i", limits={"i": (-4, 3)}),
    ],
    "plain_pooling": [
        node(f"{op}<kernel_shape=[2,2], pads=[1,1,0,1], {setting}>(x)", IMAGE)
        for op in ("AveragePool", "MaxPool")
        for setting in ("ceil_mode=1, strides=[2,2]", "dilations=[2,1]")
    ],
    "resize_to_gathers": [
        resize(sampled(mode, coordinates), scales)
        for mode, coordinates, scales in [
            ("nearest", "half_pixel", (1.1, 1.1)),
            ("linear", "half_pixel", (1.1, 1.1)),
            ("nearest", "asymmetric", (1.1, 2)),
            ("nearest", "half_pixel_symmetric", (1.7, 0.9)),
            ("linear", "align_corners", (2, 1.5)),
            ("cubic", "pytorch_half_pixel", (2, 1.5)),
        ]
    ]
    + [
        node(
            f"Resize<{sampled(mode, 'tf_crop_and_resize')}, extrapolation_value=2.0>(x, roi, s)",
            IMAGE,
            roi=f32([0, 0, 0.2, -0.2, 1, 1, 0.7, 1.3]),
            s=f32([1, 1, 2, 1.5]),
        )
        for mode in ("nearest", "linear")
    ],
    "fill_empty_axes": [
        *(node(f"Reduce{op}(x, a)", "float[N,0] x", a=i64([1])) for op in ("Min", "Prod", "Sum")),
    ],
    "hide_values": [
        node("Cast<to=7>(x)", "float[M] x"),
        *(node(f"{op}(x, w)", "float[M] x, float[1] w") for op in ("Div", "Max", "Min")),
    ],
    "lower_rank": [
        node(f"{op}(u)", CUBE, before="u = Unsqueeze(x, a)", a=i64([0, 2]))
        for op in ("Elu", "Flatten", "Transpose")
    ],
    "respell": [
        *(node(f"{op}(r)", before="r = Round(x)") for op in ("ArgMax", "ArgMin", "Hardmax")),
        node("ArgMax(r)", opset=9, before="r = Ceil(x)"),
        node("Asinh(x)"),
        *(node(f"{op}Pool<kernel_shape=[1,1,2]>(x)", DEEP) for op in ("Average", "Max")),
        node("Cast<to=1>(a)", "int64[N] x", before="a = Mul(x, c)", c=i64(2**33), conditional=True),
        node("Compress<axis=1>(x, c)", "float[N,K] x, bool[M] c"),
        node("Compress(x, c)", "float[N,K] x, bool[M] c"),
        node('Einsum<equation="ab,ab->a">(x, w)', "float[N,M] x, float[N,1] w"),
        node("Mul(x, w)", "float[N,1] x", w=(0,)),
        node(
            "NonMaxSuppression(x, s, k, iou, t)",
            "float[1,M,4] x, float[1,2,M] s",
            k=i64([9]),
            iou=f32([0.5]),
            t=f32([0]),
        ),
        node("OneHot<axis=0>(i, d, v)", "int64[N,M] i", d=i64(4), v=f32([2, 5])),
        node("NonZero(s)", before="s = ReduceMax<keepdims=0>(x)"),
        node(
            "RoiAlign<spatial_scale=0.5>(x, boxes, i)",
            IMAGE,
            boxes=f32([[1, 0, 5, 3]]),
            i=i64([0]),
            conditional=True,
        ),
        node("ScatterND(x, i, u)", "float[M,N] x, int64[1,1] i, float[1,N] u"),
        node("Shape<start=1, end=0>(x)"),
        node("Slice(x, s, e)", s=i64([1]), e=i64([9])),
        node("Slice(x, s, e, a, t)", s=i64([0]), e=i64([-3]), a=i64([1]), t=i64([-1])),
        node("Slice(x, s, e, a, t)", s=i64([3]), e=i64([2**63 - 1]), a=i64([1]), t=i64([-1])),
        node("ConvTranspose<pads=[1,1]>(x, w)", LINE, w=(2, 2, 3)),
        node("Expand(x, s)", s=i64([1])),
        node("LSTM<hidden_size=2>(x, w, r)", "float[M,K,2] x", **LSTM),
        node("LayerNormalization(x, g)", "float[N,4] x", g=(4,)),
        node("OneHot(i, d, v)", "int64[N] i", d=f32(12), v=np.int32([2, 5])),
        node("ScatterND(x, i, u)", "float[4,N] x, float[1,N] u", i=i64([[-1]])),
        *(
            node("TopK<largest=0>(x, k)", f"{kind}[N,M] x", outputs="y, y2", k=i64([1]))
            for kind in ("float", "int32")
        ),
        node("Transpose(x)", CUBE),
        *(
            node(f"{op}(x, w)", "float[N,M] x, float[M] w")
            for op in ("Add", "Div", "Mul", "Pow", "Sub")
        ),
    ],
    "scatter_to_slices": [
        node(f'ScatterND<reduction="{how}">(x, i, u)', "float[4,N] x, float[2,N] u", i=i64(rows))
        for how, rows in [("none", [[-1], [0]]), ("add", [[1], [2]])]
    ],
    "slice_to_gather": [
        node("Slice(x, s, e, a, t)", s=i64([9]), e=i64([-9]), a=i64([1]), t=i64([-2]))
    ],
    "split_groups": [node("Conv<group=2>(x, w, c)", LINE, w=(4, 1, 1), c=(4,))],
    "spread_scalars": [node("Div(x, d)", d=f32(3))],
    "wrap_casts": [
        node(f"Cast<to={to}>(x)", f"{kind}[N,M] x") for to in (2, 3) for kind in ("float", "int64")
    ],
}
# Each with the opset to go to.
CONVERSIONS = [
    *(
        (node(f"{op}<axis=1>(x)", CUBE, old), new)
        for op in ("Hardmax", "LogSoftmax", "Softmax")
        for old, new in [(11, 13), (13, 11)]
    ),
    (node("ReduceSumSquare<noop_with_empty_axes=1>(x)"), 13),
    (node("Split<axis=1, num_outputs=2>(x)", outputs="y, y2"), 11),
    (node("Slice(x, s, e, a, t)", s=i64([0]), e=i64([9]), a=i64([1]), t=i64([2])), 9),
    (node("Shape<start=-2>(x)", CUBE), 13),
    (node("Reshape<allowzero=1>(x, s)", "float[1,N,M] x", before="s = Shape<start=1>(x)"), 13),
    (node("Gather<axis=1>(x, i)", i=i64([-1, 0])), 9),
    (node("Gemm(x, w)", "float[N,4] x", w=(4, 2)), 9),
    (node("Pow(x, p)", p=i64(3)), 11),
    (integers("Pow(x, p)", "int32", p=i64(2)), 11),
    (integers("Max(x, w)"), 11),
    (node("Mod(x, d)", "int32[N,M] x", d=np.int32(-7)), 9),
    *((node("Clip(x, a, b)", a=f32(low), b=f32(2)), 9) for low in (-1, 3)),
    (node("Pad(x, p, , a)", p=i64([1, 2]), a=i64([-1])), 10),
    (node("MaxPool<kernel_shape=[2,2], ceil_mode=1, strides=[2,2]>(x)", IMAGE), 9),
    (node("TopK<largest=0>(x, k)", outputs="y, y2", k=i64([1])), 9),
    (node("Dropout(t, r)", before="t = Neg(x)", r=f32(0.5)), 9),
    (node("ScatterElements<axis=1>(x, i, u)", i=i64([[-1]]), u=f32([[7]])), 9),
    (node("QuantizeLinear<axis=0>(x, s)", s=f32(0.5)), 10),
    (node("GroupNormalization<num_groups=2>(x, g, g)", IMAGE, 21, g=(2,)), 17),
    (node('GridSample<mode="linear">(x, g)', "float[1,2,M,K] x", g=(1, 2, 2, 2)), 16),
    (node("RoiAlign(x, r, i)", "float[1,2,M,K] x", 13, r=f32([[0, 0, 1, 1]]), i=i64([0])), 16),
    (node("DFT(x)", "float[N,4,2,1] x", 17), 20),
    (node("GRU<hidden_size=2>(x, w, r)", "float[M,K,2] x", w=(1, 6, 2), r=(1, 6, 2)), 9),
    (node("GreaterOrEqual(x, w)", "float[N,M] x, float[M] w"), 9),
    (resize(sampled("nearest", "half_pixel"), (2, 3)), 9),
    (resize(sampled("linear", "half_pixel"), (2, 1.5)), 10),
    (resize(sampled("nearest", "half_pixel_symmetric"), (1.7, 0.9)), 13),
    (node("Resize(x, s)", IMAGE, 10, s=f32([1, 1, 0.7, 2])), 13),
    (
        node(
            "If(c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q)"
            " { q = Abs(x) }>",
            "float[N,M] x, bool[] c",
        ),
        10,
    ),
]


def test_every_node_rewrite_has_an_example():
    ours = {
        name
        for name, step in TRANSFORMS.all().items()
        if issubclass(step, NodeRewrite) and step.__module__.startswith(FAMILIES)
    }
    assert ours == set(REWRITES)
    assert set(map(op_under_test, REWRITES["respell"])) == set(SPELLINGS)


def test_every_converter_has_an_example():
    covered = {CONVERTERS.get(op_under_test(example)) for example, _ in CONVERSIONS}
    assert set(CONVERTERS.values()) - covered == {CONVERTERS["Scan"]}  # which only refuses


@pytest.mark.parametrize(
    ("name", "row"), [(name, row) for name, rows in REWRITES.items() for row in rows]
)
def test_a_rewrite_is_exact_or_says_when_it_is_not(name, row):
    example, options = row if isinstance(row, tuple) else (row, {})
    assert_exact(example, TRANSFORMS.find(name)(nodes=("node",), **options))


@pytest.mark.parametrize("row", CONVERSIONS, ids=lambda row: f"{op_under_test(row[0])}-to-{row[1]}")
def test_a_conversion_is_exact_or_says_when_it_is_not(row):
    example, version = row
    assert_exact(example, SetOpset(version))
