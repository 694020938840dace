"""Each rule has a graph that trips it and a near miss. The real interpreter judges both."""

import json

import onnx
import pytest

from surgery.testing import errors, findings, ops, run_fixed
from tests.checker.tflite.pairs import CASES, NEAR_MISSES, graph


@pytest.mark.parametrize("rule", CASES)
def test_a_fault_is_found_and_its_fix_runs_in_tflite_micro(rule, surgery, tmp_path, real_litert):
    model = CASES[rule][0]
    assert rule in errors(model, "tflite-micro")
    onnx.save(model, "model.onnx")
    run = surgery("fix", "model.onnx", "--target", "tflite-micro", "--emit", "tflite", "-o", "out")
    assert run.status == 0, run.out + run.err
    assert "node by node" not in run.out
    assert json.loads((tmp_path / "out/model.manifest.json").read_text())["tail"] is None


@pytest.mark.parametrize("rule", NEAR_MISSES)
def test_a_near_miss_is_left_alone_and_runs(rule, surgery, real_litert):
    model = NEAR_MISSES[rule]
    assert not errors(model, "tflite-micro")
    onnx.save(model, "model.onnx")
    run = surgery("fix", "model.onnx", "--target", "tflite-micro", "--emit", "tflite", "-o", "out")
    assert run.status == 0, run.out + run.err
    assert ops(onnx.load("out/model.onnx")) == ops(model)


@pytest.mark.parametrize("rule", ["concat-limit", "missing-clip-kernel", "where-as-select"])
def test_litert_has_the_kernels_that_micro_lacks(rule):
    assert not errors(CASES[rule][0], "litert")


def test_a_concat_of_one_tensor_goes():
    model = graph("one = Concat<axis=1>(x) y = Tanh(one)")
    assert errors(model, "litert") == {"unconvertible-form"}
    assert ops(run_fixed(model, "litert")) == ["Tanh"]


def test_matmul_becomes_gemm_to_save_ram():
    model = graph("p = MatMul(x, w) y = Add(p, b)", w=(6, 6), b=(6,))
    (found,) = findings(model, "tflite-micro")
    assert (found.rule, found.severity) == ("matmul-in-ram", "warning")
    assert ops(run_fixed(model, "tflite-micro")) == ["Gemm"]


def test_weights_are_not_computed_at_every_call():
    model = graph("t = Transpose(w) y = Mul(x, t)", w=(6, 2))
    assert findings(model, "tflite-micro", "weights-in-ram")
    assert ops(run_fixed(model, "tflite-micro")) == ["Mul"]
