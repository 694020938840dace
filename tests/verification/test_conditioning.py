from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import surgery
from surgery.core.contract.steps import Step
from surgery.plugin import adapt_output
from surgery.recipe import Recipe
from surgery.testing import parse
from surgery.verification.agreement import Comparison

# The first frame of a reflected signal is symmetric, so its imaginary parts are rounding errors.
SPECTRUM = """g (float[1,40] x) => (float[1,9,4] y) {{
    padded = Pad<mode = "reflect">(x, pads)
    signal = Unsqueeze(padded, last)
    spectrum = STFT(signal, hop, window, size)
    re = Gather<axis = 3>(spectrum, first)
    im = Gather<axis = 3>(spectrum, second)
    ratio = Div(im, re)
    angle = Atan(ratio)
    above = Greater(im, zero)
    up = Add(angle, pi)
    down = Sub(angle, pi)
    turned = Where(above, up, down)
    behind = Less(re, zero)
    phase = Where(behind, turned, angle)
    features = {}(phase)
    y = MatMul(features, w)
}}"""


def vocoder(features="Identity"):
    return parse(
        SPECTRUM.format(features),
        17,
        pads=np.int64([0, 10, 0, 10]),
        last=np.int64([2]),
        window=np.hanning(21)[:20].astype(np.float32),
        w=(11, 4),
        zero=np.float32(0),
        pi=np.float32(np.pi),
        **{k: np.int64(v) for k, v in {"hop": 5, "size": 20, "first": 0, "second": 1}.items()},
    )


def warnings(run):
    return [found.message for found in run.findings if found.rule == "ill-conditioned"]


@pytest.mark.parametrize("steps", [["resave"], [{"rename": {"outputs": {"y": "audio"}}}]])
def test_a_hand_written_atan2_is_named(steps):
    run = surgery.apply(steps, vocoder())
    (message,) = warnings(run)
    assert run.verdict.status == "verified"
    assert message.endswith('Greater "above" flips')


def test_fix_warns_too():
    (message,) = warnings(surgery.fix(vocoder(), "sentis-2.4"))
    assert 'Greater "above"' in message


def test_a_flip_that_changes_nothing_is_no_cause_for_alarm():
    assert not warnings(surgery.apply(["resave"], vocoder("Cos")))


@pytest.mark.parametrize(
    "body",
    [
        "t = Tanh(x) on = Greater(t, half) y = Cast<to = 1>(on)",
        "t = Tanh(x) s = Mul(t, many) y = Floor(s)",
    ],
)
def test_thresholds_that_values_only_pass_by_are_sound(body):
    text = f"g (float[300,300] x) => (float[300,300] y) {{ {body} }}"
    model = parse(text, half=np.float32(0.5), many=np.float32(100))
    assert not warnings(surgery.apply(["resave"], model))


def test_a_model_without_jumps_is_not_run_again(monkeypatch):
    monkeypatch.delattr(Comparison, "jittered")
    model = parse(
        """g (float[1,4] x) => (float[1,4] y) {
            on = Greater(x, zero) p = MatMul(x, w) y = Where(on, p, x) }""",
        w=(4, 4),
        zero=np.float32(0),
    )
    assert surgery.apply(["resave"], model).verdict.status == "verified"


def test_a_filter_after_the_layers_excuses_nothing():
    model = vocoder()
    model.graph.node[-1].output[0] = "all"
    model.graph.node.append(helper.make_node("Compress", ["all", "kept"], ["y"], axis=1))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(9, bool), "kept"))
    assert warnings(surgery.apply(["resave"], model))


def test_noise_that_the_comparison_meets_is_traced_to_its_node():
    """`a` and `b` are equal but for their rounding."""
    model = parse(
        """g (float[1,64] x) => (float[1,64] y) {
            a = Softsign(x) size = Abs(x) s = Add(size, one) r = Reciprocal(s) b = Mul(x, r)
            gap = Sub(a, b) shifted = Add(gap, tiny) y = Div(tiny, shifted) }""",
        one=np.float32(1),
        tiny=np.float32(1e-8),
    )
    (message,) = warnings(
        surgery.apply([{"decompose": {"ops": ["Reciprocal", "Softsign"]}}], model)
    )
    assert message.endswith('Div "y" magnifies that')


def test_verify_repeats_the_warning(surgery):
    onnx.save(vocoder(), "voice.onnx")
    surgery("apply", "static", "voice.onnx", "-o", "out")
    assert (
        "warning[ill-conditioned]" in surgery("verify", "voice.onnx", "out/voice.manifest.json").out
    )


@dataclass(frozen=True)
class Spoil:
    output: str

    def apply(self, program):
        adapt_output(program, program.find_output(self.output), lambda b, y: b.op("Add", y, 1000))


@pytest.mark.parametrize(("output", "status"), [("y", "not verified"), ("re", "differs")])
def test_only_an_output_that_noise_drowns_cannot_be_judged(output, status):
    model = vocoder()
    model.graph.output.append(
        helper.make_tensor_value_info("re", onnx.TensorProto.FLOAT, [1, 9, 11])
    )
    run = surgery.apply(Recipe((Step(Spoil(output)),)), model)
    assert run.verdict.status == status
    assert bool(warnings(run)) == (status == "not verified")
