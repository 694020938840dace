from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from surgery.core.files.load import from_proto
from surgery.core.program import StateWire
from surgery.testing import parse
from tests.checker.pair import Pair, varied
from tests.checker.sentis.pairs import PROBES
from tests.support import FAULTS
from tests.transforms import text_models

SENTIS, LITERT = "sentis-2.4", "litert"
ON_VECTOR = "(float[4] x) => (float[4] y)"


def with_functions_inlined(path):
    return onnx.inliner.inline_local_functions(onnx.load(path))


def relu_of(domain):
    model = parse(f"g {ON_VECTOR} {{ t = Relu(x) y = Neg(t) }}")
    model.graph.node[0].domain = domain
    model.opset_import.add(domain="vendor", version=1)
    return model


def with_state(growing):
    program = from_proto(onnx.load(FAULTS / "growing_state.onnx"))
    program.state = [StateWire("past_key", "present_key", growing=growing)]
    return program


CALLS_FUNCTION = PROBES / "local_function.onnx"
OPENCV, OLD_OPSETS = "opencv-4", str(Path(__file__).with_name("old_opsets.yaml"))
NEGATED = f"g {ON_VECTOR} {{ y = Neg(x) }}"
PAIRS = [
    varied(
        "constant-output",
        OPENCV,
        "(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Abs($) }",
        "k",
        "x",
        k=(4,),
    ),
    varied(
        "unread-input",
        OPENCV,
        "(float[4] x, float[4] z) => (float[4] y) { y = Add(x, $) }",
        "x",
        "z",
    ),
    varied(
        "input-dtype", OPENCV, "($[4] x) => (float[4] y) { y = Cast<to=1>(x) }", "bool", "int32"
    ),
    varied(
        "faulty-form",
        OPENCV,
        "(float[1,1,4,4] x) => (float[1,1,a,b] y) { y = MaxPool<kernel_shape=[2,2], $=[2,2]>(x) }",
        "dilations",
        "strides",
    ),
    Pair("opset-range", OLD_OPSETS, parse(NEGATED, 13), parse(NEGATED, 11)),
    varied("no-host-code", "no-runtime", ON_VECTOR + "{ y = $(x) }", "Asinh", "Softplus"),
    varied("broken-graph", SENTIS, ON_VECTOR + "{ y = Add(x, $) }", "odd", "k", odd=(3,), k=(4,)),
    varied(
        "data-dependent-shape",
        LITERT,
        "(float[4] x, int64[1] n) => (float[m] y) { y = Slice(x, zero, $) }",
        "n",
        "two",
        zero=[0],
        two=[2],
    ),
    varied(
        "data-dependent-shape",
        LITERT,
        "(float[2,4] x) => (int64[a,b] y) { y = $(x) }",
        "NonZero",
        "ArgMax",
    ),
    varied(
        "forgetful-layer",
        SENTIS,
        "(float[$,1,2] x) => (float[1,1,3] y) { steps, y = RNN<hidden_size=3>(x, w, r) }",
        "1",
        "2",
        w=(1, 3, 2),
        r=(1, 3, 3),
    ),
    varied(
        "forgetful-layer",
        LITERT,
        """(float[1,1,2] x, float[1,1,3] h) => (float[1,1,3] y) {
            steps, y = RNN<hidden_size=3>(x, w, r, "", "", $)
        }""",
        "start",
        "h",
        w=(1, 3, 2),
        r=(1, 3, 3),
        start=(1, 1, 3),
    ),
    varied(
        "forgetful-layer",
        SENTIS,
        """(float[$,1,3] x) => (float[1,3] y) {
            y = Scan<num_scan_inputs=1, body=b (float[1,3] h, float[1,3] step) => (float[1,3] n) {
                m = MatMul(h, r) n = Add(m, step)
            }>(start, x)
        }""",
        "1",
        "2",
        r=(3, 3),
        start=(1, 3),
    ),
    varied("free-dimension", LITERT, "(float[1,$] x) => (float[1,$] y) { y = Neg(x) }", "n", "4"),
    varied("input-without-shape", SENTIS, "(float[$] x) => (float[4] y) { y = Neg(x) }", "", "4"),
    varied(
        "invalid-onnx",
        SENTIS,
        ON_VECTOR + "{ $ }",
        "y = Neg(t) t = Abs(x)",
        "t = Abs(x) y = Neg(t)",
    ),
    Pair("empty-state", "barracuda-3.0", with_state(1), with_state(None)),
    Pair("local-function", SENTIS, CALLS_FUNCTION, with_functions_inlined(CALLS_FUNCTION)),
    varied("lost-digits", SENTIS, "($[4] x) => ($[4] y) { y = Sub(x, x) }", "double", "float"),
    varied(
        "lost-digits",
        SENTIS,
        "(int32[4] x) => (float[4] y) { t = Cast<to=$>(x) s = Sin(t) y = Cast<to=1>(s) }",
        "11",
        "1",
    ),
    varied(
        "lost-digits",
        "barracuda-3.0",
        "($[4] x) => (int64[4] y) { wide = Cast<to=7>(x) y = Mul(wide, prime) }",
        "int16",
        "int8",
        prime=[10007],
    ),
    varied(
        "lost-digits", SENTIS, "($[4] x, $[4] z) => ($[4] y) { y = Sub(x, z) }", "uint64", "int64"
    ),
    Pair("rank-limit", SENTIS, PROBES / "rank9.onnx", PROBES / "rank8.onnx"),
    Pair("unknown-op", SENTIS, relu_of("vendor"), relu_of("")),
    varied(
        "unknown-shape",
        SENTIS,
        "(float[4] x, int64[$] s) => (float[a,b] y) { t = Reshape(x, s) y = Flatten(t) }",
        "n",
        "2",
    ),
    varied(
        "unwired-state",
        LITERT,
        "(float[1,4] x, float[1,4] h_in) => (float[1,4] y, float[1,4] $) {"
        " $ = Add(x, h_in) y = Tanh($) }",
        "h_out",
        "total",
    ),
    varied(
        "unpaired-state",
        SENTIS,
        "(float[4] x, float[4] conv_cache) => (float[4] $) { $ = Add(x, conv_cache) }",
        "result",
        "conv_cache_out",
    ),
    varied(
        "unsupported-dtype", SENTIS, "($[4] x) => ($[4] y) { y = Identity(x) }", "string", "int8"
    ),
    Pair("copied-weights", SENTIS, text_models.repeated(True), text_models.repeated(False)),
    Pair("simulated-rounding", SENTIS, text_models.dynamic(), text_models.dense()),
    Pair("tied-embedding", SENTIS, text_models.tied("copy"), text_models.tied("untied")),
    Pair("tied-embedding", SENTIS, text_models.tied("Gemm and bias"), text_models.tied("Gemm")),
    Pair("widened-weights", SENTIS, text_models.table(np.float16), text_models.table(np.float32)),
    Pair(
        "unbalanced-weights",
        str(Path(__file__).with_name("quantised.yaml")),
        text_models.dense(outlier=50),
        text_models.dense(),
    ),
]
