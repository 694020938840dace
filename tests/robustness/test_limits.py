"""Inputs past a limit, and originals that cannot be run."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from surgery.core.base import runtime
from surgery.testing import ops, parse
from tests.support import SAMPLES


def delimited(number, body):
    length, encoded = len(body), bytearray([number << 3 | 2])
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length]) + body


def nested_ifs(depth):
    """Written by hand, as protobuf refuses to build what it would not parse."""
    graph = b""
    for _ in range(depth):
        branch = onnx.AttributeProto(name="then_branch", type=5).SerializeToString()
        node = onnx.NodeProto(op_type="If").SerializeToString()
        graph = delimited(1, node + delimited(5, branch + delimited(6, graph)))
    model = parse("g (bool c) => (bool c) {}")
    return model.SerializeToString() + delimited(7, graph)


def doubling_functions(count, last="Neg"):
    calls = [f"local.f{index + 1}" for index in range(count - 1)] + [last]
    functions = "".join(
        f'<domain: "local", opset_import: ["": 13, "local": 1]> f{index} (v) => (w) '
        f"{{ u = {call}(v) w = {call}(u) }}"
        for index, call in enumerate(calls)
    )
    header = '<ir_version: 8, opset_import: ["": 13, "local": 1]>'
    text = f"{header} g (float[1] x) => (float[1] y) {{ y = local.f0(x) }} {functions}"
    return onnx.parser.parse_model(text).SerializeToString()


def huge_sparse():
    model = parse("g (float[1] x) => (float[?] y) { y = Add(x, k) }")
    values, index = (
        numpy_helper.from_array(np.float32([1]), "k"),
        numpy_helper.from_array(np.int64([0])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, index, [10**11]))
    return model.SerializeToString()


def huge_input():
    text = "g (float[100000,100000] x) => (float[100000,100000] y) { y = Relu(x) }"
    return parse(text).SerializeToString()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nested_ifs(17), "nested deeper than the limit"),
        (lambda: nested_ifs(200), "nested deeper than the limit"),
        (lambda: doubling_functions(40), "functions expand past the limit"),
        (lambda: doubling_functions(2, "local.f0"), "calls itself"),
        (huge_sparse, "limit of 1 GiB"),
        (huge_input, "values that verification makes up"),
    ],
)
def test_past_a_limit(surgery, make, message):
    Path("model.onnx").write_bytes(make())
    run = surgery("apply", "static", "model.onnx", "-o", "out")
    assert (run.status, message in run.err, Path("out").exists()) == (2, True, False)


def test_a_huge_constant_is_neither_folded_nor_run(surgery):
    text = """g (float[1] x) => (float[1] y) {
        k = ConstantOfShape(shape) s = ReduceSum<keepdims = 0>(k) y = Add(x, s)
    }"""
    onnx.save(parse(text, shape=[10**5, 10**6]), "model.onnx")
    run = surgery("apply", "static", "model.onnx", "-o", "out")
    assert (run.status, "not verified" in run.out, "limit of 8 GiB" in run.out) == (0, True, True)
    assert "ConstantOfShape" in ops(onnx.load("out/model.onnx"))


def test_an_original_that_never_ends_is_not_verified(surgery, monkeypatch):
    text = """g (float[1] x) => (float[1] y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
            on = Identity(go) w = Neg(v)
        }>
    }"""
    onnx.save(parse(text, n=np.array(2**62)), "model.onnx")
    monkeypatch.setenv("SURGERY_TIMEOUT", "1")
    run = surgery("apply", "static", "model.onnx", "-o", "out", "--require-verified")
    assert (run.status, "gave no answer" in run.out, Path("out").exists()) == (1, True, False)


def test_a_crash_of_the_runtime_is_the_reason_in_the_manifest(surgery, monkeypatch):
    monkeypatch.setattr(runtime.Session, "run", lambda *_: runtime._worker.call(os.abort))
    assert surgery("apply", "static", SAMPLES / "policy.onnx", "-o", "out").status == 0
    manifest = json.loads(Path("out/policy.manifest.json").read_text())
    assert manifest["verdict"] == "not verified"
    assert "onnxruntime crashed" in manifest["reason"]
