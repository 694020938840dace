"""Examples of the routes for ops outside ONNX's own domain."""

import numpy as np

from tests.transforms.exactness import node

ROWS = "float[N,3] x"
f32, u8 = np.float32, np.uint8
_rng = np.random.default_rng(0)


def attributes(**values):
    def spelt(value):
        if isinstance(value, str):
            return f'"{value}"'
        return f"[{','.join(map(spelt, value))}]" if isinstance(value, list) else str(value)

    return f"<{', '.join(f'{name}={spelt(value)}' for name, value in values.items())}>"


def ml(op, inputs=ROWS, operands="x", outputs="y", constants=None, **attrs):
    call = f"ai.onnx.ml.{op}{attributes(**attrs) if attrs else ''}({operands})"
    return node(call, inputs, outputs=outputs, **constants or {})


def classifier(op, inputs=ROWS, **attrs):
    return ml(op, inputs, outputs="y, y2", **attrs)


def drawn(count, scale=1.0):
    return (_rng.normal(0, scale, count).round(3) + 0.0).tolist()


def trees(prefix, targets, weigh, count=4, modes=("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")):
    """Lopsided trees of four leaves. `weigh` gives a leaf's weights by target, given its tree."""
    tables = {name: [] for name in ("treeids", "nodeids", "ids", "weights")}
    for tree in range(count):
        for leaf in (1, 3, 5, 6):
            for target, weight in weigh(tree).items():
                for name, value in zip(tables, (tree, leaf, target, float(weight)), strict=True):
                    tables[name].append(value)
    tests = [f"BRANCH_{modes[index % len(modes)]}" for index in range(3 * count)]
    return {
        "nodes_treeids": np.repeat(range(count), 7).tolist(),
        "nodes_nodeids": [*range(7)] * count,
        "nodes_modes": [tests.pop() if i in (0, 2, 4) else "LEAF" for i in [*range(7)] * count],
        "nodes_featureids": _rng.integers(0, 3, 7 * count).tolist(),
        "nodes_values": (_rng.integers(-2, 3, 7 * count) / 2).tolist(),
        "nodes_truenodeids": [1, 0, 4, 0, 5, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 3, 0, 6, 0, 0] * count,
        "nodes_missing_value_tracks_true": _rng.integers(0, 2, 7 * count).tolist(),
        **{f"{prefix}_{name}": values for name, values in tables.items()},
        **targets,
    }


def margin(_):
    return {0: drawn(1)[0]}


def vote_of(count):
    """A random forest's leaf, which gives its tree's share to one of three classes."""
    return lambda _: dict(enumerate(np.eye(3)[_rng.integers(3)] / count))


def machine(classes, kernel, **rest):
    pairs = classes * (classes - 1) // 2
    return classifier(
        "SVMClassifier",
        classlabels_ints=[4, 9, 2][:classes],
        vectors_per_class=[2] * classes,
        support_vectors=drawn(6 * classes),
        coefficients=drawn(2 * classes * (classes - 1)),
        rho=drawn(pairs),
        kernel_type=kernel,
        kernel_params=[0.25, 0.5, 3.0],
        **rest,
    )


def conditional(example):
    return type(example)(**vars(example) | {"conditional": True})


