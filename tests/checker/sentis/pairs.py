from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from surgery.testing import parse
from tests.checker.pair import Pair, varied
from tests.checker.sentis.recorded import GRAPHS

PROBES = Path(__file__).parent / "probes"
NORM = {"s": (3,), "b": (3,), "v": np.ones(3, np.float32)}
ONE = np.float32(1.5)


class Case(NamedTuple):
    """`body` has a `$` for the part in which the faulty graph and its near miss differ."""

    rule: str
    version: str
    shapes: str
    body: str
    faulty: str
    fine: str
    weights: dict

    def model(self, variant):
        x, y = self.shapes.split(" ")
        text = f"g (float[{x}] x) => (float[{y}] y) {{ {self.body.replace('$', variant)} }}"
        return parse(text, 18, **self.weights)


# Each of these graphs and its near miss were tried in the real importer.
CASES = [
    Case("transpose-chain", "2.4", "2,3 2,3", "t = Transpose<perm=[1,0]>(x) y = Transpose$(t)",
         "", "<perm=[1,0]>", {}),
    Case("short-expand", "2.4", "2,1,4 2,3,4", "y = Expand(x, $)",
         "short", "full", {"short": [3, 1], "full": [1, 3, 1]}),
    Case("lost-rank", "2.4", "3 1,3", "y = Pow(x, $)",
         "two", "three", {"two": np.float32([[2]]), "three": np.float32([[3]])}),
    Case("dense-weights", "2.4", "2,3,4 2,3,2", "p = MatMul(x, $) y = Add(p, one)",
         "stack", "matrix", {"stack": (2, 4, 2), "matrix": (4, 2), "one": ONE}),
    Case("row-bias", "2.4", "2,3 2,3", "h = Gemm(x, w, $) y = Gemm(h, u, b)",
         "row", "c", {"w": (3, 3), "u": (3, 3), "row": (1, 3), "b": (3,), "c": (3,)}),
    Case("linear-fusion", "2.1", "2,3 2,3", "t = Add($) y = Sub(t, b)",
         "a, x", "x, a", {"a": (3,), "b": (3,)}),
    Case("linear-fusion", "2.2", "1,3,4 1,2,4",
         "n = BatchNormalization(x, s, b, m, v) y = Conv<$>(n, w, c)",
         'auto_pad="SAME_UPPER"', "pads=[1,1]", {"w": (2, 3, 3), "c": (2,), "m": (3,), **NORM}),
    Case("einsum", "2.4", "2,2 2,2,2", 'y = Einsum<equation="ab,bcd->$">(x, w)',
         "cda", "adc", {"w": (2, 2, 2)}),
    Case("smallest-k", "2.4", "40,9 40,2", "y, i = TopK<largest=$>(x, k)", "0", "1", {"k": [2]}),
    Case("negative-index", "2.2", "3,2 3,2", "y = ScatterND(x, $, u)",
         "last", "third", {"last": [[-1]], "third": [[2]], "u": (1, 2)}),
    Case("same-padding", "2.1", "1,1,6 1,1,2", 'y = Conv<auto_pad="SAME_UPPER", strides=[3]>(x, $)',
         "point", "wide", {"point": (1, 1, 1), "wide": (1, 1, 3)}),
    Case("transposed-convolution", "2.4", "1,2,4,4,3 1,2,?,?,?", "y = ConvTranspose$(x, w)",
         "<pads=[1,1,0,1,1,1]>", "", {"w": (2, 2, 3, 2, 2)}),
    Case("pool-attribute", "2.4", "1,1,7 1,1,?",
         "y = MaxPool<ceil_mode=1, kernel_shape=[$], strides=[2]>(x)",
         "2", "3", {}),
    Case("narrow-cast", "2.4", "9 9",
         "t = Sigmoid(x) m = Mul(t, $) i = Cast<to=6>(m) n = Cast<to=2>(i) y = Cast<to=1>(n)",
         "big", "small", {"big": np.float32(900), "small": np.float32(255)}),
]  # fmt: skip

