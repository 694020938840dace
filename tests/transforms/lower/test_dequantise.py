import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_fixed, run_verified
from surgery.transforms.lower.dequantise import Dequantise
from surgery.transforms.lower.unfuse_quantised import UnfuseQuantised
from surgery.transforms.quantise.rounding.pairs import stays_int8
from tests.support import run_unverified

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


def quantised_as(form, tmp_path):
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
        quantization.quantize_static(source, quantised, Calibration(), style, **options)
    return quantised


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_onnxruntime_quantised_becomes_floats_alone(form, tmp_path):
    result = run_verified(quantised_as(form, tmp_path), Dequantise())
    assert not [op for op in ops(result) if "Linear" in op or "Integer" in op]
    casts = [node for node in result.graph.node if node.op_type == "Cast"]
    assert {node.attribute[0].i for node in casts} <= {onnx.TensorProto.FLOAT}


def test_fused_ops_become_pairs_that_can_stay_int8(tmp_path):
    fused = quantised_as("QOperator", tmp_path)
    assert {"QGemm", "QLinearAdd", "QLinearConv"} <= set(ops(onnx.load(fused)))
    assert stays_int8(from_proto(run_verified(fused, UnfuseQuantised())))
    assert stays_int8(from_proto(run_fixed(fused, "tflite-micro")))


def test_a_vendor_op_with_no_form_is_refused():
    model = parse("g (uint8[2] x) => (uint8[2] y) { y = com.microsoft.QAttention(x) }")
    with pytest.raises(SurgeryError, match="QDQ format"):
        run_unverified(model, Dequantise())