TWO, THREE = {"classlabels_int64s": [0, 1]}, {"classlabels_int64s": [7, 3, 5]}
CLASSICAL = [
    *(
        ("scale_features", ml("Scaler", f"{kind}[N,3] x", offset=drawn(3), scale=drawn(3)))
        for kind in ("float", "double", "int64")
    ),
    ("scale_features", ml("Scaler", "float[3] x", offset=[0.0], scale=[2.0])),
    *(("normalise_rows", ml("Normalizer", norm=norm)) for norm in ("MAX", "L1", "L2")),
    ("binarise", ml("Binarizer", threshold=0.5)),
    ("impute", ml("Imputer", imputed_value_floats=drawn(3), replaced_value_float=0.5)),
    ("impute", ml("Imputer", "int64[N,3] x", imputed_value_int64s=[9], replaced_value_int64=1)),
    ("pick_features", ml("ArrayFeatureExtractor", ROWS, "x, i", constants={"i": np.array([2, 0])})),
    (
        "pick_features",
        ml(
            "ArrayFeatureExtractor",
            "int64[N,1] x",
            "t, x",
            constants={"t": (4,), "limits": {"x": (0, 3)}},
        ),
    ),
    (
        "join_features",
        # onnxruntime aborts on an empty batch.
        ml("FeatureVectorizer", "float[2,3] x, float[2,1] v", "x, v", inputdimensions=[3, 1]),
    ),
    ("encode_one_hot", ml("OneHotEncoder", "int64[N,M] x", cats_int64s=[3, 0, -1])),
    ("look_up", ml("LabelEncoder", "int64[N] x", keys_int64s=[3, 0], values_floats=[0.5, 7.0])),
    (
        "look_up",
        ml("LabelEncoder", keys_floats=[0.5, 0.0], values_int64s=[4, 8], default_int64=6),
    ),
    (
        "regress_linearly",
        ml("LinearRegressor", coefficients=drawn(6), intercepts=drawn(2), targets=2),
    ),
    ("regress_linearly", ml("LinearRegressor", "float[3] x", coefficients=drawn(3))),
    *(
        (
            "classify_linearly",
            classifier(
                "LinearClassifier",
                classlabels_ints=labels,
                coefficients=drawn(3 * count),
                intercepts=drawn(count),
                post_transform=transform,
            ),
        )
        for labels, count, transform in [
            ([5, 2], 1, "NONE"),
            ([0, 1], 2, "LOGISTIC"),
            ([5, 2, 8], 3, "SOFTMAX"),
        ]
    ),
    *(
        (
            "regress_by_support",
            ml(
                "SVMRegressor",
                n_supports=4,
                support_vectors=drawn(12),
                coefficients=drawn(4),
                rho=[0.1],
                kernel_type=kernel,
                kernel_params=[0.25, 0.5, 3.0],
                one_class=one_class,
            ),
        )
        for kernel, one_class in [("RBF", 0), ("RBF", 1), ("POLY", 0), ("SIGMOID", 0)]
    ),
    (
        "regress_by_support",
        ml("SVMRegressor", coefficients=drawn(3), rho=[0.1], kernel_params=[0.0] * 3),
    ),
    ("classify_by_support", machine(2, "RBF")),
    ("classify_by_support", machine(3, "LINEAR")),
    ("classify_by_support", machine(2, "LINEAR", prob_a=[-2.0], prob_b=[0.1])),
    ("classify_by_support", conditional(machine(3, "RBF", prob_a=drawn(3, 3), prob_b=drawn(3)))),
    *(
        ("regress_by_trees", ml("TreeEnsembleRegressor", inputs, **trees("target", rest, weigh)))
        for inputs, rest, weigh in [
            (ROWS, {"n_targets": 1, "base_values": [0.5]}, margin),
            (ROWS, {"n_targets": 1, "base_values": [2.0], "aggregate_function": "AVERAGE"}, margin),
            ("double[N,3] x", {"n_targets": 2}, lambda _: dict(enumerate(drawn(2)))),
        ]
    ),
    *(
        ("classify_by_trees", classifier("TreeEnsembleClassifier", **trees("class", rest, *how)))
        for rest, *how in [
            (TWO | {"post_transform": "LOGISTIC", "base_values": [0.25]}, margin),
            (TWO | {"post_transform": "LOGISTIC"}, margin),
            (TWO, margin),
            *((TWO, lambda _, n=n: {0: _rng.integers(2) / n}, n) for n in (4, 21, 100)),
            (THREE, vote_of(10), 10),
            (
                THREE | {"post_transform": "SOFTMAX", "base_values": drawn(3)},
                lambda tree: {tree % 3: drawn(1)[0]},
                6,
            ),
        ]
    ),
]

