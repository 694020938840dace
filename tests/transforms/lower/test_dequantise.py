import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import surgery
from surgery.core.base.errors import SurgeryError
from surgery.core.base.runtime import old_release
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_fixed, run_verified
from surgery.transforms.lower.dequantise import Dequantise
from surgery.transforms.lower.unfuse_quantised import UnfuseQuantised
from surgery.transforms.quantise.rounding.pairs import stays_int8
from tests.support import run_onnx, run_unverified, with_domains

NETWORK = """g (float[1,2,6,6] x) => (float[1,3] y) {
    features = Conv(x, kernel, bias)
    pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(features)
    gates = Sigmoid(pooled)
    gated = Mul(gates, pooled)
    both = Add(gated, pooled)
    rows = Reshape(both, shape)
    hidden = MatMul(rows, matrix)
    y = Gemm(hidden, last, shift)
}"""


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.images = iter(np.random.default_rng(0).normal(size=(8, 1, 2, 6, 6)).astype(np.float32))

    def get_next(self):
        return next(({"x": image} for image in self.images), None)


def quantised_as(form, tmp_path, **choices):
    source, quantised = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    weights = {"kernel": (4, 2, 3, 3), "bias": (4,), "matrix": (16, 3), "shape": np.array([1, 16])}
    onnx.save(parse(NETWORK, last=(3, 3), shift=(3,), **weights), source)
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(source, quantised, weight_type=unsigned)
    else:
        # On AVX2, onnxruntime's own sums saturate with weights of the full range.
        options = {"per_channel": True, "reduce_range": True, "activation_type": unsigned}
        style = quantization.QuantFormat[form]
        quantization.quantize_static(source, quantised, Calibration(), style, **options | choices)
    return quantised


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_onnxruntime_quantised_becomes_floats_alone(form, tmp_path):
    result = run_verified(quantised_as(form, tmp_path), Dequantise())
    assert not [op for op in ops(result) if "Linear" in op or "Integer" in op]
    casts = [node for node in result.graph.node if node.op_type == "Cast"]
    assert {node.attribute[0].i for node in casts} <= {onnx.TensorProto.FLOAT}


def test_a_step_that_is_found_while_the_model_runs_brings_no_condition(tmp_path):
    assert surgery.fix(quantised_as("dynamic", tmp_path), "sentis-2.4").verdict.status == "verified"


def test_fused_ops_become_pairs_that_can_stay_int8(tmp_path):
    fused = quantised_as("QOperator", tmp_path)
    assert {"QGemm", "QLinearAdd", "QLinearConv"} <= set(ops(onnx.load(fused)))
    assert stays_int8(from_proto(run_verified(fused, UnfuseQuantised())))
    assert stays_int8(from_proto(run_fixed(fused, "tflite-micro")))


@pytest.mark.parametrize("target", ["sentis-2.4", "barracuda-3.0", "no-runtime"])
@pytest.mark.parametrize(
    ("option", "kind"),
    [("weight_type", "QInt8"), ("weight_type", "QInt4"), ("activation_type", "QUInt16")],
)
def test_onnxruntimes_own_pairs_are_lowered(option, kind, target, tmp_path):
    if kind == "QInt4" and old_release():
        pytest.skip("this onnxruntime's quantiser cannot write 4 bits with a current onnx")
    choices = {option: quantization.QuantType[kind], "extra_options": {"UseQDQContribOps": True}}
    source = quantised_as("QDQ", tmp_path, **choices)
    assert "com.microsoft" in {node.domain for node in onnx.load(source).graph.node}
    assert {node.domain for node in run_fixed(source, target).graph.node} == {""}
    assert {node.domain for node in run_verified(source, Dequantise()).graph.node} == {""}


def test_onnxruntimes_own_pairs_can_stay_int8(tmp_path):
    source = quantised_as("QDQ", tmp_path, extra_options={"UseQDQContribOps": True})
    result = run_fixed(source, "tflite-micro")
    assert stays_int8(from_proto(result))
    assert {node.domain for node in result.graph.node} == {""}


def test_a_vendor_op_with_no_form_is_refused():
    model = parse("g (uint8[2] x) => (uint8[2] y) { y = com.microsoft.QAttention(x) }")
    with pytest.raises(SurgeryError, match="QDQ format"):
        run_unverified(model, Dequantise())


LEVELS = {
    "s": np.float32(0.0313),
    "z": np.uint8(101),
    "u": np.float32(0.1591),
    "w": np.arange(90, 102, dtype=np.uint8).reshape(4, 3),
    "steps": np.float32([0.011, 0.023, 0.037]),
    "zeros": np.uint8([90, 95, 99]),
    "row": np.float32([[0.011, 0.023, 0.037]]),
    "bias": np.int32([900]),
}
POOL = "com.microsoft.QLinearAveragePool<kernel_shape=[3], strides=[2], ceil_mode=1"


@pytest.mark.parametrize(
    ("sizes", "call"),
    [
        ("2,4", "QLinearMatMul(x, s, z, w, steps, z, u, z)"),
        ("2,4", "QLinearMatMul(x, s, z, w, s, zeros, u, z)"),
        ("2,4", "QLinearMatMul(x, s, z, w, row, z, u, z)"),
        ("2,4", "com.microsoft.QGemm(x, s, z, w, steps, zeros, bias, u, z)"),
        ("1,2,6", f"{POOL}, count_include_pad=1>(x, s, z, u, z)"),
        ("1,2,L", f"{POOL}, count_include_pad=1, pads=[1,1]>(x, s, z, u, z)"),
    ],
)
def test_rare_forms_give_the_levels_that_onnxruntime_does(sizes, call):
    free = ",".join("?" for _ in sizes.split(","))
    text = f"g (uint8[{sizes}] x) => (uint8[{free}] y) {{ y = {call} }}"
    model = with_domains(parse(text, **LEVELS))
    shape = [int(size) for size in sizes.replace("L", "6").split(",")]
    feeds = {"x": np.random.default_rng(0).integers(128, 256, shape, np.uint8)}
    unfused = run_unverified(model, UnfuseQuantised())
    np.testing.assert_array_equal(run_onnx(unfused, feeds)["y"], run_onnx(model, feeds)["y"])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("MatMulIntegerToFloat(x, w, rows, s, z, z, steps)", "multiplies its bias"),
        ("MatMulIntegerToFloat(x, w, s, rows, z, z, steps)", "multiplies its bias"),
        ("MatMulIntegerToFloat(x, w, steps, steps, z, z, steps)", "multiplies its bias"),
        ('QGemm(x, s, z, w, s, z, bias, "", z)', "a zero point and no step"),
    ],
)
def test_forms_that_have_no_agreed_answer_are_refused(call, reason):
    text = f"g (uint8[2,4] x) => (float[2,3] y) {{ y = com.microsoft.{call} }}"
    with pytest.raises(SurgeryError, match=reason):
        run_unverified(with_domains(parse(text, rows=(2, 1), **LEVELS)), UnfuseQuantised())
