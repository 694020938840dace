"""Each rule has a graph that trips it and a near miss. The real interpreter judges both."""

import json

import numpy as np
import onnx
import pytest

from surgery.testing import errors, findings, ops, parse, run_fixed


def graph(body, x="float[2,6]", y="float[2,6]", opset=13, **weights):
    weights = {k: np.array(v) if isinstance(v, list) else v for k, v in weights.items()}
    return parse(f"g ({x} x) => ({y} y) {{ {body} }}", opset, **weights)


def clip(low, high, body="y = Clip(x, low, high)"):
    return graph(body, low=np.float32(low), high=np.float32(high))


def concat(count):
    return graph(f"y = Concat<axis=0>({', '.join('x' * count)})", y=f"float[{2 * count},6]")


def sliced(step):
    body, end = "y = Slice(x, start, end, axis, step)", 99 * step
    return graph(body, y="float[2,N]", start=[3], end=[end], axis=[1], step=[step])


def image(body, opset=13, **weights):
    return graph(body, "float[1,2,4,4]", "float[1,2,H,W]", opset, **weights)


def resize(settings, factor=2, opset=13):
    roi = '"", ' if opset > 10 else ""
    scales = np.array([1, 1, factor, factor], np.float32)
    return image(f"y = Resize<{settings}>(x, {roi}scales)", opset, scales=scales)


def where(other):
    body = "c = Greater(x, zero) y = Where(c, other, x)"
    return graph(body, zero=np.float32(0), other=other)


def transpose(rank):
    sizes = [2, 3, 2, 2, 3, 2][:rank]
    return graph("y = Transpose(x)", f"float{sizes}", f"float{sizes[::-1]}")


LSTM = graph(
    "s = LSTM<hidden_size=4>(x, w, r) y = Tanh(s)",
    "float[3,1,2]",
    "float[3,1,1,4]",
    w=(1, 16, 2),
    r=(1, 16, 4),
)
SCALED_CLIP = "a = Mul(x, high) b = Clip(a, low, high) y = Div(b, high)"
ON_INTEGERS = "a = Mul(x, ten) b = Cast<to={}>(a) c = {} y = Cast<to=1>(c)"
TEN = {"ten": np.float32(10)}
CASES = {
    "concat-limit": (concat(23), concat(10)),
    "missing-clip-kernel": (clip(0, 1), clip(0, 2)),
    "dropped-clip": (clip(0, 6, SCALED_CLIP), clip(0, 6)),
    "reversed-slice": (sliced(-1), sliced(2)),
    "where-as-select": (where((2, 6)), where(np.float32(3))),
    "stateful-lstm": (LSTM, None),
    "old-resize": (resize('mode="linear"', opset=10), resize('mode="nearest"', opset=10)),
    "resize-form": (resize('mode="linear"', 0.6), resize('mode="linear"')),
    "kernel-rank": (transpose(6), transpose(5)),
    "unconvertible-form": (graph("y = Elu<alpha=2.0>(x)"), graph("y = Elu(x)")),
    "random-draw": (graph("n = RandomNormalLike(x) y = Add(x, n)"), None),
    "half-precision": (graph("y = Tanh(x)", "float16[2,6]", "float16[2,6]"), None),
    "unsupported-op": (graph("y = ArgMax<axis=1>(x)", y="int64[2,1]"), None),
    "port-type": (
        graph("y = Gather(table, x)", "int64[3]", "float[3,2]", table=(5, 2)),
        graph("y = Cast<to=1>(x)", "int32[2,6]"),
    ),
    "wrapped-index": (
        graph("y = Gather(x, last)", y="float[1,6]", last=[-1]),
        graph("y = Gather(x, last)", y="float[1,6]", last=[1]),
    ),
    "kernel-type": (
        graph(ON_INTEGERS.format(7, "Abs(b)"), **TEN),
        graph(ON_INTEGERS.format(6, "Add(b, b)"), **TEN),
    ),
    "computed-setting": (
        graph("top = ReduceMean<keepdims=0>(x) y = Clip(x, , top)"),
        None,
    ),
    "pad-form": (
        image("y = Pad(x, pads)", pads=[0, 0, -1, 1, 0, 0, 1, 0]),
        image("y = Pad(x, pads)", pads=[0, 0, 1, 1, 0, 0, 1, 0]),
    ),
    "window-form": (
        image("y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)"),
        image("y = MaxPool<kernel_shape=[2,2]>(x)"),
    ),
}
NEAR_MISSES = {rule: model for rule, (_, model) in CASES.items() if model}


@pytest.mark.parametrize("rule", CASES)
def test_a_fault_is_found_and_its_fix_runs_in_tflite_micro(rule, surgery, tmp_path, real_tools):
    model = CASES[rule][0]
    assert rule in errors(model, "tflite-micro")
    onnx.save(model, "model.onnx")
    run = surgery("fix", "model.onnx", "--target", "tflite-micro", "--emit", "tflite", "-o", "out")
    assert run.status == 0, run.out + run.err
    assert "node by node" not in run.out
    assert json.loads((tmp_path / "out/model.manifest.json").read_text())["tail"] is None


@pytest.mark.parametrize("rule", NEAR_MISSES)
def test_a_near_miss_is_left_alone_and_runs(rule, surgery, real_tools):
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