# So were the probes: a rule, a version, a probe that trips it, and a near miss.
PROBE_CASES = [
    ("bool-cast", "2.4", "cast_bool_fraction", "cast_bool_fixed"),
    ("constant-type", "2.4", "const_raw_int16", "const_raw_int8"),
    ("echoed-input", "2.4", "output_is_input", "output_identity_of_input"),
    ("external-data", "2.4", "external_reordered", "external_in_order"),
    ("layer-norm", "2.4", "layernorm_axis1", "layernorm_last"),
    ("layer-norm", "2.4", "layernorm_no_bias", "layernorm_last"),
    ("lstm-outputs", "2.2", "lstm_y_only", "lstm_all_outputs_named"),
    ("old-softmax", "2.4", "softmax11_axis1", "softmax11_last_axis"),
    ("one-hot", "2.4", "onehot_float_depth", "onehot_int_depth"),
    ("resize", "2.4", "resize_cubic", "resize_linear"),
    ("typed-field", "2.4", "const_typed_float16", "const_raw_float16"),
]

# And so were the graphs of `recorded.txt`.
RECORDED_CASES = [
    ("empty-operand", "2.4", "times_nothing", "divide_by_small"),
    ("extreme-value", "2.4", "relu_of_log", "softmax_of_mask"),
    ("foreseen-size", "2.4", "resize_fraction", "resize_whole"),
    ("foreseen-value", "2.4", "divide_by_zero", "divide_by_small"),
    ("formula", "2.2", "scaled_sigmoid", "swapped_sigmoid"),
    ("formula", "2.4", "rms_wide_scale", "rms_plain"),
    ("fused-output", "2.2", "dense_tapped", "dense_vector_input"),
    ("large-double", "2.4", "large_double", "small_double"),
    ("merged-numbers", "2.4", "mask_then_offset", "mask_plain"),
    ("narrow-arithmetic", "2.4", "bytes_added", "bytes_that_fit"),
    ("orphaned-shape", "2.2", "flattened_by_product", "flattened_by_list"),
    ("pending-read", "2.4", "compress_computed", "long_condition"),
    ("score-threshold", "2.4", "nms_at_threshold", "nms_above_threshold"),
    ("signed-zero", "2.4", "argmax_of_rounded", "argmax_of_scores"),
    ("slice", "2.4", "slice_without_axes", "slice_every_axis"),
    ("spectrum", "2.4", "stft_onesided", "stft_both_sides"),
    ("twin-outputs", "2.4", "reshaped_twice_over", "twin_outputs"),
    ("truncated-quotient", "2.4", "truncated_integers", "truncated_floats"),
]


def on(rule, text, faulty, fine, opset=18, version="2.4", **weights):
    return varied(f"sentis-{rule}", f"sentis-{version}", text, faulty, fine, opset, **weights)


def on_rows(rule, body, faulty, fine, opset=18, **weights):
    text = f"(float[2,4] x) => (float[a,b] y) {{ {body} }}"
    return on(rule, text, faulty, fine, opset, **weights)


def in_default_domain(probe):
    model = onnx.load(probe)
    model.opset_import[0].domain = ""
    return model


AI_ONNX = PROBES / "opset_domain_ai_onnx.onnx"
QUANTISED_TWICE = """a = Div(x, step) b = Round(a) c = Clip(b, low, high) d = Mul(c, step)
    e = MatMul(d, w) f = Div(e, step) g = $(f) y = Clip(g, low, high)"""
STEPS = {"step": np.float32(0.1), "low": np.float32(-128), "high": np.float32(127)}
LSTM = """(float[3,1,2] x) => (float[3,1,1,2] y) {
    y, h, c = LSTM<hidden_size=2, activations=["HardSigmoid", "Tanh", "Tanh"]$>(x, w, r) }"""