# No sum of these steps' multiples lands on a tie, where kernels round differently.
STEPS = {"s": f32(0.0313), "t": f32(0.0477), "u": f32(0.0591), "z": u8(101), "o": u8(120)}
WEIGHTS = _rng.integers(0, 128, (3, 4)).astype(u8)


def fused(call, inputs="uint8[N,4] x", **constants):
    return node(f"com.microsoft.{call}", inputs, **STEPS | constants)


PAIR, IMAGE = "uint8[N,4] x, uint8[4] v", "uint8[N,2,3,3] x"
PACKED = {"q": _rng.integers(0, 256, (3, 2, 8)).astype(u8), "steps": (6,)}
FUSED = [
    ("standard_twin", fused("QuantizeLinear(x, s, z)", "float[N,4] x")),
    ("standard_twin", fused("QuantizeLinear(x, s, n)", "float[N,4] x", n=np.int16(-300))),
    ("standard_twin", fused("DequantizeLinear(x, steps, zeros)", steps=(4,), zeros=WEIGHTS[0])),
    ("fused_arithmetic", fused("QLinearAdd(x, s, z, v, t, o, u, o)", PAIR)),
    ("fused_arithmetic", fused("QLinearMul(x, s, z, v, t, o, u, z)", PAIR)),
    ("fused_activation", fused("QLinearSigmoid(x, s, z, t, o)")),
    ("fused_activation", fused("QLinearLeakyRelu<alpha=0.3>(x, s, z, t, o)")),
    ("fused_pool", fused("QLinearGlobalAveragePool<channels_last=0>(x, s, z, t, o)", IMAGE)),
    (
        "fused_pool",
        fused("QLinearAveragePool<kernel_shape=[2,2], pads=[1,0,0,1]>(x, s, z, t, o)", IMAGE),
    ),
    *(
        (
            "fused_softmax",
            fused(f"QLinearSoftmax<{how}>(x, s, z, c, n)", IMAGE, c=f32(1 / 256), n=u8(0)),
        )
        for how in ("axis=1, opset=13", "axis=2, opset=11", "opset=11")
    ),
    ("fused_concat", fused("QLinearConcat<axis=1>(u, o, x, s, z, x, t, o)")),
    ("fused_choice", fused("QLinearWhere(c, x, s, z, v, t, o, u, o)", f"{PAIR}, bool[N,1] c")),
    (
        "fused_dense",
        fused(
            "QGemm<transB=1, alpha=0.5>(x, s, z, w, rows, zeros, c, u, o)",
            w=WEIGHTS,
            rows=f32([0.0011, 0.0023, 0.0037]),
            zeros=u8([60, 64, 70]),
            c=np.int32([900, -4000, 7]),
        ),
    ),
    ("fused_dense", fused("QGemm(x, s, z, w, t, o)", w=WEIGHTS.T)),
    ("fused_dense", fused("QGemm(x, s, z, w, t, o, c, u)", w=WEIGHTS.T, c=np.int32([9, -40, 7]))),
    (
        "fused_dynamic_product",
        fused("DynamicQuantizeMatMul(x, w, t, o, c)", "float[N,3] x", w=WEIGHTS, c=(4,)),
    ),
    *(
        (
            "fused_integer_product",
            fused(f"MatMulIntegerToFloat(x, w, {rest})", w=WEIGHTS.T, steps=(3,), c=(3,)),
        )
        for rest in ("s, t, z, o", "s, steps, z, o, c", "steps, t, z, o, c")
    ),
    *(
        (
            "packed_product",
            fused(
                f"MatMulNBits<K=20, N=3, bits=4, block_size=16>(x, q, steps{zeros})",
                "float[N,20] x",
                **PACKED,
                zeros=u8([0x21, 0x8F, 0x70]),
            ),
        )
        for zeros in ("", ", zeros")
    ),
]