PAIRS = [
    *(
        Pair(f"sentis-{c.rule}", f"sentis-{c.version}", c.model(c.faulty), c.model(c.fine))
        for c in CASES
    ),
    *(
        Pair(f"sentis-{rule}", f"sentis-{version}", *(PROBES / f"{name}.onnx" for name in probes))
        for rule, version, *probes in PROBE_CASES
    ),
    *(
        Pair(f"sentis-{rule}", f"sentis-{version}", *(GRAPHS[name].model for name in names))
        for rule, version, *names in RECORDED_CASES
    ),
    # The rest have not been through the importer in this very form.
    Pair("sentis-opset-domain", "sentis-2.4", AI_ONNX, in_default_domain(AI_ONNX)),
    on("bicubic-sampling",
       '(float[1,1,4,4] x) => (float[1,1,2,2] y) { y = GridSample<mode="$">(x, at) }',
       "bicubic", "bilinear", at=(1, 2, 2, 2)),
    on_rows("constant-form", "k = Constant<$>() y = Add(x, k)",
            "value_float=2.0", "value=float {2}", version="2.2"),
    on_rows("cpu-fallback",
            "h = MatMul(x, w) top = ReduceMax<keepdims=0>($) y = Clip(h, , top)",
            "h", "x", w=(4, 4)),
    on_rows("ignored-attribute", 'y = ScatterND<reduction="$">(x, i, u)',
            "max", "add", version="2.1", i=[[1]], u=(1, 4)),
    on_rows("ignored-attribute", 'y = ScatterElements<reduction="$">(x, i, u)',
            "mean", "max", i=[[1]], u=(1, 1)),
    # Left out, this attribute has the value that 2.1 ignores.
    on("ignored-attribute", "(float[1,1,4,4] x) => (float[1,1,1,1] y) { y = RoiAlign$(x, box, i) }",
       "", '<coordinate_transformation_mode="output_half_pixel">', version="2.1",
       box=(1, 4), i=[0]),
    on("integer-op", "($[4] x) => ($[4] y) { y = Relu(x) }", "int32", "float"),
    on("large-integer", "(int64[4] x) => (int64[4] y) { y = Add(x, $) }",
       "large", "largest", large=[2**31], largest=[2**31 - 1]),
    on("lstm-activations", LSTM, ", activation_alpha=[0.3]", ", activation_alpha=[0.2]",
       w=(1, 8, 2), r=(1, 8, 2)),
    on("missing-output", "(float[4] x) => (float[4] y$) { y, mask = Dropout(x) }",
       ", bool[4] mask", ""),
    on("name-suffix", '(float[4] "$") => (float[4] y) { y = Relu("$") }',
       "x:0", "x:1", version="2.2"),
    on("pixel-backend", "(float[1,1,$] x) => (float[1,1,$] y) { y = MaxPool<kernel_shape=[$]>(x) }",
       "1,1,1", "1,1"),
    on("readback", "(float[2,4] x) => (int64[a,b] y) { y = $(x) }", "NonZero", "ArgMax"),
    on_rows("merged-scaler", "d = Sub(x, m) s = Mul(d, $) g = Greater(s, m) y = Cast<to=1>(g)",
            "one", "each", m=np.float32(4.7), one=np.float32(0.3), each=(4,)),
    on_rows("reciprocal", "d = Div(x, $) y = Floor(d)",
            "odd", "even", odd=np.float32(41), even=np.float32(32)),
    on_rows("requantising", QUANTISED_TWICE, "Round", "Relu", w=(4, 4), **STEPS),
    on_rows("single-operand", "y = Sum($)", "x", "x, x"),
    on("unhandled-form", "(float[$] x) => (float[a,b] y) { y = Gemm(x, w) }",
       "1,2,4", "2,4", w=(4, 4)),
    on_rows("unhandled-form", "y = Dropout(x, half, $)",
            "yes", "no", half=np.float32(0.5), yes=True, no=False),
    on_rows("unhandled-form", 'y = Pad<mode="wrap">(x, $)',
            "crop", "grow", 19, crop=[0, -1, 0, 1], grow=[0, 1, 0, 1]),
    on("unhandled-form",
       """(float[1,1,4,4] x) => (float[1,1,1,1] y) {
           t = $(x) y = RoiAlign<mode="max">(t, box, i) }""",
       "Tanh", "Relu", box=(1, 4), i=[0]),
    on("unhandled-form", "($[4] x) => ($[4] y) { y = BitwiseNot(x) }", "uint8", "int8"),
    on("unhandled-form", "(float[2,$] x) => (float[2,1] y) { y = ReduceSum(x, axes) }",
       "0", "1", version="2.2", axes=[1]),
]  # fmt: skip
